export type Limit = 'states' | 'memory' | 'work'

export interface Limits {
  states: number
  /** For the states that are kept. A growing array briefly takes as much again. */
  bytes?: number
  /** In units of about one arc tested. Unlike a time limit, it gives the same result on every run. */
  work?: number
}

export interface Progress {
  phase: 'states' | 'components'
  done: number
  total: number
}

const DEFAULT_BYTES = 2 ** 30
/** The slots, the parent and its transition, and the arrays of the search for components. */
const BYTES_BESIDE_A_MARKING = 64
const WORK_BETWEEN_REPORTS = 5_000_000

/** What a search may spend, and what it has spent. */
export class Budget {
  work = 0
  private nextReport = WORK_BETWEEN_REPORTS
  private readonly mostWork: number
  private readonly mostBytes: number

  constructor(
    private readonly limits: Limits,
    private readonly onProgress?: (progress: Progress) => void,
  ) {
    this.mostWork = limits.work ?? Infinity
    this.mostBytes = limits.bytes ?? DEFAULT_BYTES
  }

  /** What forbids keeping this many states of this many words. */
  forbids(states: number, words: number): Limit | undefined {
    if (states > this.limits.states) return 'states'
    return states * (4 * words + BYTES_BESIDE_A_MARKING) > this.mostBytes ? 'memory' : undefined
  }

  /** Whether this share of the work is still unspent. It also reports progress when that is due. */
  allows(share: number, phase: Progress['phase'], done: number, total: number): boolean {
    if (this.work >= this.nextReport) {
      this.nextReport = this.work + WORK_BETWEEN_REPORTS
      this.onProgress?.({ phase, done, total })
    }
    return this.work < this.mostWork * share
  }
}
