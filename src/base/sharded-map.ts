const SHARDS = 32
const SLOT_BITS = 10

/** The shards' shares of the slots rise steadily to twice the first's. Equal shards would all rehash together. */
const SHARD_OF_SLOT = Uint8Array.from({ length: 2 ** SLOT_BITS }, (_, slot) =>
  Math.floor(SHARDS * Math.log2(1 + slot / 2 ** SLOT_BITS)),
)

/** By its end and its middle, where names tend to differ. */
function sampleOf(key: string): number {
  const { length } = key
  if (length < 3) return length
  const end = key.charCodeAt(length - 1) + 31 * key.charCodeAt(length - 2) + 961 * key.charCodeAt(length - 3)
  return end + 29_791 * key.charCodeAt(length >> 1)
}

/** Keys that all meet in one shard are no worse off than in a `Map`. */
function shardOf(key: string | number): number {
  // Fibonacci hashing, which spreads numbers that are close together.
  const slot = Math.imul(typeof key === 'number' ? key : sampleOf(key), 0x9e3779b1) >>> (32 - SLOT_BITS)
  return SHARD_OF_SLOT[slot] as number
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
