import { assert } from '../base/assert.js'
import type { RoleContext } from './context.js'
import { ElectionTimer } from './election-timer.js'
import { Following } from './following.js'
import { Leadership, type MembershipChange, type Proposal } from './leadership.js'
import { RaftLog } from './log.js'
import { hasQuorum, isVoter } from './membership.js'
import type * as types from './types.js'
import type { Ballot, ConfirmedRead, Envelope, HardState, MemberId, Message } from './types.js'

/** A node whose disk has not answered for this many election timeouts neither leads, stands nor follows. */
const STALLED_DISK_TIMEOUTS = 10
/** A follower that is busy catching up may be silent for this many election timeouts. */
const LIVE_FOLLOWER_TIMEOUTS = 10

export type Role = 'leader' | 'candidate' | 'follower' | 'learner'

export interface RaftOptions {
  id: MemberId
  stored: types.StoredLog
  /** An index known to be committed: the last checkpoint's. */
  commit: number
  settings: types.RaftSettings
  now: () => number
  random: () => number
}

/**
 * One member's consensus state. Feed it messages, link changes and disk completions, then call `advance`
 * and carry out what it returns. Call `advance` again by `deadline`.
 */
export class Raft {
  readonly id: MemberId
  readonly log: RaftLog
  term: number
  leader: MemberId | null = null
  leadership: Leadership | undefined
  private vote: MemberId | null
  private saved: HardState
  private writing: { hardState: HardState; since: number } | undefined
  private readonly stagingSince: number[] = []
  private following: Following | undefined
  private preVotes: Set<MemberId> | undefined
  /** Kept for the whole term, even through new pre-votes, since votes from slow disks come late. */
  private votes: Set<MemberId> | undefined
  private leaderHeardAt = -Infinity
  private timeAnchor = { stamp: 0, at: 0 }
  private outbox: Envelope[] = []
  /** Messages that promise something about `term` or `vote`, kept back until the disk holds both. */
  private awaitingSync: Envelope[] = []
  private confirmedReads: ConfirmedRead[] = []
  private readonly timer: ElectionTimer
  private readonly context: RoleContext

  constructor({ id, stored, commit, settings, now, random }: RaftOptions) {
    this.id = id
    this.log = new RaftLog(stored.base, stored.entries, commit)
    this.saved = stored.hardState
    this.term = stored.hardState.term
    this.vote = stored.hardState.vote
    this.timer = new ElectionTimer(settings.electionTimeoutMs, now, random)
    this.context = {
      id,
      log: this.log,
      settings,
      now,
      logTime: () => this.logTime(),
      send: (to, message) => this.outbox.push({ to, message }),
      confirmRead: (read, index) => this.confirmedReads.push({ id: read, index }),
    }
    this.anchorTime()
    if (hasQuorum(this.log.membership, (voter) => voter === id)) this.timer.hurry(0)
  }

  get role(): Role {
    if (this.leadership) return 'leader'
    if (this.preVotes ?? this.votes) return 'candidate'
    return isVoter(this.log.membership, this.id) ? 'follower' : 'learner'
  }

  get deadline(): number {
    // Standing again before the last ballot is on the disk would keep a slow disk from ever finishing one.
    return this.leadership?.deadline ?? (this.hardStateSaved ? this.timer.deadline : Infinity)
  }

  /** The last entry's stamp plus the time since it arrived here, so a change of leader never makes log time jump ahead. */
  logTime(): number {
    return Math.floor(this.timeAnchor.stamp + (this.context.now() - this.timeAnchor.at))
  }

  propose(data: string): Proposal {
    return this.leadership?.propose(data) ?? 'not-leader'
  }

  changeMembership(members: types.Member[], voters: MemberId[]): MembershipChange {
    return this.leadership?.changeMembership(members, voters) ?? 'not-leader'
  }

  transferLeadership(to?: MemberId): boolean {
    return this.leadership?.transferTo(to) ?? false
  }

  /** Asks for a read index. `id` must be unique across restarts. The request may be lost, and may be repeated. */
  read(id: string): void {
    if (this.leadership) this.leadership.read(this.id, id)
    else if (this.leader !== null) this.context.send(this.leader, { type: 'read', term: this.term, id })
  }

  /** The live followers whose next entry has been compacted away. */
  followersNeedingSnapshot(): MemberId[] {
    const recently = this.context.now() - this.context.settings.electionTimeoutMs
    const ids: MemberId[] = []
    for (const [id, progress] of this.leadership?.followers ?? []) {
      if (progress.needsSnapshot && progress.heardAt > recently) ids.push(id)
    }
    return ids
  }

