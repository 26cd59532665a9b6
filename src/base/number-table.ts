/** A slot is three numbers in a row: the key, and the two values. */
const STRIDE = 3
const EMPTY = NaN
const MIN_SLOTS = 8
/** The table is rebuilt when its load leaves the range from `least` to `most`, and then has the load `rebuilt`. */
const LOAD = { least: 0.2, rebuilt: 0.6, most: 0.8 }

/**
 * A map from safe integers to pairs of numbers, in which an entry takes about 35 bytes and has no object for the garbage
 * collector to visit. It is a hash table with linear probing, in one array of unboxed numbers.
 */
export class NumberTable {
  size = 0
  private cells = emptyCells(MIN_SLOTS)

  get(key: number): [number, number] | undefined {
    const { cells } = this
    const at = this.locate(key)
    return cells[at] === key ? [cells[at + 1] as number, cells[at + 2] as number] : undefined
  }

  set(key: number, first: number, second: number): void {
    if (this.put(key, first, second) && ++this.size * STRIDE > LOAD.most * this.cells.length) this.rebuild()
  }

  delete(key: number): void {
    const { cells } = this
    let gap = this.locate(key)
    if (cells[gap] !== key) return
    // A search stops at an empty slot, so each later entry of the same run moves back unless that would pass its home.
    const distance = (from: number, to: number): number => (to - from + cells.length) % cells.length
    for (let at = this.after(gap); !Number.isNaN(cells[at]); at = this.after(at)) {
      if (distance(this.homeOf(cells[at] as number), at) < distance(gap, at)) continue
      for (let offset = 0; offset < STRIDE; offset++) cells[gap + offset] = cells[at + offset] as number
      gap = at
    }
    cells[gap] = EMPTY
    if (--this.size * STRIDE < LOAD.least * cells.length && cells.length > MIN_SLOTS * STRIDE) this.rebuild()
  }

  /** Writes an entry, and returns whether its key is new. */
  private put(key: number, first: number, second: number): boolean {
    const { cells } = this
    const at = this.locate(key)
    const isNew = cells[at] !== key
    cells[at] = key
    cells[at + 1] = first
    cells[at + 2] = second
    return isNew
  }

  /** Returns the index of the key, or else of the empty slot where it belongs. */
  private locate(key: number): number {
    const { cells } = this
    let at = this.homeOf(key)
    while (cells[at] !== key && !Number.isNaN(cells[at])) at = this.after(at)
    return at
  }

  private homeOf(key: number): number {
    // Both halves of the key are mixed in, so that keys with a regular spacing do not gather in a few slots.
    let hash = Math.imul(key ^ Math.imul(key / 2 ** 32, 0x85ebca6b), 0x9e3779b1)
    hash = Math.imul(hash ^ (hash >>> 15), 0xc2b2ae35)
    return STRIDE * (((hash ^ (hash >>> 16)) >>> 0) % (this.cells.length / STRIDE))
  }

  private after(at: number): number {
    return (at + STRIDE) % this.cells.length
  }

  private rebuild(): void {
    const old = this.cells
    this.cells = emptyCells(Math.max(MIN_SLOTS, Math.ceil(this.size / LOAD.rebuilt)))
    for (let at = 0; at < old.length; at += STRIDE)
      if (!Number.isNaN(old[at])) this.put(old[at] as number, old[at + 1] as number, old[at + 2] as number)
  }
}

const emptyCells = (slots: number): number[] => new Array<number>(slots * STRIDE).fill(EMPTY)
