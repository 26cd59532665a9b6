/** After the leader's link closes, followers stand this far apart so that they seldom split the vote. */
const RANK_STAGGER_MS = 8
const HURRIED_PRE_VOTE_MS = 25
/** A real vote waits for two disks. */
const HURRIED_VOTE_MS = 100

/** Says when to stand for election: after a random silence, or at once when the leader's link has closed. */
export class ElectionTimer {
  deadline = 0
  private hurryUntil = -Infinity

  constructor(
    private readonly timeoutMs: number,
    private readonly now: () => number,
    private readonly random: () => number,
  ) {
    this.reset()
  }

  reset(): void {
    this.hurryUntil = -Infinity
    this.deadline = this.now() + this.timeoutMs * (1 + this.random())
  }

  hurry(rank: number): void {
    this.hurryUntil = this.now() + this.timeoutMs
    this.deadline = this.now() + rank * RANK_STAGGER_MS
  }

  /** Allows a ballot, this node's or another's, the time to finish. */
  awaitBallot(pre: boolean): void {
    if (this.now() >= this.hurryUntil) return this.reset()
    this.deadline = this.now() + (pre ? HURRIED_PRE_VOTE_MS : HURRIED_VOTE_MS) * (1 + this.random() / 2)
  }

  /** A short delay only: a node that can send but not hear must not hold off elections with its pre-votes. */
  giveWay(): void {
    this.deadline = Math.max(this.deadline, this.now() + HURRIED_PRE_VOTE_MS)
  }
}
