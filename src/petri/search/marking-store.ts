import type { Marking } from '../net.js'

const BITS_OF_A_COUNT = 53
const WORD = 2 ** 32
const MAX_LOAD_FACTOR = 0.7
const FIRST_SLOTS = 256
/** The number of consecutive markings that `findNear` compares. */
const NEARBY = 16
/**
 * A count of up to this many bits is changed through the table `patterns`, if all its bits lie in the first two words.
 */
const SMALL_BITS = 4

/**
 * A hash set of markings, which are numbered in the order in which they were added. Each marking is packed into a
 * vector of as few bits as the counts have needed so far.
 *
 * A place gets one more bit when a count first needs it, and that bit goes at the end of the vector. Every earlier
 * marking has a zero there, so widening changes neither its words nor its hash.
 *
 * To find the successor of a state, `load` the state, `begin` a draft, `change` the places that differ, and then `find`
 * the draft. If the draft is new, `add` it.
 */
export class MarkingStore {
  size = 0
  /** The number of 32-bit words that each marking takes. */
  stride = 2
  /** The unpacked form of the marking that was loaded last. */
  readonly marking: Marking

  private words = new Int32Array(FIRST_SLOTS)
  /** The hash table, which uses open addressing. Each slot is two entries: a hash, and a marking's number plus one. */
  private slots = new Int32Array(2 * FIRST_SLOTS)
  private loaded = new Int32Array(2)
  private draft = new Int32Array(2)
  /** The number of bits that each place has. */
  private readonly widths: Uint8Array
  /** The position in the vector of each bit of each place. */
  private readonly positions: Int32Array
  /** For each place and each small count, the first two words of a vector that holds only that count. */
  private readonly patterns: Int32Array
  private readonly isSmall: Uint8Array
  /** For each position in the vector, the place that owns the bit and the number of tokens that the bit stands for. */
  private readonly placeAt: number[] = []
  private readonly worthAt: number[] = []

  constructor(places: number) {
    this.marking = Array.from({ length: places }, () => 0)
    this.widths = new Uint8Array(places)
    this.positions = new Int32Array(places * BITS_OF_A_COUNT)
    this.patterns = new Int32Array((2 * places) << SMALL_BITS)
    this.isSmall = new Uint8Array(places)
  }

  /**
   * Loads a marking. Only the bits that differ from the previously loaded marking are unpacked, and those are usually
   * few however large the net is.
   */
  load(state: number): Marking {
    const { marking, loaded, words, stride, placeAt, worthAt } = this
    for (let at = 0; at < stride; at++) {
      const word = words[state * stride + at] ?? 0
      for (let differing = word ^ (loaded[at] ?? 0); differing !== 0; differing &= differing - 1) {
        const bit = differing & -differing
        const position = at * 32 + 31 - Math.clz32(bit)
        const place = placeAt[position] ?? 0
        const worth = worthAt[position] ?? 0
        marking[place] = (marking[place] ?? 0) + ((word & bit) === 0 ? -worth : worth)
      }
      loaded[at] = word
    }
    return marking
  }

  /** Gives the place enough bits for this many tokens. Call it before passing such a count to `change`. */
  widen(place: number, tokens: number): void {
    for (let width = this.widths[place] ?? 0; tokens >= 2 ** width; this.widths[place] = ++width) {
      this.positions[place * BITS_OF_A_COUNT + width] = this.placeAt.length
      this.extendPatterns(place, width, this.placeAt.length)
      this.placeAt.push(place)
      // A shift gives V8 a small integer, whereas `**` gives a float that would slow down every sum made with it.
      this.worthAt.push(width < 30 ? 1 << width : 2 ** width)
    }
    const needed = Math.ceil(this.placeAt.length / 32)
    if (needed > this.stride) this.restride(needed + (needed >> 3))
  }

  /** Starts a draft as a copy of the loaded marking. */
  begin(): void {
    const { draft, loaded, stride } = this
    for (let at = 0; at < stride; at++) draft[at] = loaded[at] ?? 0
  }

  change(place: number, from: number, to: number): void {
    if (this.isSmall[place] === 0) return this.changeBitByBit(place, from, to)
    const { draft, patterns } = this
    const at = 2 * ((place << SMALL_BITS) + (from ^ to))
    draft[0] = (draft[0] ?? 0) ^ (patterns[at] ?? 0)
    draft[1] = (draft[1] ?? 0) ^ (patterns[at + 1] ?? 0)
  }

