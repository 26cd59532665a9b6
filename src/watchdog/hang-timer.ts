import type { Usage } from './scheduling.js'

/** A node that has failed its probes for this long, not counting the time in which it was starved, is hung. */
const HUNG_MS = 12_000
/** The same for a node that is loading its data or replaying its log. */
const STARTING_MS = 300_000
/** A node without which there is no majority gets this many times as long, since it may only be slow. */
const NEEDED_FACTOR = 3
/** Such nodes are killed this far apart, so that one can come back before the next is judged. */
const STAGGER_MS = 6000

/** `loading`: it does not listen yet. `replaying`: it listens, and has yet to catch up. */
export type Phase = 'loading' | 'replaying' | 'serving'

/** What the other members can do without a node. */
export interface Standing {
  /** True if the other members that are ready are too few to form a majority without this node. */
  neededForQuorum: boolean
  /** Its place in the list of members, on which all watchdogs agree without talking to each other. */
  rank: number
}

/** Adds up the time in which a node could have answered a probe and did not, and says when that is too long. */
export class HangTimer {
  private chargedMs = 0
  private onlyStopped = true

  /** Whether the node is hung, if the cluster can do without it. */
  get isOverdue(): boolean {
    return this.chargedMs >= HUNG_MS
  }

  reset(): void {
    this.chargedMs = 0
    this.onlyStopped = true
  }

  /** Counts an interval without a healthy answer. Work counts for less while the node starts, which may take long. */
  charge(intervalMs: number, { running, blocked, stopped }: Usage, phase: Phase): void {
    const discount = HUNG_MS / STARTING_MS
    const runningWeight = phase === 'serving' ? 1 : discount
    const blockedWeight = phase === 'loading' && !stopped ? discount : 1
    this.chargedMs += intervalMs * (running * runningWeight + blocked * blockedWeight)
    this.onlyStopped &&= stopped
  }

  /** A node that has been stopped all along is not slow, so waiting longer for it would gain nothing. */
  isHung({ neededForQuorum, rank }: Standing): boolean {
    if (!neededForQuorum) return this.isOverdue
    return this.chargedMs >= HUNG_MS * (this.onlyStopped ? 1 : NEEDED_FACTOR) + rank * STAGGER_MS
  }
}
