import { type MemberChange, type Scope, permitsChange } from '../../api/admin.js'
import { type Failure, PetrelError, revoked, toFailure } from '../../api/errors.js'
import type { Clock } from '../../base/clock.js'
import type { LeaderState } from '../../raft/leader.js'
import { hasQuorum } from '../../raft/quorum.js'
import type { Raft } from '../../raft/raft.js'
import type { Member, MemberId } from '../../raft/types.js'
import type { Logger, Network, MembershipRequest, MembershipRefusal } from '../interfaces.js'
import { isFulfilled, memberWith, type MemberConfig, markRemoving, addLearner } from './changes.js'
import { isOfTerm, MEMBERSHIP_REQUEST_TIMEOUT_MS } from './requests.js'

/**
 * In election timeouts: how long the leader waits for a majority to answer a liveness check, and how long a member must
 * stay silent before it may be replaced.
 */
const LIVENESS_CHECK = { max: 5, forTheReplaced: 1 }
const MAX_PENDING_CHANGES = 256
const MAX_REFUSALS = 1024

export interface MembershipControllerHost {
  clock: Clock
  electionTimeoutMs: number
  logger: Logger
  introduce: Network['signMembershipProof']
  refuse(to: MemberId, refusal: MembershipRefusal): void
  /** Returns the index of the last entry that this node has applied. */
  applied(): number
  /** Returns the token's scope as of the last applied entry, or undefined if the token has been revoked. */
  scopeOf(token: string): Scope | undefined
  /** Returns the commands that go into the same entry as a requested change, so that history records the request. */
  entryDataFor(change: MemberChange, token: string | undefined): string
}

interface PendingChange {
  from: MemberId
  change: MemberChange
  token: string | undefined
  openedAt: number
  livenessCheck?: { round: number; at: number }
  transferTried?: true
}

/**
 * Runs on the leader, and carries out membership requests one at a time. The controller also promotes learners that
 * have caught up, and removes members that are marked as leaving.
 */
export class MembershipController {
  /** True while a change waits for the leader to apply its whole log. No command may be proposed meanwhile. */
  pausesProposals = false
  private leaderState: LeaderState | undefined
  private readonly pending = new Map<string, PendingChange>()
  /** Refusals are remembered for the term, so that a delayed copy of a refused request is not carried out after all. */
  private readonly refusals = new Map<string, Failure>()
  /**
   * For each learner, the commit index at some recent moment. A learner that reaches that index within an election
   * timeout has caught up (Ongaro's thesis, §4.2.1).
   */
  private readonly catchUpTargets = new Map<MemberId, { index: number; at: number }>()

  constructor(
    private readonly raft: Raft,
    private readonly host: MembershipControllerHost,
  ) {}

  receive(from: MemberId, request: MembershipRequest): void {
    this.resetOnNewTerm()
    if (!this.leaderState || !isOfTerm(request, this.raft.term)) return
    const { id, change, token } = request
    const error = this.refusals.get(id)
    if (error) return this.host.refuse(from, { type: 'petition-refusal', id, error })
    if (this.pending.has(id) || this.pending.size >= MAX_PENDING_CHANGES) return
    this.pending.set(id, { from, change, token, openedAt: this.host.clock.now() })
  }

  advance(): void {
    this.pausesProposals = false
    const { members, voters } = this.raft.log.membership
    if (this.pending.size === 0 && members.length === voters.length) return
    this.resetOnNewTerm()
    const { leaderState } = this
    for (const [id, { openedAt }] of this.pending) {
      if (this.host.clock.now() - openedAt > MEMBERSHIP_REQUEST_TIMEOUT_MS) this.pending.delete(id)
    }
    if (!leaderState?.isSteady || this.removeLeavingMember() || this.promote(leaderState)) return
    const [id, next] = [...this.pending][0] ?? []
    if (id === undefined || !next) return
    try {
      if (isFulfilled(next.change, this.raft.log.membership, this.raft.id)) this.pending.delete(id)
      else this.step(leaderState, next)
    } catch (error) {
      this.refuse(id, next, toFailure(error))
    }
  }

  private refuse(id: string, { from }: PendingChange, error: Failure): void {
    this.pending.delete(id)
    const [oldest = id] = this.refusals.set(id, error).keys()
    if (this.refusals.size > MAX_REFUSALS) this.refusals.delete(oldest)
    this.host.refuse(from, { type: 'petition-refusal', id, error })
  }

  private resetOnNewTerm(): void {
    if (this.leaderState === this.raft.leaderState) return
    this.leaderState = this.raft.leaderState
    this.pending.clear()
    this.refusals.clear()
    this.catchUpTargets.clear()
  }

  private removeLeavingMember(): boolean {
    const { members, voters } = this.raft.log.membership
    const leaver = members.find(({ leaving }) => leaving)
    if (leaver) this.change({ members: members.filter((member) => member !== leaver), voters }, leaver, 'removing')
    return leaver !== undefined
  }

