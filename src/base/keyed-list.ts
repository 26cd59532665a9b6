import { SortedList } from './sorted-list.js'

/**
 * A set of items that each have a distinct number as their key, in order of key. It suits one very large collection: an
 * item takes little more than a pointer, where `SortedMap` takes 64 bytes. A key must not change while its item is here.
 */
export class KeyedList<T> extends SortedList<T> {
  constructor(private readonly keyOf: (item: T) => number) {
    super((a, b) => keyOf(a) - keyOf(b))
  }

  get(key: number): T | undefined {
    const item = this.firstNot((other) => this.keyOf(other) < key)
    return item !== undefined && this.keyOf(item) === key ? item : undefined
  }

  /** Returns the item with the lowest key above `key`. */
  above(key: number): T | undefined {
    return this.firstNot((item) => this.keyOf(item) <= key)
  }

  /** Returns the item with the highest key below `key`. */
  below(key: number): T | undefined {
    return this.lastThat((item) => this.keyOf(item) < key)
  }

  /** Returns the first `count` items whose keys are above `after`. */
  take(after: number, count: number): T[] {
    const items: T[] = []
    for (const item of this.from((other) => this.keyOf(other) <= after)) {
      if (items.length >= count) break
      items.push(item)
    }
    return items
  }
}
