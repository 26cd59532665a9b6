/**
 * A map that allocates no hash table until it has two entries. A session has several indexes, nearly all with one entry
 * or none, and an empty `Map` is four times the size of this class. Values are never undefined, and the order of
 * iteration is arbitrary.
 */
export class SmallMap<K, V extends NonNullable<unknown>> {
  private key: K | undefined = undefined
  private value: V | undefined = undefined
  private rest: Map<K, V> | undefined = undefined

  get size(): number {
    return (this.value === undefined ? 0 : 1) + (this.rest?.size ?? 0)
  }

  get(key: K): V | undefined {
    return this.value !== undefined && this.key === key ? this.value : this.rest?.get(key)
  }

  has(key: K): boolean {
    return this.get(key) !== undefined
  }

  set(key: K, value: V): void {
    if (this.value === undefined ? !this.rest?.has(key) : this.key === key) {
      this.key = key
      this.value = value
    } else (this.rest ??= new Map()).set(key, value)
  }

  delete(key: K): void {
    if (this.value !== undefined && this.key === key) this.key = this.value = undefined
    else if (this.rest?.delete(key) && this.rest.size === 0) this.rest = undefined
  }

  *[Symbol.iterator](): Generator<[K, V], undefined> {
    if (this.value !== undefined) yield [this.key as K, this.value]
    if (this.rest) yield* this.rest
  }

  *keys(): Generator<K, undefined> {
    for (const [key] of this) yield key
  }

  /** Returns a copy of the values. */
  values(): V[] {
    const first = this.value === undefined ? [] : [this.value]
    return this.rest ? [...first, ...this.rest.values()] : first
  }
}
