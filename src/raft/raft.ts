// The Raft consensus algorithm. In this folder, "the paper" is the extended version of "In Search of an Understandable
// Consensus Algorithm" (Ongaro and Ousterhout, 2014), and "the thesis" is Ongaro's "Consensus: Bridging Theory and
// Practice" (2014).

import { assert } from '../base/assert.js'
import type { RoleContext } from './context.js'
import { ElectionTimer } from './election-timer.js'
import { FollowerState } from './follower.js'
import { LeaderState, type MembershipChangeResult, type ProposalResult } from './leader.js'
import { RaftLog } from './log.js'
import { hasQuorum, isVoter } from './quorum.js'
import type * as types from './types.js'
import type { CampaignType, ConfirmedRead, Envelope, HardState, MemberId, Message } from './types.js'

/** A node whose disk has not answered for this many election timeouts stops leading, campaigning and following. */
const STALLED_DISK_TIMEOUTS = 10
/** A follower counts as live until it has been silent for this many election timeouts. It may be busy catching up. */
const LIVE_FOLLOWER_TIMEOUTS = 10

export type RaftRole = 'leader' | 'candidate' | 'follower' | 'learner'

export interface RaftOptions {
  id: MemberId
  stored: types.StoredLog
  /** An index that is known to be committed. The replica passes that of its last checkpoint. */
  commit: number
  settings: types.RaftSettings
  now: () => number
  random: () => number
}

/**
 * One member's consensus state. The class does no I/O and sets no timers. Its caller passes in messages, link changes
 * and disk completions, then calls `advance` and carries out what that returns. The caller must call `advance` again by
 * `deadline`.
 */
