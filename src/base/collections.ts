export function getOrAdd<K, V>(map: Map<K, V>, key: K, create: () => V): V {
  let value = map.get(key)
  if (value === undefined) map.set(key, (value = create()))
  return value
}

/** Orders by code unit. `localeCompare` would differ from one replica to the next. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0
}

interface Link<T> {
  item: T
  before: Link<T> | undefined
  after: Link<T> | undefined
}

/** A queue that anyone may leave. A Set would do, but finding its first item scans the holes left by deletions. */
export class Line<T> {
  private readonly links = new Map<T, Link<T>>()
  private head: Link<T> | undefined
  private tail: Link<T> | undefined

  get size(): number {
    return this.links.size
  }

  get first(): T | undefined {
    return this.head?.item
  }

  add(item: T): void {
    const link: Link<T> = { item, before: this.tail, after: undefined }
    if (this.tail) this.tail.after = link
    else this.head = link
    this.tail = link
    this.links.set(item, link)
  }

  delete(item: T): void {
    const link = this.links.get(item)
    if (!link) return
    this.links.delete(item)
    if (link.before) link.before.after = link.after
    else this.head = link.after
    if (link.after) link.after.before = link.before
    else this.tail = link.before
  }

  [Symbol.iterator](): Iterator<T> {
    return this.links.keys()
  }
}