  private promote({ followers }: LeaderState): boolean {
    const { membership, commit } = this.raft.log
    const { members, voters } = membership
    const now = this.host.clock.now()
    for (const learner of members.filter(({ id }) => !voters.includes(id))) {
      const target = this.catchUpTargets.get(learner.id)
      const progress = followers.get(learner.id)
      if (!target || now - target.at > this.host.electionTimeoutMs)
        this.catchUpTargets.set(learner.id, { index: commit, at: now })
      else if (progress && progress.match >= target.index && progress.heardAt > target.at) {
        this.catchUpTargets.delete(learner.id)
        this.change({ members, voters: [...voters, learner.id] }, learner, 'promoting')
        return true
      }
    }
    return false
  }

  /** Takes the next step of a change, if one is due. Throws if the change must be refused. */
  private step(leaderState: LeaderState, request: PendingChange): void {
    const { change } = request
    const { membership } = this.raft.log
    if (change.type === 'transfer') {
      if (this.authorise(request)) this.transferLeadership(request, change.to)
      return
    }
    if (change.type === 'remove') {
      const next = markRemoving(membership, change.member)
      const leaver = memberWith(membership, change.member)
      if (!this.wouldKeepQuorum(leaderState, request, next)) return
      if (!this.authorise(request)) return
      return leaver.id === this.raft.id
        ? this.transferLeadership(request)
        : this.change(next, leaver, 'retiring', request)
    }
    const { member, replaces } = change
    const next = addLearner(membership, change, this.host.introduce(member))
    if (replaces !== undefined && !this.wouldKeepQuorum(leaderState, request, next, replaces)) return
    if (this.authorise(request)) this.change(next, member, replaces === undefined ? 'adding' : 'replacing', request)
  }

  /**
   * Checks the caller's token, and throws if it does not permit the change. Call it directly before making the change.
   * While the log has unapplied entries, it pauses proposals and returns false, to prevent this race:
   * 1. An entry that revokes the token is appended, but not yet applied.
   * 2. The token passes the check against the applied state.
   * 3. The change is appended after the revocation, and takes effect.
   */
  private authorise({ token, change }: PendingChange): boolean {
    if (token === undefined) return true
    this.pausesProposals = this.host.applied() < this.raft.log.last.index
    if (this.pausesProposals) return false
    const scope = this.host.scopeOf(token)
    if (!scope) throw revoked()
    if (!permitsChange(scope, change)) throw new PetrelError('FORBIDDEN', "the token is not an admin's")
    return true
  }

  /**
   * Returns true once a majority of the remaining voters has answered a new heartbeat, and false while that is
   * undecided. Older replies do not count, since their senders may have died. Throws if no majority answers in time, or
   * if the member to be replaced answers.
   */
  private wouldKeepQuorum(
    leaderState: LeaderState,
    request: PendingChange,
    next: MemberConfig,
    replaced?: MemberId,
  ): boolean {
    const { clock, electionTimeoutMs } = this.host
    const { round, at } = (request.livenessCheck ??= { round: leaderState.forceHeartbeat(), at: clock.now() })
    const answered = (id: MemberId): boolean =>
      id === this.raft.id || (leaderState.followers.get(id)?.round ?? 0) >= round
    const waited = (clock.now() - at) / electionTimeoutMs
    if (replaced !== undefined && answered(replaced)) {
      throw new PetrelError('FORBIDDEN', `${memberWith(next, replaced).name} is running, so it cannot be replaced`)
    }
    if (hasQuorum({ voters: next.voters, outgoing: [] }, answered)) {
      return replaced === undefined || waited >= LIVENESS_CHECK.forTheReplaced
    }
    if (waited < LIVENESS_CHECK.max) return false
    const silent = next.voters.filter((id) => !answered(id)).map((id) => memberWith(next, id).name)
    throw new PetrelError('FORBIDDEN', `the rest would have no majority, with no answer from ${silent.join(', ')}`)
  }

  /**
   * Begins a leadership transfer. Proposals pause during a transfer, so each request gets only one attempt. If the
   * transfer succeeds, the term ends and its pending changes are dropped.
   */
  private transferLeadership(request: PendingChange, to?: MemberId): void {
    const whom = to === undefined ? 'no other voter' : memberWith(this.raft.log.membership, to).name
    if (request.transferTried)
      throw new PetrelError('UNAVAILABLE', 'the hand-over did not finish in time, so try again')
    request.transferTried = true
    if (this.raft.transferLeadership(to)) return
    throw new PetrelError(
      'FORBIDDEN',
      `${whom} ${to === undefined ? 'answers' : 'is not a voter that answers; it may be down, or still joining'}`,
    )
  }

  private change({ members, voters }: MemberConfig, { id, name }: Member, step: string, asked?: PendingChange): void {
    const data = asked ? this.host.entryDataFor(asked.change, asked.token) : ''
    if (this.raft.changeMembership(members, voters, data) !== 'accepted') return
    for (const request of this.pending.values()) request.livenessCheck = undefined
    this.host.logger.info({ member: name, memberId: id }, `${step} a member`)
  }
}
