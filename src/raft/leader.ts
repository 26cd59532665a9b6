import { assert } from '../base/assert.js'
import type { RoleContext } from './context.js'
import { Progress } from './progress.js'
import { hasQuorum, isVoter, quorumValue } from './quorum.js'
import type { Ack, Member, MemberId, Membership, Reject } from './types.js'

const HEARTBEATS_PER_TIMEOUT = 6

export type ProposalResult = 'accepted' | 'not-leader' | 'transferring' | 'backlog'
export type MembershipChangeResult = ProposalResult | 'change-pending'

/** A ReadIndex request that waits until a majority has echoed the heartbeat round `round`. */
interface PendingRead {
  from: MemberId
  id: string
  round: number
}

/**
 * The leader's state for one term. It replicates and commits entries (Raft paper §5.3 and §5.4), confirms reads (thesis
 * §6.4), changes the membership (paper §6) and transfers leadership (thesis §3.10).
 */
export class LeaderState {
  readonly electedAt: number
  /** The replication progress of every other member, learners included. */
  readonly followers = new Map<MemberId, Progress>()
  /** The number of the latest heartbeat. A follower's echo of it shows how recent the follower's reply is. */
  private round = 0
  private reads: PendingRead[] = []
  /** The voters in the order of their progress, and the list of voters from which that order was made. */
  private ranking: { of?: MemberId[]; order: MemberId[] } = { order: [] }
  private heartbeatAt: number
  private quorumCheckedAt: number
  /** The leadership transfer that is under way. The leader accepts no proposals meanwhile. */
  private transfer: { to: MemberId; deadline: number; timeoutNowSent: boolean } | undefined

  constructor(
    private readonly node: RoleContext,
    private readonly term: number,
  ) {
    this.electedAt = this.heartbeatAt = this.quorumCheckedAt = node.now()
    this.trackMembers()
    // A new leader appends a no-op, because entries of earlier terms commit only through one of its own (paper §8).
    this.append('')
  }

  get deadline(): number {
    let deadline = this.heartbeatAt
    for (const { deferredUntil } of this.followers.values()) deadline = Math.min(deadline, deferredUntil)
    return deadline
  }

  /** True when no membership change or leadership transfer is under way, and an entry of this term has committed. */
  get isSteady(): boolean {
    return !this.changePending && !this.transfer
  }

  /**
   * Returns false if the leader must step down: a whole election timeout has passed without replies from a majority
   * (CheckQuorum, thesis §6.2), or a committed change has taken away its vote (thesis §4.2.2).
   */
  checkQuorum(): boolean {
    const { id, log, settings } = this.node
    if (log.membershipCommitted && !isVoter(log.membership, id)) return false
    const now = this.node.now()
    const since = this.quorumCheckedAt
    if (now - since < settings.electionTimeoutMs) return true
    this.quorumCheckedAt = now
    return hasQuorum(log.membership, (voter) => voter === id || (this.followers.get(voter)?.heardAt ?? -1) > since)
  }

  propose(data: string): ProposalResult {
    const blockedReason = this.blockedReason()
    if (!blockedReason) this.append(data)
    return blockedReason ?? 'accepted'
  }

  /**
   * Appends a new membership. A change of voters goes through joint consensus (Raft paper §6), which `advanceCommit`
   * completes. A voter that is dropped stays on as a learner, until a later change removes it.
   */
  changeMembership(members: Member[], voters: MemberId[], data = ''): MembershipChangeResult {
    const current = this.node.log.membership
    if (this.changePending) return 'change-pending'
    const listed = (id: MemberId): boolean => members.some((member) => member.id === id)
    assert(voters.length > 0 && [...voters, ...current.voters].every(listed), 'old and new voters are members')
    const blockedReason = this.blockedReason()
    if (blockedReason) return blockedReason
    const sameVoters = voters.length === current.voters.length && voters.every((id) => current.voters.includes(id))
    const outgoing = sameVoters ? [] : current.voters
    const lastId = Math.max(current.lastId, ...members.map(({ id }) => id))
    this.append(data, { members, voters, outgoing, revision: current.revision + 1, lastId })
    return 'accepted'
  }

