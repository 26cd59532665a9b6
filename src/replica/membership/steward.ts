import type { Clock } from '../../base/clock.js'
import type { Leadership } from '../../raft/leadership.js'
import { hasQuorum } from '../../raft/membership.js'
import type { Raft } from '../../raft/raft.js'
import type { Member, MemberId } from '../../raft/types.js'
import type { MemberChange, Scope } from '../../wire/admin.js'
import { type Failure, PetrelError, toFailure } from '../../wire/errors.js'
import { revoked } from '../doorkeeper.js'
import type { Logger, Network, Petition, PetitionRefusal } from '../ports.js'
import { isFulfilled, memberWith, permitsChange, type Roster, withLeaver, withNewcomer } from './changes.js'
import { isOfTerm, PETITION_LIFE_MS } from './petitions.js'

/**
 * In election timeouts: how long the leader waits for a majority to answer a liveness check, and how long a member must
 * stay silent before it may be replaced.
 */
const ROLL_CALL = { longest: 5, forTheReplaced: 1 }
const MOST_CASES = 256
const MOST_REFUSALS = 1024

export interface StewardHost {
  clock: Clock
  electionTimeoutMs: number
  logger: Logger
  introduce: Network['introduce']
  refuse(to: MemberId, refusal: PetitionRefusal): void
  /** Returns the index of the last entry that this node has applied. */
  applied(): number
  /** Returns the token's scope as of the last applied entry, or undefined if the token has been revoked. */
  scopeOf(token: string): Scope | undefined
}

interface Case {
  from: MemberId
  change: MemberChange
  token: string | undefined
  openedAt: number
  rollCall?: { round: number; at: number }
  handOverTried?: true
}

/**
 * Runs on the leader, and carries out membership requests one at a time. The controller also promotes learners that
 * have caught up, and removes members that are marked as leaving.
 */
export class Steward {
  /** True while a change waits for the leader to apply its whole log. No command may be proposed meanwhile. */
  pausesProposals = false
  private leadership: Leadership | undefined
  private readonly cases = new Map<string, Case>()
  /** Refusals are remembered for the term, so that a delayed copy of a refused request is not carried out after all. */
  private readonly refusals = new Map<string, Failure>()
  /**
   * For each learner, the commit index at some recent moment. A learner that reaches that index within an election
   * timeout has caught up (Ongaro's thesis, §4.2.1).
   */
  private readonly goals = new Map<MemberId, { index: number; at: number }>()

  constructor(
    private readonly raft: Raft,
    private readonly host: StewardHost,
  ) {}

  receive(from: MemberId, petition: Petition): void {
    this.followTerm()
    if (!this.leadership || !isOfTerm(petition, this.raft.term)) return
    const { id, change, token } = petition
    const error = this.refusals.get(id)
    if (error) return this.host.refuse(from, { type: 'petition-refusal', id, error })
    if (this.cases.has(id) || this.cases.size >= MOST_CASES) return
    this.cases.set(id, { from, change, token, openedAt: this.host.clock.now() })
  }

  advance(): void {
    this.pausesProposals = false
    const { members, voters } = this.raft.log.membership
    if (this.cases.size === 0 && members.length === voters.length) return
    this.followTerm()
    const { leadership } = this
    for (const [id, { openedAt }] of this.cases) {
      if (this.host.clock.now() - openedAt > PETITION_LIFE_MS) this.cases.delete(id)
    }
    if (!leadership?.isSteady || this.dropLeavers() || this.promote(leadership)) return
    const [id, next] = [...this.cases][0] ?? []
    if (id === undefined || !next) return
    try {
      if (isFulfilled(next.change, this.raft.log.membership, this.raft.id)) this.cases.delete(id)
      else this.pursue(leadership, next)
    } catch (error) {
      this.refuse(id, next, toFailure(error))
    }
  }

  private refuse(id: string, { from }: Case, error: Failure): void {
    this.cases.delete(id)
    const [oldest = id] = this.refusals.set(id, error).keys()
    if (this.refusals.size > MOST_REFUSALS) this.refusals.delete(oldest)
    this.host.refuse(from, { type: 'petition-refusal', id, error })
  }

  private followTerm(): void {
    if (this.leadership === this.raft.leadership) return
    this.leadership = this.raft.leadership
    this.cases.clear()
    this.refusals.clear()
    this.goals.clear()
  }