  /**
   * Every follower is known to hold the log through here, except those that this leader has missed for `graceMs` and
   * that are not live. Infinity on a node that does not lead.
   */
  slowestMatch(graceMs: number): number {
    const { leadership } = this
    if (!leadership) return Infinity
    const recently = Math.min(this.liveSince, this.context.now() - graceMs)
    const awaited = [...leadership.followers.values()].filter(
      ({ heardAt }) => Math.max(heardAt, leadership.beganAt) > recently,
    )
    return Math.min(...awaited.map(({ match }) => match))
  }

  /** Every live follower that the log can serve has been sent it through here. Infinity on a node that does not lead. */
  slowestLiveSent(): number {
    const live = [...(this.leadership?.followers.values() ?? [])].filter(({ heardAt }) => heardAt > this.liveSince)
    return Math.min(...live.filter(({ needsSnapshot }) => !needsSnapshot).map(({ next }) => next - 1))
  }

  linkOpened(peer: MemberId): void {
    this.leadership?.followers.get(peer)?.probeNow()
  }

  /** Clears loyalty and nothing else: if the leader lives, the others refuse the pre-vote and no term changes. */
  linkClosed(peer: MemberId): void {
    if (peer !== this.leader) return
    this.leader = null
    const rivals = this.log.membership.voters.filter((voter) => voter !== peer)
    this.timer.hurry(rivals.filter((voter) => voter < this.id).length)
  }

  step(from: MemberId, message: Message): void {
    if (message.type === 'vote') return this.onVoteRequest(from, message)
    if (message.type === 'vote-reply') return this.onVoteReply(from, message)
    if (message.term > this.term) this.enterTerm(message.term)
    if (message.term < this.term) {
      // Telling a stale leader of the newer term is what lets a node that is ahead in term rejoin.
      if (message.type === 'append') this.context.send(from, { type: 'ack', term: this.term, index: 0, round: 0 })
      return
    }
    switch (message.type) {
      case 'append':
        // Its answers would uphold a leader that can commit nothing, while a healthy majority stays loyal to that leader.
        if (this.diskStalled) return
        if (this.follow(from).onAppend(message)) this.anchorTime()
        return
      case 'ack':
      case 'reject':
        return this.leadership?.onReply(from, message)
      case 'timeout-now':
        return this.stand('transfer')
      case 'read':
        return this.leadership?.read(from, message.id)
      case 'read-reply':
        return this.context.confirmRead(message.id, message.index)
    }
  }

  /** Offers a complete snapshot from the leader of `term`. True means that the caller must adopt its state. */
  restore(from: MemberId, term: number, snapshot: types.Prefix): boolean {
    if (term < this.term) return false
    if (term > this.term) this.enterTerm(term)
    this.follow(from)
    if (snapshot.index <= this.log.commit) return false
    if (this.log.termAt(snapshot.index) === snapshot.term) {
      // Entries after the snapshot may have been acknowledged, so a matching log stays.
      this.log.commit = snapshot.index
      return false
    }
    this.log.replaceWith(snapshot)
    this.anchorTime()
    return true
  }

  /**
   * Runs what is due and returns the effects. Every message returned is safe to send at once.
   * An `unattended` follower hears of commits only with the next entries or heartbeat.
   */
  advance(unattended = false): { messages: Envelope[]; reads: ConfirmedRead[] } {
    if (this.leadership && (this.diskStalled || !this.leadership.isUpheld())) this.standDown()
    if (!this.leadership && this.context.now() >= this.deadline) this.stand('pre')
    this.leadership?.advance()
    if (this.hardStateSaved) {
      this.following?.advance(unattended)
      this.outbox.push(...this.awaitingSync.splice(0))
    }
    return { messages: this.outbox.splice(0), reads: this.confirmedReads.splice(0) }
  }

  /** Whether the leader can do without this node's answers for as long as the sync of its latest entries may take. */
  get mayBlock(): boolean {
    return this.following?.mayBlock ?? false
  }

  get diskStalled(): boolean {
    const limit = STALLED_DISK_TIMEOUTS * this.context.settings.electionTimeoutMs
    const since = Math.min(this.writing?.since ?? Infinity, this.stagingSince[0] ?? Infinity)
    return this.context.now() - since > limit
  }

  get needsWrite(): boolean {
    return this.log.hasUnsaved || !this.hardStateSaved
  }

  /** One write is in flight at a time, which keeps terms, votes and entries in order on the disk. */
  beginWrite(): types.LogWrite {
    assert(!this.writing, 'one write is in flight')
    const hardState = { term: this.term, vote: this.vote }
    this.writing = { hardState, since: this.context.now() }
    return { hardState, ...this.log.takeUnsaved() }
  }

