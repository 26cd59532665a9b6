import { assert } from '../src/base/assert.js'

/** A seeded generator of numbers in [0, 1): a Weyl sequence through the MurmurHash3 finalizer. */
export function seededRandom(seed: number): () => number {
  let state = Math.imul(seed, 0x2545f491)
  return () => {
    state = (state + 0x9e3779b9) | 0
    let mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b)
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35)
    return ((mixed ^ (mixed >>> 16)) >>> 0) / 2 ** 32
  }
}

/** The ways in which a run makes its choices, all from one seed. */
export class Prng {
  readonly next: () => number

  constructor(seed: number) {
    this.next = seededRandom(seed)
  }

  chance(probability: number): boolean {
    return this.next() < probability
  }

  between(low: number, high: number): number {
    return low + this.next() * (high - low)
  }

  /** Rounded, so each bound is half as likely as a number between them. */
  whole(low: number, high: number): number {
    return Math.round(this.between(low, high))
  }

  /** Each order of magnitude between the bounds is as likely as the next. */
  scale(low: number, high: number): number {
    return low * (high / low) ** this.next()
  }

  pick<T>(items: readonly T[]): T {
    assert(items.length > 0, 'there is something to pick')
    return items[Math.floor(this.next() * items.length)] as T
  }

  shuffled<T>(items: Iterable<T>): T[] {
    const keyed = [...items].map((item) => ({ item, key: this.next() }))
    return keyed.sort((a, b) => a.key - b.key).map(({ item }) => item)
  }

  /** Each item with even odds, and at least one. */
  some<T>(items: readonly T[]): T[] {
    return this.shuffled(items).filter((_, at) => at === 0 || this.chance(0.5))
  }
}
