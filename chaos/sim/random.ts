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

export function pickerFrom(random: () => number): <T>(items: T[]) => T | undefined {
  return (items) => items[Math.floor(random() * items.length)]
}
