import { assert } from '../base/assert.js'
import type { RoleContext } from './context.js'
import { hasQuorum, isVoter, quorumValue } from './membership.js'
import { Progress } from './progress.js'
import type { Ack, Member, MemberId, Membership, Reject } from './types.js'

const HEARTBEATS_PER_TIMEOUT = 6

export type Proposal = 'accepted' | 'not-leader' | 'transferring' | 'backlog'
export type MembershipChange = Proposal | 'change-pending'

interface PendingRead {
  from: MemberId
  id: string
  round: number
}

/** One term of leadership: replication, commitment, reads, membership changes and hand-over. */
export class Leadership {
  readonly beganAt: number
  readonly followers = new Map<MemberId, Progress>()
  private round = 0
  private reads: PendingRead[] = []
  private ranking: { of?: MemberId[]; order: MemberId[] } = { order: [] }
  private heartbeatAt: number
  private quorumCheckedAt: number
  private transfer: { to: MemberId; deadline: number; invited: boolean } | undefined

  constructor(
    private readonly node: RoleContext,
    private readonly term: number,
  ) {
    this.beganAt = this.heartbeatAt = this.quorumCheckedAt = node.now()
    this.trackMembers()
    // Entries of earlier terms commit only through one of this term.
    this.append('')
  }

  get deadline(): number {
    let deadline = this.heartbeatAt
    for (const { deferredUntil } of this.followers.values()) deadline = Math.min(deadline, deferredUntil)
    return deadline
  }

  /** No change of members or of leader is under way, in this term or left from an earlier one. */
  get isSteady(): boolean {
    return !this.changePending && !this.transfer
  }

  /** False once a whole election timeout has passed without word from a majority, or this node has been voted out. */
  isUpheld(): boolean {
    const { id, log, settings } = this.node
    if (log.membershipCommitted && !isVoter(log.membership, id)) return false
    const now = this.node.now()
    const since = this.quorumCheckedAt
    if (now - since < settings.electionTimeoutMs) return true
    this.quorumCheckedAt = now
    return hasQuorum(log.membership, (voter) => voter === id || (this.followers.get(voter)?.heardAt ?? -1) > since)
  }

  propose(data: string): Proposal {
    const obstacle = this.obstacle()
    if (!obstacle) this.append(data)
    return obstacle ?? 'accepted'
  }

  /** A change of voters goes through a joint membership. A voter that is dropped stays on as a learner. */
  changeMembership(members: Member[], voters: MemberId[]): MembershipChange {
    const current = this.node.log.membership
    if (this.changePending) return 'change-pending'
    const listed = (id: MemberId): boolean => members.some((member) => member.id === id)
    assert(voters.length > 0 && [...voters, ...current.voters].every(listed), 'old and new voters are members')
    const obstacle = this.obstacle()
    if (obstacle) return obstacle
    const sameVoters = voters.length === current.voters.length && voters.every((id) => current.voters.includes(id))
    const outgoing = sameVoters ? [] : current.voters
    const lastId = Math.max(current.lastId, ...members.map(({ id }) => id))
    this.append('', { members, voters, outgoing, revision: current.revision + 1, lastId })
    return 'accepted'
  }

  /** Brings the next heartbeat forward, and returns its round. A follower that echoes it was alive after this call. */
  callRoll(): number {
    this.heartbeatAt = this.node.now()
    return this.round + 1
  }

  /** Only a round that begins after the read arrived shows that this node still led at that time. */
  read(from: MemberId, id: string): void {
    this.reads.push({ from, id, round: this.round + 1 })
  }

  /** Without a target, picks the live voter with the longest log. */
  transferTo(target?: MemberId): boolean {
    const { log, settings } = this.node
    const now = this.node.now()
    const [best] = [...this.followers]
      .filter(([id]) => log.membership.voters.includes(id) && (target === undefined || id === target))
      .filter(([, progress]) => now - progress.heardAt < settings.electionTimeoutMs)
      .sort(([, a], [, b]) => b.match - a.match || b.heardAt - a.heardAt)
    if (best) this.transfer = { to: best[0], deadline: now + settings.electionTimeoutMs, invited: false }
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

  /** Acts on everything that has arrived since the last call, so that each follower gets one batch. */
  advance(): void {
    this.advanceCommit()
    const now = this.node.now()
    const heartbeat = now >= this.heartbeatAt || (this.reads.at(-1)?.round ?? 0) > this.round
    if (heartbeat) {
      this.round++
      this.heartbeatAt = now + this.node.settings.electionTimeoutMs / HEARTBEATS_PER_TIMEOUT
    }
    const spare = heartbeat ? [] : this.spareVoters()
    const covered = this.couldUphold(spare, now)
    for (const [to, progress] of this.followers) {
      const isSpare = spare.includes(to)
      if (isSpare && progress.defer(now)) continue
      for (const append of progress.takeAppends(this.round, heartbeat)) {
        if (covered && !isSpare && append.entries.length > 0) append.mayBlock = true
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
   * Those beyond the majority that is furthest ahead. If one of that majority falls behind, the deferred entries put a
   * spare one ahead of it, and they change places.
   */
  private spareVoters(): MemberId[] {
    const { membership, stable, commit } = this.node.log
    const { voters, outgoing } = membership
    // A leader whose own disk lags is no part of the majority that commits.
    if (outgoing.length > 0 || this.transfer || stable < commit) return []
    const matchOf = (voter: MemberId): number => this.followers.get(voter)?.match ?? Infinity
    if (voters !== this.ranking.of) this.ranking = { of: voters, order: [...voters] }
    // The sort is stable, so those that are level keep their places.
    return this.ranking.order.sort((a, b) => matchOf(b) - matchOf(a)).slice((voters.length >> 1) + 1)
  }

  /** Whether these would keep this leader in office, were all other followers to fall silent at a stalled disk. */
  private couldUphold(spare: MemberId[], now: number): boolean {
    const idle = spare.filter((voter) => this.followers.get(voter)?.isIdle(now))
    return idle.length > 0 && 2 * (1 + idle.length) > this.node.log.membership.voters.length
  }

  private obstacle(): 'transferring' | 'backlog' | undefined {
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
    if (index > log.commit && log.termAt(index) === this.term) log.commit = index
    if (log.membership.outgoing.length > 0 && log.membershipCommitted && this.termCommitted) {
      this.append('', { ...log.membership, outgoing: [], revision: log.membership.revision + 1 })
    }
  }

  private releaseReads(): void {
    // Until an entry of this term commits, the commit index may trail writes that an earlier leader confirmed.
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

  private advanceTransfer(repeat: boolean): void {
    const { transfer } = this
    if (!transfer) return
    if (this.node.now() >= transfer.deadline) {
      this.transfer = undefined
    } else if ((repeat || !transfer.invited) && this.followers.get(transfer.to)?.match === this.node.log.last.index) {
      transfer.invited = true
      this.node.send(transfer.to, { type: 'timeout-now', term: this.term })
    }
  }
}