  /** Makes the next heartbeat due now, and returns its round. A follower that echoes it was alive after this call. */
  forceHeartbeat(): number {
    this.heartbeatAt = this.node.now()
    return this.round + 1
  }

  /**
   * Queues a ReadIndex request (thesis §6.4). The read waits for a heartbeat round that begins after it has arrived. An
   * earlier round would allow a stale read:
   * 1. A majority answers this leader's heartbeat.
   * 2. The others elect a new leader, which commits a write and confirms it to a client.
   * 3. That client's read arrives here, and is served without the write.
   */
  read(from: MemberId, id: string): void {
    this.reads.push({ from, id, round: this.round + 1 })
  }

  /**
   * Begins a leadership transfer (thesis §3.10). Without a target, it picks the live voter with the longest log.
   * Returns false if no such voter has replied within an election timeout.
   */
  transferTo(target?: MemberId): boolean {
    const { log, settings } = this.node
    const now = this.node.now()
    const [best] = [...this.followers]
      .filter(([id]) => log.membership.voters.includes(id) && (target === undefined || id === target))
      .filter(([, progress]) => now - progress.heardAt < settings.electionTimeoutMs)
      .sort(([, a], [, b]) => b.match - a.match || b.heardAt - a.heardAt)
    if (best) this.transfer = { to: best[0], deadline: now + settings.electionTimeoutMs, timeoutNowSent: false }
    return best !== undefined
  }

  onReply(from: MemberId, reply: Ack | Reject): void {
    const progress = this.followers.get(from)
    if (!progress) return
    progress.heardAt = this.node.now()
    progress.round = Math.max(progress.round, reply.round)
    if (reply.type === 'reject') return progress.reject(reply)
    assert(reply.index <= this.node.log.last.index, 'a follower acknowledges only what its leader has')
    progress.unattended = reply.unattended === true
    progress.acknowledge(reply.index)
  }

  /**
   * Commits what a majority has stored, and sends what is due. The method acts on everything that has arrived since the
   * last call, so that each follower gets its entries in one batch (thesis §10.2.2).
   */
  advance(): void {
    this.advanceCommit()
    const now = this.node.now()
    const heartbeat = now >= this.heartbeatAt || (this.reads.at(-1)?.round ?? 0) > this.round
    if (heartbeat) {
      this.round++
      this.heartbeatAt = now + this.node.settings.electionTimeoutMs / HEARTBEATS_PER_TIMEOUT
    }
    const nonQuorum = heartbeat ? [] : this.nonQuorumVoters()
    const covered = this.hasQuorumWith(nonQuorum, now)
    for (const [to, progress] of this.followers) {
      if (!this.mayReplicateTo(to)) continue
      const isNonQuorum = nonQuorum.includes(to)
      if (isNonQuorum && progress.defer(now)) continue
      for (const append of progress.takeAppends(this.round, heartbeat)) {
        if (covered && !isNonQuorum && append.entries.length > 0) append.mayBlock = true
        this.node.send(to, { type: 'append', term: this.term, ...append })
      }
    }
    this.releaseReads()
    this.advanceTransfer(heartbeat)
  }

  private get changePending(): boolean {
    const { membership, membershipCommitted } = this.node.log
    return !this.termCommitted || !membershipCommitted || membership.outgoing.length > 0
  }

  private get termCommitted(): boolean {
    return this.node.log.termAt(this.node.log.commit) === this.term
  }

  /**
   * A learner gets nothing until an entry of this term has committed. Otherwise the loss of one voter could end all
   * elections:
   * 1. An earlier leader appended the learner's promotion, and sent it to nobody. It now needs the learner's vote.
   * 2. This leader sends its first entry to the learner alone, and is then lost for good.
   * 3. The learner refuses the earlier leader, which refuses the other voters, each because its own log is more recent.
   *    The learner does not campaign, since it knows of no promotion.
   */
  private mayReplicateTo(member: MemberId): boolean {
    return this.termCommitted || isVoter(this.node.log.membership, member)
  }