export class Raft {
  /** The latest term in which this node has led since it started. */
  lastLedTerm: number | undefined
  readonly id: MemberId
  readonly log: RaftLog
  term: number
  leader: MemberId | null = null
  leaderState: LeaderState | undefined
  private vote: MemberId | null
  /** The term and vote that the disk is known to hold. */
  private saved: HardState
  private writing: { hardState: HardState; since: number } | undefined
  /** When each unfinished write of a snapshot chunk began, oldest first. */
  private readonly stagingSince: number[] = []
  private followerState: FollowerState | undefined
  /** The members that have granted this node's current pre-vote (thesis §9.6). */
  private preVotes: Set<MemberId> | undefined
  /**
   * The members that have voted for this node in this term. The set survives later pre-votes, because votes from
   * members with slow disks arrive late.
   */
  private votes: Set<MemberId> | undefined
  private leaderHeardAt = -Infinity
  /** The timestamp of the last entry, and the local time at which that entry arrived or was loaded. */
  private timeAnchor = { stamp: 0, at: 0 }
  private outbox: Envelope[] = []
  /**
   * Vote requests and granted votes, which are held back until the disk has `term` and `vote` (thesis §3.8). Sending
   * them earlier could elect two leaders:
   * 1. This node grants its vote to A, and crashes before the vote is synced.
   * 2. It restarts with no vote, and grants one to B in the same term.
   */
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
    // The only voter of a cluster has no leader to wait for.
    if (hasQuorum(this.log.membership, (voter) => voter === id)) this.timer.expireEarly(0)
  }

  get role(): RaftRole {
    if (this.leaderState) return 'leader'
    if (this.preVotes ?? this.votes) return 'candidate'
    return isVoter(this.log.membership, this.id) ? 'follower' : 'learner'
  }

  get deadline(): number {
    // The election timer waits while the term and vote are being synced. Otherwise a node with a slow disk would begin
    // each election before it could finish the previous one.
    return this.leaderState?.deadline ?? (this.hardStateSaved ? this.timer.deadline : Infinity)
  }

  /**
   * Returns the log time: the last entry's timestamp plus the local time that has passed since that entry arrived.
   * Clocks of different hosts are never compared, so a change of leader cannot make log time jump ahead.
   */
  logTime(): number {
    return Math.floor(this.timeAnchor.stamp + (this.context.now() - this.timeAnchor.at))
  }

  propose(data: string): ProposalResult {
    return this.leaderState?.propose(data) ?? 'not-leader'
  }

  changeMembership(members: types.Member[], voters: MemberId[], data = ''): MembershipChangeResult {
    return this.leaderState?.changeMembership(members, voters, data) ?? 'not-leader'
  }

  transferLeadership(to?: MemberId): boolean {
    return this.leaderState?.transferTo(to) ?? false
  }

  /**
   * Asks the leader for a read index (thesis §6.4), which a later `advance` returns. `id` must be unique across
   * restarts. The request may be lost, and the caller may repeat it.
   */
  read(id: string): void {
    if (this.leaderState) this.leaderState.read(this.id, id)
    else if (this.leader !== null) this.context.send(this.leader, { type: 'read', term: this.term, id })
  }

  /** Returns the live followers that need an entry which compaction has discarded. */
  followersNeedingSnapshot(): MemberId[] {
    const recently = this.context.now() - this.context.settings.electionTimeoutMs
    const ids: MemberId[] = []
    for (const [id, progress] of this.leaderState?.followers ?? []) {
      if (progress.needsSnapshot && progress.heardAt > recently) ids.push(id)
    }
    return ids
  }

  /**
   * Returns the highest index that every follower is known to hold. A follower is left out if it is not live and this
   * leader has not heard from it for `graceMs`. Returns Infinity on a node that does not lead.
   */
  slowestMatch(graceMs: number): number {
    const { leaderState } = this
    if (!leaderState) return Infinity
    const recently = Math.min(this.liveSince, this.context.now() - graceMs)
    const awaited = [...leaderState.followers.values()].filter(
      ({ heardAt }) => Math.max(heardAt, leaderState.electedAt) > recently,
    )
    return Math.min(...awaited.map(({ match }) => match))
  }

  /**
   * Returns the highest index that has been sent to every live follower, apart from those that need a snapshot. Returns
   * Infinity on a node that does not lead.
   */
  slowestLiveSent(): number {
    const live = [...(this.leaderState?.followers.values() ?? [])].filter(({ heardAt }) => heardAt > this.liveSince)
    return Math.min(...live.filter(({ needsSnapshot }) => !needsSnapshot).map(({ next }) => next - 1))
  }

  linkOpened(peer: MemberId): void {
    this.leaderState?.followers.get(peer)?.probeNow()
  }

  /**
   * Begins a fast election if the closed link was the one to the leader. If the leader is in fact alive, the members
   * that still hear from it refuse the pre-vote, and no term changes.
   */
  linkClosed(peer: MemberId): void {
    if (peer !== this.leader) return
    this.leader = null
    const otherVoters = this.log.membership.voters.filter((voter) => voter !== peer)
    this.timer.expireEarly(otherVoters.filter((voter) => voter < this.id).length)
  }

  /** Handles one message from another member. */
  step(from: MemberId, message: Message): void {
    if (message.type === 'vote') return this.onVoteRequest(from, message)
    if (message.type === 'vote-reply') return this.onVoteReply(from, message)
    if (message.term > this.term) this.enterTerm(message.term)
    if (message.term < this.term) {
      // The reply tells a stale leader of the newer term, so that it steps down (Raft paper §5.1). Without that, a node
      // whose term is ahead of the leader's could never rejoin.
      if (message.type === 'append') this.context.send(from, { type: 'ack', term: this.term, index: 0, round: 0 })
      return
    }
    switch (message.type) {
      case 'append':
        // A node with a stalled disk ignores appends, because its replies could block the cluster:
        // 1. The leader passes `checkQuorum` only because this node replies.
        // 2. The leader commits nothing, since this node syncs nothing.
        // 3. The healthy members that still hear from the leader refuse to elect another.
        if (this.diskStalled) return
        if (this.follow(from).onAppend(message)) this.anchorTime()
        return
      case 'ack':
      case 'reject':
        return this.leaderState?.onReply(from, message)
      case 'timeout-now':
        return this.campaign('transfer')
      case 'read':
        return this.leaderState?.read(from, message.id)
      case 'read-reply':
        return this.context.confirmRead(message.id, message.index)
    }
  }

  /**
   * Offers a complete snapshot from the leader of `term` (Raft paper §7). Returns true if the snapshot has replaced the
   * log, in which case the caller must adopt the snapshot's state.
   */
  restore(from: MemberId, term: number, snapshot: types.SnapshotMeta): boolean {
    if (term < this.term) return false
    if (term > this.term) this.enterTerm(term)
    this.follow(from)
    if (snapshot.index <= this.log.commit) return false
    if (this.log.termAt(snapshot.index) === snapshot.term) {
      // The log already has the snapshot's last entry. It is kept, because this node may have acknowledged later ones.
      this.log.commit = snapshot.index
      return false
    }
    this.log.replaceWith(snapshot)
    this.anchorTime()
    return true
  }

  /**
   * Runs what is due, and returns the messages to send and the reads that are confirmed. Every message is safe to send
   * at once. Pass `unattended` when the node has no clients: as a follower it then learns of commits only with the next
   * entries or heartbeat, which saves messages.
   */
  advance(unattended = false): { messages: Envelope[]; reads: ConfirmedRead[] } {
    if (this.leaderState && (this.diskStalled || !this.leaderState.checkQuorum())) this.becomeFollower()
    if (!this.leaderState && this.context.now() >= this.deadline) this.campaign('pre')
    this.leaderState?.advance()
    if (this.hardStateSaved) {
      this.followerState?.advance(unattended)
      this.outbox.push(...this.awaitingSync.splice(0))
    }
    return { messages: this.outbox.splice(0), reads: this.confirmedReads.splice(0) }
  }

  /**
   * Whether this follower may sync its latest entries on the main thread, because the leader has a majority that will
   * go on answering meanwhile.
   */
  get mayBlock(): boolean {
    return this.followerState?.mayBlock ?? false
  }

  get diskStalled(): boolean {
    const limit = STALLED_DISK_TIMEOUTS * this.context.settings.electionTimeoutMs
    const since = Math.min(this.writing?.since ?? Infinity, this.stagingSince[0] ?? Infinity)
    return this.context.now() - since > limit
  }

  get needsWrite(): boolean {
    return this.log.hasUnsaved || !this.hardStateSaved
  }

  /**
   * Returns what must be written next. Call `finishWrite` once it is synced. Only one write may be in flight, which
   * keeps terms, votes and entries in order on the disk.
   */
  beginWrite(): types.LogWrite {
    assert(!this.writing, 'one write is in flight')
    const hardState = { term: this.term, vote: this.vote }
    this.writing = { hardState, since: this.context.now() }
    return { hardState, ...this.log.takeUnsaved() }
  }

  finishWrite(): void {
    assert(this.writing, 'a write was begun')
    if (!this.hardStateSaved && this.leader === null) this.timer.resetForVote(false)
    this.saved = this.writing.hardState
    this.writing = undefined
    this.log.markSaved()
    this.countVotes()
  }

  /**
   * Notes that the write of a snapshot chunk has begun. A follower that is receiving a snapshot makes no log writes, so
   * only these writes can show that its disk has stalled.
   */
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

  /**
   * Whether this node leads, or has heard from a leader within the minimum election timeout. Such a node refuses votes,
   * so that a member that was cut off or removed cannot depose a working leader (thesis §4.2.3).
   */
  private get inLeaderLease(): boolean {
    if (this.leaderState) return true
    return this.leader !== null && this.context.now() - this.leaderHeardAt < this.context.settings.electionTimeoutMs
  }

  /**
   * Whether this node may campaign. A voter that an uncommitted change drops still may, because it can be the only
   * member whose log is recent enough to win (thesis §4.2.2):
   * 1. The leader sends this node the entry that drops it, and crashes before it has synced that entry itself.
   * 2. The old leader restarts in the joint membership and needs this node's vote, but its log is now the shorter.
   *
   * The test uses the previous membership and not the committed one, because a restart sets the commit index back to
   * the last checkpoint, which may be from before this node became a voter.
   */
  private get promotable(): boolean {
    const { log, id } = this
    return !this.diskStalled && (isVoter(log.membership, id) || isVoter(log.previousMembership, id))
  }

  private anchorTime(): void {
    this.timeAnchor = { stamp: this.log.last.stamp, at: this.context.now() }
  }

  private enterTerm(term: number): void {
    this.becomeFollower()
    this.term = term
    this.vote = null
    this.followerState = undefined
    this.awaitingSync = []
  }

  private becomeFollower(): void {
    if (this.leaderState) this.timer.reset()
    this.leaderState = this.preVotes = this.votes = undefined
    this.leader = null
  }

  private follow(leader: MemberId): FollowerState {
    assert(!this.leaderState, 'a term has one leader')
    this.preVotes = this.votes = undefined
    this.leader = leader
    this.leaderHeardAt = this.context.now()
    this.timer.reset()
    return (this.followerState ??= new FollowerState(this.context, this.term, leader))
  }

  /** Starts a pre-vote (thesis §9.6), which changes no term, or a real election (Raft paper §5.2). */
  private campaign(ballot: CampaignType): void {
    const pre = ballot === 'pre'
    this.leader = null
    this.timer.resetForVote(pre)
    if (!this.promotable) return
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
    this.countVotes()
  }

  private countVotes(): void {
    const won = (granted?: Set<MemberId>): boolean =>
      granted !== undefined && hasQuorum(this.log.membership, (voter) => granted.has(voter))
    if (won(this.preVotes)) return this.campaign('real')
    // A candidate's vote for itself counts only once that vote is synced.
    if (!won(this.votes) || !this.hardStateSaved) return
    this.preVotes = this.votes = undefined
    this.leader = this.id
    this.leaderState = new LeaderState(this.context, this.term)
    this.lastLedTerm = this.term
  }

  /**
   * Answers a request for a vote or a pre-vote (Raft paper §5.2). Learners answer too, because a learner that has not
   * yet heard of its promotion may be needed for a majority (thesis §4.1).
   */
  private onVoteRequest(from: MemberId, request: types.VoteRequest): void {
    const pre = request.ballot === 'pre'
    const notInLease = request.ballot === 'transfer' || !this.inLeaderLease
    if (notInLease && !pre && request.term > this.term) this.enterTerm(request.term)
    const { last } = this.log
    // The result is negative if the candidate's log is less up to date than this node's (Raft paper §5.4.1).
    const logCompare = request.lastTerm - last.term || request.lastIndex - last.index
    // A pre-vote is refused while this node's term or vote is being synced, so that the election under way can finish.
    const canVote = pre
      ? request.term > this.term && this.hardStateSaved
      : request.term === this.term && (this.vote ?? from) === from
    if (!notInLease || !canVote || logCompare < 0) {
      return this.context.send(from, { type: 'vote-reply', term: this.term, pre, granted: false })
    }
    const message: Message = { type: 'vote-reply', term: request.term, pre, granted: true }
    if (pre) {
      // If two nodes pre-vote at once, both could succeed and then split the real vote. So the node with the older log
      // withdraws, or else the one with the higher id.
      if (logCompare > 0 || from < this.id) this.preVotes = undefined
      this.timer.backOff()
      return this.context.send(from, message)
    }
    this.vote = from
    this.preVotes = undefined
    this.timer.resetForVote(false)
    this.awaitingSync.push({ to: from, message })
  }

  private onVoteReply(from: MemberId, { term, pre, granted }: types.VoteReply): void {
    if (!granted) {
      if (term > this.term) this.enterTerm(term)
    } else if (term === (pre ? this.term + 1 : this.term)) {
      const granters = pre ? this.preVotes : this.votes
      granters?.add(from)
      this.countVotes()
    }
  }
}
