import { present } from '../base/assert.js'

interface Entry<Owner, Key> {
  owner: Owner
  key: Key
  slot: number
}

/** One key for each owner, with the lowest first. */
export class Heap<Owner, Key> {
  private readonly entries: Entry<Owner, Key>[] = []
  private readonly byOwner = new Map<Owner, Entry<Owner, Key>>()

  constructor(private readonly compare: (a: Key, b: Key) => number) {}

  get first(): Readonly<{ owner: Owner; key: Key }> | undefined {
    return this.entries[0]
  }

  set(owner: Owner, key: Key): void {
    const entry = this.byOwner.get(owner) ?? { owner, key, slot: this.entries.length }
    entry.key = key
    this.byOwner.set(owner, entry)
    this.settle(entry)
  }

  delete(owner: Owner): void {
    const entry = this.byOwner.get(owner)
    if (!entry) return
    this.byOwner.delete(owner)
    const last = present(this.entries.pop(), 'the last entry')
    if (last === entry) return
    last.slot = entry.slot
    this.settle(last)
  }

  private settle(entry: Entry<Owner, Key>): void {
    const { entries, compare } = this
    for (;;) {
      const parent = entry.slot > 0 ? entries[(entry.slot - 1) >> 1] : undefined
      const left = entries[2 * entry.slot + 1]
      const right = entries[2 * entry.slot + 2]
      const child = left && right && compare(right.key, left.key) < 0 ? right : left
      const rises = parent && compare(parent.key, entry.key) > 0
      const other = rises ? parent : child && compare(child.key, entry.key) < 0 ? child : undefined
      if (!other) break
      const { slot } = other
      other.slot = entry.slot
      entries[other.slot] = other
      entry.slot = slot
    }
    entries[entry.slot] = entry
  }
}
