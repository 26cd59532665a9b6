const SHARDS = 32

/** By its end and its middle, where names tend to differ. Keys that all meet in one shard are no worse off than in a `Map`. */
function shardOf(key: string | number): number {
  if (typeof key === 'number') return key & (SHARDS - 1)
  const { length } = key
  return (
    (key.charCodeAt(length - 1) + 10 * key.charCodeAt(length - 2) + 7 * (key.charCodeAt(length >> 1) || 0)) &
    (SHARDS - 1)
  )
}

/** For very many entries. A `Map` rehashes them all at once, which at 100,000 stops a node for tens of milliseconds. */
export class ShardedMap<K extends string | number, V> {
  size = 0
  private readonly shards: (Map<K, V> | undefined)[] = []

  get(key: K): V | undefined {
    return this.shards[shardOf(key)]?.get(key)
  }

  has(key: K): boolean {
    return this.shards[shardOf(key)]?.has(key) ?? false
  }

  set(key: K, value: V): void {
    const shard = (this.shards[shardOf(key)] ??= new Map<K, V>())
    this.size -= shard.size
    this.size += shard.set(key, value).size
  }

  delete(key: K): boolean {
    const deleted = this.shards[shardOf(key)]?.delete(key) ?? false
    if (deleted) this.size--
    return deleted
  }

  /** A copy, in no particular order. */
  values(): V[] {
    const values: V[] = []
    for (const shard of this.shards) for (const value of shard?.values() ?? []) values.push(value)
    return values
  }
}