  private dropLeavers(): boolean {
    const { members, voters } = this.raft.log.membership
    const leaver = members.find(({ leaving }) => leaving)
    if (leaver) this.change({ members: members.filter((member) => member !== leaver), voters }, leaver, 'removing')
    return leaver !== undefined
  }

  private promote({ followers }: Leadership): boolean {
    const { membership, commit } = this.raft.log
    const { members, voters } = membership
    const now = this.host.clock.now()
    for (const learner of members.filter(({ id }) => !voters.includes(id))) {
      const goal = this.goals.get(learner.id)
      const progress = followers.get(learner.id)
      if (!goal || now - goal.at > this.host.electionTimeoutMs) this.goals.set(learner.id, { index: commit, at: now })
      else if (progress && progress.match >= goal.index && progress.heardAt > goal.at) {
        this.goals.delete(learner.id)
        this.change({ members, voters: [...voters, learner.id] }, learner, 'promoting')
        return true
      }
    }
    return false
  }

  /** Takes the next step of a change, if one is due. Throws if the change must be refused. */
  private pursue(leadership: Leadership, petition: Case): void {
    const { change } = petition
    const { membership } = this.raft.log
    if (change.type === 'transfer') {
      if (this.authorise(petition)) this.handOver(petition, change.to)
      return
    }
    if (change.type === 'remove') {
      const next = withLeaver(membership, change.member)
      const leaver = memberWith(membership, change.member)
      if (!this.wouldKeepQuorum(leadership, petition, next)) return
      if (!this.authorise(petition)) return
      return leaver.id === this.raft.id ? this.handOver(petition) : this.change(next, leaver, 'retiring')
    }
    const { member, replaces } = change
    const next = withNewcomer(membership, change, this.host.introduce(member))
    if (replaces !== undefined && !this.wouldKeepQuorum(leadership, petition, next, replaces)) return
    if (this.authorise(petition)) this.change(next, member, replaces === undefined ? 'adding' : 'replacing')
  }

  /**
   * Checks the caller's token, and throws if it does not permit the change. Call it directly before making the change.
   * While the log has unapplied entries, it pauses proposals and returns false, to prevent this race:
   * 1. An entry that revokes the token is appended, but not yet applied.
   * 2. The token passes the check against the applied state.
   * 3. The change is appended after the revocation, and takes effect.
   */
  private authorise({ token, change }: Case): boolean {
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
  private wouldKeepQuorum(leadership: Leadership, petition: Case, next: Roster, replaced?: MemberId): boolean {
    const { clock, electionTimeoutMs } = this.host
    const { round, at } = (petition.rollCall ??= { round: leadership.callRoll(), at: clock.now() })
    const answered = (id: MemberId): boolean =>
      id === this.raft.id || (leadership.followers.get(id)?.round ?? 0) >= round
    const waited = (clock.now() - at) / electionTimeoutMs
    if (replaced !== undefined && answered(replaced)) {
      throw new PetrelError('FORBIDDEN', `${memberWith(next, replaced).name} is running, so it cannot be replaced`)
    }
    if (hasQuorum({ voters: next.voters, outgoing: [] }, answered)) {
      return replaced === undefined || waited >= ROLL_CALL.forTheReplaced
    }
    if (waited < ROLL_CALL.longest) return false
    const silent = next.voters.filter((id) => !answered(id)).map((id) => memberWith(next, id).name)
    throw new PetrelError('FORBIDDEN', `the rest would have no majority, with no answer from ${silent.join(', ')}`)
  }

  /**
   * Begins a leadership transfer. Proposals pause during a transfer, so each request gets only one attempt. If the
   * transfer succeeds, the term ends and its pending changes are dropped.
   */
  private handOver(petition: Case, to?: MemberId): void {
    const whom = to === undefined ? 'no other voter' : memberWith(this.raft.log.membership, to).name
    if (petition.handOverTried)
      throw new PetrelError('UNAVAILABLE', 'the hand-over did not finish in time, so try again')
    petition.handOverTried = true
    if (this.raft.transferLeadership(to)) return
    throw new PetrelError(
      'FORBIDDEN',
      `${whom} ${to === undefined ? 'answers' : 'is not a voter that answers; it may be down, or still joining'}`,
    )
  }

  private change({ members, voters }: Roster, { id, name }: Member, step: string): void {
    if (this.raft.changeMembership(members, voters) !== 'accepted') return
    for (const petition of this.cases.values()) petition.rollCall = undefined
    this.host.logger.info({ member: name, memberId: id }, `${step} a member`)
  }
}