  /** Returns the number of the draft if it equals one of the few markings from `first` on, and otherwise -1. */
  findNear(first: number): number {
    const { draft, words, stride } = this
    const end = Math.min(this.size, first + NEARBY)
    const low = draft[0] ?? 0
    const high = draft[1] ?? 0
    for (let state = first; state < end; state++) {
      if ((((words[state * stride] ?? 0) ^ low) | ((words[state * stride + 1] ?? 0) ^ high)) !== 0) continue
      let at = 2
      while (at < stride && words[state * stride + at] === draft[at]) at++
      if (at === stride) return state
    }
    return -1
  }

  /**
   * Returns the number of the marking that equals the draft. For a new marking, the result is a negative value to pass
   * to `add`.
   */
  find(): number {
    const { draft, words, slots, stride } = this
    const hash = this.hash()
    const mask = slots.length - 1
    for (let slot = (hash << 1) & mask; ; slot = (slot + 2) & mask) {
      const state = (slots[slot + 1] ?? 0) - 1
      if (state < 0) return ~slot
      if (slots[slot] !== hash) continue
      let at = 0
      while (at < stride && words[state * stride + at] === draft[at]) at++
      if (at === stride) return state
    }
  }

  add(vacancy: number): number {
    const { draft, stride } = this
    const state = this.size++
    if (this.size * stride > this.words.length) this.words = doubled(this.words)
    for (let at = 0; at < stride; at++) this.words[state * stride + at] = draft[at] ?? 0
    this.slots[~vacancy] = this.hash()
    this.slots[~vacancy + 1] = state + 1
    if (2 * this.size > this.slots.length * MAX_LOAD_FACTOR) this.rehash()
    return state
  }

  private extendPatterns(place: number, bit: number, position: number): void {
    this.isSmall[place] = Number(bit < SMALL_BITS && position < 64)
    if (this.isSmall[place] === 0) return
    for (let count = 0; count < 1 << SMALL_BITS; count++) {
      const at = 2 * ((place << SMALL_BITS) + count) + (position >> 5)
      this.patterns[at] = (this.patterns[at] ?? 0) | (((count >> bit) & 1) << position)
    }
  }

  private changeBitByBit(place: number, from: number, to: number): void {
    const first = place * BITS_OF_A_COUNT
    this.flip(first, from ^ to)
    if (from >= WORD || to >= WORD) this.flip(first + 32, (from / WORD) ^ (to / WORD))
  }

  private flip(first: number, bits: number): void {
    const { draft, positions } = this
    for (; bits !== 0; bits &= bits - 1) {
      const position = positions[first + 31 - Math.clz32(bits & -bits)] ?? 0
      draft[position >> 5] = (draft[position >> 5] ?? 0) ^ (1 << position)
    }
  }

  /**
   * Hashes the draft from its last word down, so that zero words at the end do not change the hash when the stride
   * grows.
   */
  private hash(): number {
    let hash = 0
    for (let at = this.stride - 1; at >= 0; at--) {
      hash = Math.imul(hash ^ (this.draft[at] ?? 0), 0x85ebca6b)
      hash = Math.imul(hash ^ (hash >>> 15), 0xc2b2ae35)
      hash ^= hash >>> 16
    }
    return hash
  }

  private rehash(): void {
    const old = this.slots
    const slots = (this.slots = new Int32Array(2 * old.length))
    const mask = slots.length - 1
    for (let from = 0; from < old.length; from += 2) {
      if (old[from + 1] === 0) continue
      const hash = old[from] ?? 0
      let slot = (hash << 1) & mask
      while (slots[slot + 1] !== 0) slot = (slot + 2) & mask
      slots[slot] = hash
      slots[slot + 1] = old[from + 1] ?? 0
    }
  }

  private restride(stride: number): void {
    const copy = (from: Int32Array, count: number, room: number): Int32Array<ArrayBuffer> => {
      const to = new Int32Array(room * stride)
      for (let row = 0; row < count; row++) {
        for (let at = 0; at < this.stride; at++) to[row * stride + at] = from[row * this.stride + at] ?? 0
      }
      return to
    }
    this.words = copy(this.words, this.size, this.size + (this.size >> 1) + 1)
    this.loaded = copy(this.loaded, 1, 1)
    this.draft = copy(this.draft, 1, 1)
    this.stride = stride
  }
}

export function doubled(array: Int32Array): Int32Array<ArrayBuffer> {
  const larger = new Int32Array(2 * array.length)
  larger.set(array)
  return larger
}
