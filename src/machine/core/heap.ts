import { assertDefined } from '../../base/assert.js'

interface Entry<Owner, Key> {
  owner: Owner
  key: Key
  /** The entry's index in the heap's array. */
  slot: number
}

/** A binary min-heap in which each owner has one key. An owner's key can be changed or removed in logarithmic time. */
export class Heap<Owner, Key> {
  private readonly entries: Entry<Owner, Key>[] = []
  private readonly byOwner = new Map<Owner, Entry<Owner, Key>>()

  constructor(
    private readonly compareKeys: (a: Key, b: Key) => number,
    private readonly breakTie?: (a: Owner, b: Owner) => number,
  ) {}

  get first(): Readonly<{ owner: Owner; key: Key }> | undefined {
    return this.entries[0]
  }

  set(owner: Owner, key: Key): void {
    const entry = this.byOwner.get(owner) ?? { owner, key, slot: this.entries.length }
    entry.key = key
    this.byOwner.set(owner, entry)
    this.sift(entry)
  }

  delete(owner: Owner): void {
    const entry = this.byOwner.get(owner)
    if (!entry) return
    this.byOwner.delete(owner)
    const last = assertDefined(this.entries.pop(), 'the last entry')
    if (last === entry) return
    last.slot = entry.slot
    this.sift(last)
  }

  private compare(a: Entry<Owner, Key>, b: Entry<Owner, Key>): number {
    return this.compareKeys(a.key, b.key) || (this.breakTie?.(a.owner, b.owner) ?? 0)
  }

  /** Moves an entry up or down from its slot until the heap is in order again. */
  private sift(entry: Entry<Owner, Key>): void {
    const { entries } = this
    for (;;) {
      const parent = entry.slot > 0 ? entries[(entry.slot - 1) >> 1] : undefined
      const left = entries[2 * entry.slot + 1]
      const right = entries[2 * entry.slot + 2]
      const child = left && right && this.compare(right, left) < 0 ? right : left
      const rises = parent && this.compare(parent, entry) > 0
      const other = rises ? parent : child && this.compare(child, entry) < 0 ? child : undefined
      if (!other) break
      const { slot } = other
      other.slot = entry.slot
      entries[other.slot] = other
      entry.slot = slot
    }
    entries[entry.slot] = entry
  }
}