  finishWrite(): void {
    assert(this.writing, 'a write was begun')
    if (!this.hardStateSaved && this.leader === null) this.timer.awaitBallot(false)
    this.saved = this.writing.hardState
    this.writing = undefined
    this.log.markSaved()
    this.tally()
  }

  /** A follower that awaits a snapshot makes no write, so its staging must show whether its disk has stopped. */
  beginStaging(): void {
    this.stagingSince.push(this.context.now())
  }

  finishStaging(): void {
    this.stagingSince.shift()
  }

  private get liveSince(): number {
    return this.context.now() - LIVE_FOLLOWER_TIMEOUTS * this.context.settings.electionTimeoutMs
  }

  private get hardStateSaved(): boolean {
    return this.saved.term === this.term && this.saved.vote === this.vote
  }

  private get loyal(): boolean {
    if (this.leadership) return true
    return this.leader !== null && this.context.now() - this.leaderHeardAt < this.context.settings.electionTimeoutMs
  }

  /** A voter that an uncommitted change drops may hold the only copy of that change, so it may still stand. */
  private get mayStand(): boolean {
    const { log, id } = this
    return !this.diskStalled && (isVoter(log.membership, id) || isVoter(log.committedMembership, id))
  }

  private anchorTime(): void {
    this.timeAnchor = { stamp: this.log.last.stamp, at: this.context.now() }
  }

  private enterTerm(term: number): void {
    this.standDown()
    this.term = term
    this.vote = null
    this.following = undefined
    this.awaitingSync = []
  }

  private standDown(): void {
    if (this.leadership) this.timer.reset()
    this.leadership = this.preVotes = this.votes = undefined
    this.leader = null
  }

  private follow(leader: MemberId): Following {
    assert(!this.leadership, 'a term has one leader')
    this.preVotes = this.votes = undefined
    this.leader = leader
    this.leaderHeardAt = this.context.now()
    this.timer.reset()
    return (this.following ??= new Following(this.context, this.term, leader))
  }

  private stand(ballot: Ballot): void {
    const pre = ballot === 'pre'
    this.leader = null
    this.timer.awaitBallot(pre)
    if (!this.mayStand) return
    if (pre) {
      this.preVotes = new Set([this.id])
    } else {
      this.enterTerm(this.term + 1)
      this.vote = this.id
      this.votes = new Set([this.id])
    }
    const { membership, last } = this.log
    const term = pre ? this.term + 1 : this.term
    const message: Message = { type: 'vote', term, ballot, lastIndex: last.index, lastTerm: last.term }
    for (const { id: to } of membership.members) {
      if (to !== this.id && isVoter(membership, to)) (pre ? this.outbox : this.awaitingSync).push({ to, message })
    }
    this.tally()
  }

  private tally(): void {
    const won = (granted?: Set<MemberId>): boolean =>
      granted !== undefined && hasQuorum(this.log.membership, (voter) => granted.has(voter))
    if (won(this.preVotes)) return this.stand('real')
    // A node's vote for itself counts only once it is synced.
    if (!won(this.votes) || !this.hardStateSaved) return
    this.preVotes = this.votes = undefined
    this.leader = this.id
    this.leadership = new Leadership(this.context, this.term)
  }

  /** Learners vote too: one that has not yet heard of its promotion may be needed for a majority. */
  private onVoteRequest(from: MemberId, request: types.VoteRequest): void {
    const pre = request.ballot === 'pre'
    const heeded = request.ballot === 'transfer' || !this.loyal
    if (heeded && !pre && request.term > this.term) this.enterTerm(request.term)
    const { last } = this.log
    const lead = request.lastTerm - last.term || request.lastIndex - last.index
    // A ballot that is still on its way to the disk gets its chance before another begins.
    const free = pre
      ? request.term > this.term && this.hardStateSaved
      : request.term === this.term && (this.vote ?? from) === from
    if (!heeded || !free || lead < 0) {
      return this.context.send(from, { type: 'vote-reply', term: this.term, pre, granted: false })
    }
    const message: Message = { type: 'vote-reply', term: request.term, pre, granted: true }
    if (pre) {
      // Of two nodes that pre-vote at once, the worse placed withdraws, or both would win and split the real vote.
      if (lead > 0 || from < this.id) this.preVotes = undefined
      this.timer.giveWay()
      return this.context.send(from, message)
    }
    this.vote = from
    this.preVotes = undefined
    this.timer.awaitBallot(false)
    this.awaitingSync.push({ to: from, message })
  }

  private onVoteReply(from: MemberId, { term, pre, granted }: types.VoteReply): void {
    if (!granted) {
      if (term > this.term) this.enterTerm(term)
    } else if (term === (pre ? this.term + 1 : this.term)) {
      const granters = pre ? this.preVotes : this.votes
      granters?.add(from)
      this.tally()
    }
  }
}
