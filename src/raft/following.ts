import type { RoleContext } from './context.js'
import type { Ack, Append, MemberId } from './types.js'

/** A follower's side of replication from the leader of one term. */
export class Following {
  /** The leader has said so since the last `advance`. */
  mayBlock = false
  /** This log is known to match the leader's through here. */
  private verified = 0
  private acknowledged = 0
  private round = 0
  private replyDue = false
  private saidUnattended = false

  constructor(
    private readonly node: RoleContext,
    private readonly term: number,
    private readonly leader: MemberId,
  ) {}

  /** Returns whether the log grew. */
  onAppend({ prevIndex, prevTerm, entries, commit, round, mayBlock }: Append): boolean {
    const { log } = this.node
    this.round = Math.max(this.round, round ?? 0)
    // Committed entries match by definition, even when compaction has taken their terms.
    if (prevIndex > log.commit && log.termAt(prevIndex) !== prevTerm) {
      const hintIndex = log.lastWithTermAtMost(prevTerm, prevIndex - 1)
      const hint = { hintIndex, hintTerm: log.termAt(hintIndex) ?? 0 }
      this.node.send(this.leader, { type: 'reject', term: this.term, prevIndex, ...hint, round: this.round })
      return false
    }
    this.mayBlock = mayBlock === true
    const grew = log.merge(entries)
    this.verified = Math.max(this.verified, prevIndex + entries.length)
    log.commit = Math.max(log.commit, Math.min(commit, this.verified))
    if (round !== undefined) this.replyDue = true
    return grew
  }

  /** A heartbeat is answered without waiting for a write in flight, but an answer never vouches for more than is synced. */
  advance(unattended: boolean): void {
    const { log } = this.node
    const index = Math.min(Math.max(this.verified, log.commit), log.stable)
    this.mayBlock = false
    if (this.saidUnattended && !unattended) this.replyDue = true
    if (!this.replyDue && index <= this.acknowledged) return
    this.replyDue = false
    this.acknowledged = index
    this.saidUnattended = unattended
    const ack: Ack = { type: 'ack', term: this.term, index, round: this.round }
    if (unattended) ack.unattended = true
    this.node.send(this.leader, ack)
  }
}
