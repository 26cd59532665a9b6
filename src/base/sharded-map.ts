const SHARDS = 32
const SLOT_BITS = 10

/**
 * Maps hash slots to shards unevenly: the last shard gets about twice the share of the first. Shards of equal size
 * would all grow, and rehash, at the same moment.
 */
const SHARD_OF_SLOT = Uint8Array.from({ length: 2 ** SLOT_BITS }, (_, slot) =>
  Math.floor(SHARDS * Math.log2(1 + slot / 2 ** SLOT_BITS)),
)

/** Hashes a string cheaply by its last three characters and its middle one, where names tend to differ. */
function sampleOf(key: string): number {
  const { length } = key
  if (length < 3) return length
  const end = key.charCodeAt(length - 1) + 31 * key.charCodeAt(length - 2) + 961 * key.charCodeAt(length - 3)
  return end + 29_791 * key.charCodeAt(length >> 1)
}

/** Picks a key's shard. The hash may be weak, since keys that all land in one shard still behave as in a `Map`. */
function shardOf(key: string | number): number {
  // This is Fibonacci hashing, which spreads out numbers that are close together.
  const slot = Math.imul(typeof key === 'number' ? key : sampleOf(key), 0x9e3779b1) >>> (32 - SLOT_BITS)
  return SHARD_OF_SLOT[slot] as number
}

/**
 * A map for very many entries, split into shards that grow separately. A single `Map` rehashes all its entries at once,
 * which at 100,000 entries stalls a node for tens of milliseconds.
 */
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

  /** Returns a copy of the values, in no particular order. */
  values(): V[] {
    const values: V[] = []
    for (const shard of this.shards) for (const value of shard?.values() ?? []) values.push(value)
    return values
  }
}
