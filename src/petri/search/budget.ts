export type Limit = 'states' | 'memory' | 'work'

export interface SearchLimits {
  states: number
  /** The most memory for the stored states. While an array grows, the search briefly takes as much again. */
  bytes?: number
  /** The most work, in units of about one tested arc. Unlike a time limit, this gives the same result on every run. */
  work?: number
}

export interface Progress {
  phase: 'states' | 'components'
  done: number
  total: number
}

const DEFAULT_BYTES = 2 ** 30
/**
 * The bytes that a state takes beside its marking: its hash slots, its parent and incoming transition, and its entries
 * in the arrays of the search for terminal components.
 */
const BYTES_BESIDE_A_MARKING = 64
const WORK_BETWEEN_REPORTS = 5_000_000

/** Tracks the work that a search has done, and tells the search when it has reached one of its limits. */
export class SearchBudget {
  work = 0
  private nextReport = WORK_BETWEEN_REPORTS
  private readonly maxWork: number
  private readonly maxBytes: number

  constructor(
    private readonly limits: SearchLimits,
    private readonly onProgress?: (progress: Progress) => void,
  ) {
    this.maxWork = limits.work ?? Infinity
    this.maxBytes = limits.bytes ?? DEFAULT_BYTES
  }

  /** Returns the limit that would be exceeded by storing this many states of this many 32-bit words, if any. */
  forbids(states: number, words: number): Limit | undefined {
    if (states > this.limits.states) return 'states'
    return states * (4 * words + BYTES_BESIDE_A_MARKING) > this.maxBytes ? 'memory' : undefined
  }

  /**
   * Whether the work done so far is below this share of the limit. The call also reports progress when a report is due.
   */
  allows(share: number, phase: Progress['phase'], done: number, total: number): boolean {
    if (this.work >= this.nextReport) {
      this.nextReport = this.work + WORK_BETWEEN_REPORTS
      this.onProgress?.({ phase, done, total })
    }
    return this.work < this.maxWork * share
  }
}
