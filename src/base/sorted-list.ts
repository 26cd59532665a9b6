/** A chunk that grows past this many items is split in two. */
const CHUNK_LENGTH = 512

/**
 * Finds, by binary search, the first index from 0 to `length` at which `isBefore` is false. `isBefore` must be true up
 * to some index and false from there on.
 */
function lowerBound(length: number, isBefore: (index: number) => boolean): number {
  let low = 0
  for (let high = length; low < high;) {
    const middle = (low + high) >>> 1
    if (isBefore(middle)) low = middle + 1
    else high = middle
  }
  return low
}

/**
 * A set of items in the order of a comparison, from which a page can be read at any point without sorting.
 * It is an array of sorted chunks, so an item takes little more than one pointer, and a change moves one chunk at most.
 * No two items may compare as equal, and the fields that are compared must not change while an item is in the list.
 */
export class SortedList<T> {
  size = 0
  /** The items in order, split into chunks. No chunk is empty. */
  private chunks: T[][] = []

  constructor(private readonly compare: (a: T, b: T) => number) {}

  get first(): T | undefined {
    return this.chunks[0]?.[0]
  }

  add(item: T): void {
    if (this.size++ === 0) return void (this.chunks = [[item]])
    const at = this.chunkFor(item)
    const chunk = this.chunks[at] as T[]
    if (this.compare(chunk[chunk.length - 1] as T, item) < 0) chunk.push(item)
    else chunk.splice(this.indexIn(chunk, item), 0, item)
    if (chunk.length > CHUNK_LENGTH) this.chunks.splice(at + 1, 0, chunk.splice(CHUNK_LENGTH / 2))
  }

  /** Removes the item, if it is in the list. */
  delete(item: T): void {
    const at = this.chunkFor(item)
    const chunk = this.chunks[at]
    if (!chunk) return
    const index = this.indexIn(chunk, item)
    if (chunk[index] !== item) return
    this.size--
    if (chunk.length === 1) this.chunks.splice(at, 1)
    else chunk.splice(index, 1)
  }

  /** Calls `visit` with the items in order, until it returns false. The list must not change meanwhile. */
  visitWhile(visit: (item: T) => boolean): void {
    for (const chunk of this.chunks) for (const item of chunk) if (!visit(item)) return
  }

  /** Adds the item for a `change` of 1, and deletes it for -1. */
  update(item: T, change: 1 | -1): void {
    if (change > 0) this.add(item)
    else this.delete(item)
  }

  /** Returns the first item for which `isBefore` is false. */
  protected firstNot(isBefore: (item: T) => boolean): T | undefined {
    const [at, index] = this.locate(isBefore)
    return this.chunks[at]?.[index]
  }

  /** Returns the last item for which `isBefore` is true. */
  protected lastThat(isBefore: (item: T) => boolean): T | undefined {
    const [at, index] = this.locate(isBefore)
    return index > 0 ? this.chunks[at]?.[index - 1] : this.chunks[at - 1]?.at(-1)
  }

  /** Iterates from the first item for which `isBefore` is false. The list must not change during the iteration. */
  *from(isBefore: (item: T) => boolean): Generator<T, undefined> {
    let [at, index] = this.locate(isBefore)
    for (let chunk; (chunk = this.chunks[at]); at++, index = 0) {
      while (index < chunk.length) yield chunk[index++] as T
    }
  }

  [Symbol.iterator](): Generator<T, undefined> {
    return this.from(() => false)
  }

  /** Returns the index of the chunk to which the item belongs. Most lists have a single chunk. */
  private chunkFor(item: T): number {
    const { chunks, compare } = this
    return chunks.length <= 1 ? 0 : lowerBound(chunks.length - 1, (at) => compare(chunks[at]?.at(-1) as T, item) < 0)
  }

  private indexIn(chunk: T[], item: T): number {
    return lowerBound(chunk.length, (index) => this.compare(chunk[index] as T, item) < 0)
  }

  /** Returns the chunk and index of the first item for which `isBefore` is false, or else the end of the last chunk. */
  private locate(isBefore: (item: T) => boolean): [chunk: number, index: number] {
    const { chunks } = this
    const at = lowerBound(chunks.length - 1, (one) => isBefore(chunks[one]?.at(-1) as T))
    const chunk = chunks[at] ?? []
    return [at, lowerBound(chunk.length, (index) => isBefore(chunk[index] as T))]
  }
}
