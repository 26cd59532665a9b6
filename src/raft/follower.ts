import type { RoleContext } from './context.js'
import type { Ack, Append, MemberId } from './types.js'

/** A follower's state for one term. It handles the leader's AppendEntries requests (Raft paper §5.3). */
export class FollowerState {
  /** Whether the latest append since the last `advance` allowed this node to sync on its main thread. */
  mayBlock = false
  /** The highest index at which this log is known to match the leader's. */
  private verified = 0
  /** The index in the last acknowledgement that was sent. */
  private acknowledged = 0
  /** The latest heartbeat round that has arrived. Every reply echoes it. */
  private round = 0
  private replyDue = false
  private reportedUnattended = false

  constructor(
    private readonly node: RoleContext,
    private readonly term: number,
    private readonly leader: MemberId,
  ) {}

  /** Checks that the append fits this log, and stores its entries. Returns whether any entry was new. */
  onAppend({ prevIndex, prevTerm, entries, commit, round, mayBlock }: Append): boolean {
    const { log } = this.node
    this.round = Math.max(this.round, round ?? 0)
    // Committed entries always match the leader's (Raft paper §5.4), even when compaction has discarded their terms.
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

  /**
   * Sends an acknowledgement if one is due. A heartbeat is answered without waiting for a write in flight, so that a
   * slow disk does not look like a dead node. The acknowledged index never exceeds what is synced.
   */
  advance(unattended: boolean): void {
    const { log } = this.node
    const index = Math.min(Math.max(this.verified, log.commit), log.stable)
    this.mayBlock = false
    if (this.reportedUnattended && !unattended) this.replyDue = true
    if (!this.replyDue && index <= this.acknowledged) return
    this.replyDue = false
    this.acknowledged = index
    this.reportedUnattended = unattended
    const ack: Ack = { type: 'ack', term: this.term, index, round: this.round }
    if (unattended) ack.unattended = true
    this.node.send(this.leader, ack)
  }
}
