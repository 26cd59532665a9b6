const NO_VALUES: ReadonlySet<never> = new Set()

/**
 * A map from each key to a set of values. A key is dropped with its last value, so the map never keeps empty sets. The
 * values of a key are iterated in the order in which they were added.
 */
export class MultiMap<Key, Value> {
  private readonly sets = new Map<Key, Set<Value>>()

  /** The number of keys that have a value. */
  get size(): number {
    return this.sets.size
  }

  has(key: Key): boolean {
    return this.sets.has(key)
  }

  /** Returns the key's values, or an empty set. The set is not a copy, so a caller that keeps it must copy it. */
  get(key: Key): ReadonlySet<Value> {
    return this.sets.get(key) ?? NO_VALUES
  }

  /** Returns the keys that have a value. */
  keys(): Iterable<Key> {
    return this.sets.keys()
  }

  add(key: Key, value: Value): void {
    const values = this.sets.get(key)
    if (values) values.add(value)
    else this.sets.set(key, new Set<Value>().add(value))
  }

  delete(key: Key, value: Value): void {
    const values = this.sets.get(key)
    if (values?.delete(value) && values.size === 0) this.sets.delete(key)
  }

  deleteAll(key: Key): void {
    this.sets.delete(key)
  }
}
