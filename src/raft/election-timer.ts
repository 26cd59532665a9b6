/** After the link to the leader closes, followers campaign this far apart, so that they seldom split the vote. */
const RANK_STAGGER_MS = 8
/** In a fast election, a pre-vote gets at least this long. A pre-vote writes nothing to disk. */
const FAST_PRE_VOTE_MS = 25
/** In a fast election, a real vote gets longer, because the candidate and then the voter must each sync a disk. */
const FAST_VOTE_MS = 100

/**
 * Decides when a node starts an election. Normally that is after a random silence of one to two election timeouts (Raft
 * paper §5.2). A closed link to the leader suggests that its process has died, so Petrel then holds a fast election,
 * with delays of a few milliseconds.
 */
export class ElectionTimer {
  /** The time at which the node campaigns, unless it hears from a leader first. */
  deadline = 0
  /** Elections use the short delays until this time. */
  private fastUntil = -Infinity

  constructor(
    private readonly timeoutMs: number,
    private readonly now: () => number,
    private readonly random: () => number,
  ) {
    this.reset()
  }

  reset(): void {
    this.fastUntil = -Infinity
    this.deadline = this.now() + this.timeoutMs * (1 + this.random())
  }

  /** Begins a fast election. Rank 0 campaigns at once, and each higher rank a little later. */
  expireEarly(rank: number): void {
    this.fastUntil = this.now() + this.timeoutMs
    this.deadline = this.now() + rank * RANK_STAGGER_MS
  }

  /** Postpones the deadline, so that an election that has begun, this node's or another's, has time to finish. */
  resetForVote(pre: boolean): void {
    if (this.now() >= this.fastUntil) return this.reset()
    this.deadline = this.now() + (pre ? FAST_PRE_VOTE_MS : FAST_VOTE_MS) * (1 + this.random() / 2)
  }

  /**
   * Postpones the deadline after this node has granted a pre-vote. The delay is short, because a node that can send but
   * not receive repeats its pre-votes for ever, and must not keep the others from campaigning.
   */
  backOff(): void {
    this.deadline = Math.max(this.deadline, this.now() + FAST_PRE_VOTE_MS)
  }
}
