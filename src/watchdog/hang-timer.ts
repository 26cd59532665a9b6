import type { Usage } from './scheduling.js'

/** A node that has failed its probes for this long, not counting the time in which it was starved, is hung. */
const HUNG_MS = 12_000
/** The corresponding limit for a node that is loading its data or replaying its log. */
const STARTING_MS = 300_000
/** A node that the cluster needs for its majority gets this many times as long, since it may only be slow. */
const NEEDED_FACTOR = 3
/** Nodes that are needed for a majority are killed this far apart, so that one can return before the next is killed. */
const STAGGER_MS = 6000

/** A `loading` node does not listen yet. A `replaying` node listens, but has not caught up with the cluster. */
export type Phase = 'loading' | 'replaying' | 'serving'

/** Says whether the cluster can do without a node. */
export interface QuorumStatus {
  /** True if the other members that are ready are too few to form a majority without this node. */
  neededForQuorum: boolean
  /** The node's position in the list of members, on which all watchdogs agree without talking to each other. */
  rank: number
}

/** Adds up the time in which a node could have answered a probe and did not, and says when that is too long. */
export class HangTimer {
  private chargedMs = 0
  /** Whether a signal or a debugger had stopped the node in every interval that was counted. */
  private onlyStopped = true

  /** Whether the node has used up the time that it gets when the cluster can do without it. */
  get isOverdue(): boolean {
    return this.chargedMs >= HUNG_MS
  }

  reset(): void {
    this.chargedMs = 0
    this.onlyStopped = true
  }

  /** Counts an interval in which the node gave no healthy answer. Time counts for less while the node is starting. */
  charge(intervalMs: number, { running, blocked, stopped }: Usage, phase: Phase): void {
    const discount = HUNG_MS / STARTING_MS
    const runningWeight = phase === 'serving' ? 1 : discount
    const blockedWeight = phase === 'loading' && !stopped ? discount : 1
    this.chargedMs += intervalMs * (running * runningWeight + blocked * blockedWeight)
    this.onlyStopped &&= stopped
  }

  /**
   * Whether to kill the node. A node that was stopped all along is not merely slow, so `NEEDED_FACTOR` is not applied.
   */
  isHung({ neededForQuorum, rank }: QuorumStatus): boolean {
    if (!neededForQuorum) return this.isOverdue
    return this.chargedMs >= HUNG_MS * (this.onlyStopped ? 1 : NEEDED_FACTOR) + rank * STAGGER_MS
  }
}