  /**
   * Returns the voters outside the majority that is furthest ahead. No commit waits for these voters, so their entries
   * may be deferred and sent in larger batches. If a voter within the majority falls behind, the deferred entries put
   * another voter ahead of it, and the two change places.
   */
  private nonQuorumVoters(): MemberId[] {
    const { membership, stable, commit } = this.node.log
    const { voters, outgoing } = membership
    // When the leader's own disk lags, the leader is not part of the majority that commits, so every voter is needed.
    if (outgoing.length > 0 || this.transfer || stable < commit) return []
    const matchOf = (voter: MemberId): number => this.followers.get(voter)?.match ?? Infinity
    if (voters !== this.ranking.of) this.ranking = { of: voters, order: [...voters] }
    // The sort is stable, so voters with equal progress keep their places.
    return this.ranking.order.sort((a, b) => matchOf(b) - matchOf(a)).slice((voters.length >> 1) + 1)
  }

  /**
   * Whether the idle ones among these voters form a majority with the leader. If they do, the other followers may sync
   * on their main threads, since the leader would pass `checkQuorum` even if their disks stalled.
   */
  private hasQuorumWith(nonQuorum: MemberId[], now: number): boolean {
    const idle = nonQuorum.filter((voter) => this.followers.get(voter)?.isIdle(now))
    return idle.length > 0 && 2 * (1 + idle.length) > this.node.log.membership.voters.length
  }

  private blockedReason(): 'transferring' | 'backlog' | undefined {
    const { log, settings } = this.node
    if (this.transfer) return 'transferring'
    const backlog = log.bytesBetween(Math.min(log.commit, log.stable), log.last.index)
    return backlog >= settings.maxBacklogBytes ? 'backlog' : undefined
  }

  private append(data: string, membership?: Membership): void {
    const { log } = this.node
    const entry = { index: log.last.index + 1, term: this.term, stamp: this.node.logTime(), data }
    log.append(membership ? { ...entry, membership } : entry)
    if (membership) this.trackMembers()
  }

  private trackMembers(): void {
    const { id, log, settings } = this.node
    const others = log.membership.members.map((member) => member.id).filter((other) => other !== id)
    for (const other of others) if (!this.followers.has(other)) this.followers.set(other, new Progress(log, settings))
    for (const known of this.followers.keys()) if (!others.includes(known)) this.followers.delete(known)
  }

  private advanceCommit(): void {
    const { id, log } = this.node
    const synced = (voter: MemberId): number => (voter === id ? log.stable : (this.followers.get(voter)?.match ?? 0))
    const index = quorumValue(log.membership, synced)
    // Only an entry of this term is committed by counting replicas (Raft paper §5.4.2 and Figure 8). Otherwise:
    // 1. This leader copies an entry of an earlier term to a majority, commits it, and crashes.
    // 2. A node whose last entry has a later term than that entry wins the election.
    // 3. The new leader overwrites the committed entry.
    if (index > log.commit && log.termAt(index) === this.term) log.commit = index
    if (log.membership.outgoing.length > 0 && log.membershipCommitted && this.termCommitted) {
      this.append('', { ...log.membership, outgoing: [], revision: log.membership.revision + 1 })
    }
  }

  private releaseReads(): void {
    // Until an entry of this term commits, the commit index may be behind writes that an earlier leader has confirmed
    // to clients (thesis §6.4).
    if (this.reads.length === 0 || !this.termCommitted) return
    const { id: self, log } = this.node
    const echoed = (voter: MemberId): number => (voter === self ? this.round : (this.followers.get(voter)?.round ?? 0))
    const confirmed = quorumValue(log.membership, echoed)
    const waiting = this.reads.findIndex(({ round }) => round > confirmed)
    for (const { from, id } of this.reads.splice(0, waiting === -1 ? this.reads.length : waiting)) {
      if (from === self) this.node.confirmRead(id, log.commit)
      else this.node.send(from, { type: 'read-reply', term: this.term, id, index: log.commit })
    }
  }

  /** Sends TimeoutNow once the target has the whole log, and abandons the transfer at its deadline. */
  private advanceTransfer(repeat: boolean): void {
    const { transfer } = this
    if (!transfer) return
    if (this.node.now() >= transfer.deadline) {
      this.transfer = undefined
    } else if (
      (repeat || !transfer.timeoutNowSent) &&
      this.followers.get(transfer.to)?.match === this.node.log.last.index
    ) {
      transfer.timeoutNowSent = true
      this.node.send(transfer.to, { type: 'timeout-now', term: this.term })
    }
  }
}
