import { quote } from '../../api/errors.js'
import type { SessionEvent } from '../../api/pictures.js'
import { assertDefined } from '../../base/assert.js'
import { fire } from '../../petri/net.js'
import type { Delay } from '../../spec/action.js'
import type { Counters } from '../core/counters.js'
import { isTaskRequester, type Leases } from '../core/leases.js'
import { requestKeyOf, type Recalls } from '../core/recalls.js'
import { Timers } from '../core/timers.js'
import type { WorkLimit } from '../core/work-limit.js'
import { dateGrant, identityOf } from './identity.js'
import type { RequestActivities } from './request-activities.js'
import type { RequestTable } from './request-table.js'
import { dueAfter, returnEarly, scheduleReturn } from './returns.js'
import { type Choice, type Ending, type Hold, type RequestPart, type Request, revokedEndingIn } from './rows.js'
import type { Session } from './session.js'
import type { SessionTable } from './session-table.js'
import { spendingOf } from './spending.js'
import { noteProgress } from './stalls.js'

/** Delaying the tokens of this many places costs one unit of work. */
const DELAYED_ARCS_PER_UNIT = 16

type Outcome = Extract<SessionEvent, { type: 'finished' }>['outcome']

const holdOf = (grant: Request): Hold => assertDefined(grant.hold, "the grant's hold")

/** Detaches a grant from its lease and its participants, so that the grant can outlive them. */
function orphan(grant: Request): void {
  holdOf(grant).orphaned = true
  for (const part of grant.parts) part.participant = null
}

/** Starts, revokes, parks, transfers and ends grants. Only this class fires the transitions of a session's actions. */
export class Grants {
  /** The parked grants, by fence. */
  readonly parked = new Map<number, Request>()
  /** The grants that were taken over, by the key of each recall that an earlier holder has yet to confirm. */
  private readonly byPredecessor = new Map<string, Request>()
  private readonly timers = new Timers<Request>((a, b) => a.fence - b.fence)

  constructor(
    private readonly counters: Counters,
    private readonly sessionTable: SessionTable,
    private readonly requestTable: RequestTable,
    private readonly leases: Leases,
    private readonly recalls: Recalls,
    private readonly work: WorkLimit,
    readonly activities: RequestActivities,
  ) {}

  get nextDue(): number {
    return this.timers.nextDue
  }

  restore(grant: Request): void {
    this.index(grant, 1)
  }

  /** Grants requests in one step. A request that finishes at once does so only after all the requests have started. */
  start(requests: Request[], now: number): void {
    for (const request of requests) this.begin(request)
    for (const request of requests) {
      if (request.fire) this.finishAtOnce(request)
      else {
        this.hold(request, null, this.holdLimit(request, now))
        this.noteSpending(request, now)
      }
      this.requestTable.save(request)
    }
  }

  /** Grants a request whose late grant has just been rolled back. The time limit `due` of that grant stays in force. */
  startAgain(request: Request, due: number | null, now: number): void {
    this.start([request], now)
    if (due !== null) this.change(request, () => (holdOf(request).due = due))
  }

  /** Starts and finishes a request that has no row in the request table. Returns the request's fence. */
  fireAtOnce(request: Request): number {
    this.begin(request)
    this.finishAtOnce(request)
    return request.fence
  }

  /**
   * Ends a grant. With `abort`, each part ends as its revocation says, or else as its `onAbort` does. Parts that park
   * stay, under the same fence. `only` limits the call to one session's parts of a parked grant.
   */
  end(grant: Request, as: Ending | 'park', only?: string): void {
    this.activities.released(grant, as)
    if (as !== 'park' && grant.hold?.predecessors.length) return this.deferRelease(grant, as)
    this.work.spend(grant.parts.length - 1)
    this.change(grant, () => {
      grant.parts = grant.parts.filter(
        (part) => (only !== undefined && part.session !== only) || !this.endPart(grant, part, as),
      )
      grant.state = 'parked'
      grant.hold = null
    })
  }

  /**
   * Revokes a grant and tells its holder. The tokens move when the holder confirms, or else at the current deadline of
   * its lease, after which the holder can no longer believe that it has them.
   */
  revoke(grant: Request, as: Ending, cause: string): void {
    const hold = holdOf(grant)
    if (hold.orphaned) return this.end(grant, as)
    if (hold.revokedAs === null) {
      // A task's grant has no deadline here. The workflow dispatcher ends it, because only that knows the worker's
      // lease.
      hold.due = isTaskRequester(grant.lease)
        ? null
        : assertDefined(this.leases.get(grant.lease), "the grant's lease").deadline
      this.recalls.add(grant, { code: 'REVOKED', message: `the grant was revoked: ${cause}` })
    } else if (as === 'abort') return
    this.change(grant, () => (hold.revokedAs = as))
  }

  /** Revokes a grant. Its parts in the chosen session end as the operator says, and the others are aborted. */
  revokeWithChoice(grant: Request, choice: Choice, cause: string): void {
    const hold = holdOf(grant)
    const others = hold.choices?.filter(({ session }) => session !== choice.session) ?? []
    this.change(grant, () => (hold.choices = [...others, choice]))
    this.revoke(grant, 'abort', cause)
  }

  /** Aborts a grant whose holder has gone. A grant with an owner is kept for that owner, unless it has been revoked. */
  abandon(grant: Request): void {
    const hold = holdOf(grant)
    if (grant.owner === null || hold.revokedAs) return this.end(grant, 'abort')
    this.change(grant, () => orphan(grant))
  }

  /**
   * Notes that an earlier holder has confirmed its recall or lost its lease, which may let a deferred release happen.
   */
  onRecallSettled(key: string): void {
    const grant = this.byPredecessor.get(key)
    if (!grant) return
    const hold = holdOf(grant)
    this.change(grant, () => (hold.predecessors = hold.predecessors.filter((other) => other !== key)))
    if (hold.orphaned && hold.revokedAs) this.end(grant, 'abort')
  }

  /** Undoes a grant that its client never saw. No work has begun under it, so it returns to what it was before. */
  rollBackUnseen(grant: Request): void {
    const { inheritedFrom } = holdOf(grant)
    if (inheritedFrom === 'owned') this.abandon(grant)
    else if (inheritedFrom === 'parked') this.end(grant, 'park')
    else {
      const [{ parts }, { spentUntil }] = [grant, holdOf(grant)]
      this.end(grant, 'rollback')
      for (const [at, part] of parts.entries()) this.returnUnused(grant, part, spentUntil?.[at])
    }
  }

  /** Transfers a grant to a later request of the same owner. The fence stays the same. */
  takeOver(successor: Request, grant: Request): void {
    const { orphaned, due, predecessors } = holdOf(grant)
    const message = `the grant went to a later request by the owner ${quote(successor.owner ?? '')}`
    if (!orphaned) this.recalls.add(grant, { code: 'REVOKED', message }, true)
    this.activities.released(grant, 'taken-over')
    this.change(grant, () => (grant.parts = []))
    successor.fence = grant.fence
    // The hold goes on, so an owner that keeps restarting does not make an old grant look new.
    if (successor.since !== undefined) successor.since = grant.since ?? successor.since
    this.activities.granted(successor)
    this.hold(successor, 'owned', due, orphaned ? predecessors : [...predecessors, requestKeyOf(grant)])
    this.requestTable.add(successor)
    for (const { queues } of this.sessionTable.sessionsOf(successor))
      if (queues) (queues.newHolders ??= []).push(successor.lease)
  }

  /**
   * Transfers parts of a parked grant to a new request. The request gets a new fence, because the first holder may
   * still be running and must be fenced off. `left` are the parts that stay parked.
   */
  adopt(successor: Request, grant: Request, left: RequestPart[], now: number): void {
    for (const part of successor.parts) {
      // The new fence would put the part under the present rules, although it has taken its tokens under earlier ones.
      const adopted = grant.parts.find(({ session, action }) => session === part.session && action === part.action)
      const earlier = adopted && this.sessionTable.find(part.session).earlierRulesOf(grant, adopted)
      if (earlier) part.rulesFence = earlier.lastFence
    }
    this.change(grant, () => (grant.parts = left))
    successor.fence = this.counters.next('fence')
    this.activities.granted(successor)
    this.hold(successor, 'parked', this.holdLimit(successor, now))
    this.requestTable.add(successor)
    for (const part of successor.parts) this.report(successor, part)
  }

  expire(now: number): void {
    for (const grant of this.timers.takeDue(now, this.work.allowance)) {
      if (holdOf(grant).revokedAs) {
        this.end(grant, 'abort')
        this.recalls.markGone(grant)
      } else this.revoke(grant, 'abort', 'it was held past its maxHold')
    }
  }

  private begin(request: Request): void {
    request.fence = this.counters.next('fence')
    request.wait = null
    const date = this.sessionTable.calendar.now
    dateGrant(request, date)
    this.activities.granted(request)
    this.work.spend(request.parts.length)
    let hasSpent = false
    for (const part of request.parts) {
      const session = this.sessionTable.find(part.session)
      const { start, spend } = session.action(part.action)
      fire(start, session.row.marking, part.count)
      noteProgress(session, date)
      if (spend) this.delay(session, spend, part.count)
      hasSpent ||= spend !== undefined
      this.report(request, part)
    }
    const spending = hasSpent && spendingOf(this.sessionTable, request, this.sessionTable.entryTime)
    if (spending) request.spending = spending
  }

  private delay(session: Session, delay: Delay, count: number): void {
    this.work.spend(Math.floor(delay.arcs.length / DELAYED_ARCS_PER_UNIT))
    scheduleReturn(session, delay, count, this.sessionTable.entryTime)
  }

  /** Records in a new grant when its spent tokens come back, so that they can be found again for a refund. */
  private noteSpending(grant: Request, now: number): void {
    const { parts } = grant
    const spendOf = ({ session, action }: RequestPart) => this.sessionTable.find(session).action(action).spend
    if (!parts.some(spendOf)) return
    holdOf(grant).spentUntil = parts.map(spendOf).map((spend) => (spend ? dueAfter(now, spend.ms) : null))
  }

  /** Returns at once the tokens of an unused part that has just been rolled back: those it spent, and those that cool. */
  private returnUnused(grant: Request, part: RequestPart, spentUntil: number | null | undefined): void {
    const { count } = part
    const session = this.sessionTable.find(part.session)
    const { spend, cooldown } = session.endRulesOf(grant, part)
    const returnAll = ({ arcs }: Delay, due: number): void => {
      for (const { place, weight } of arcs) returnEarly(session, place, due, weight * count)
    }
    if (spend && spentUntil != null) returnAll(spend, spentUntil)
    if (cooldown) returnAll(cooldown, dueAfter(this.sessionTable.entryTime, cooldown.ms))
  }

  private finishAtOnce(request: Request): void {
    request.state = 'done'
    for (const part of request.parts) this.endPart(request, part, 'finish')
  }

  /**
   * Keeps the tokens of a grant that has ended until its earlier holders have been told. Otherwise:
   * 1. A holder is cut off from the cluster, and a second request of the same owner takes over its grant.
   * 2. The second holder releases the grant, and somebody else is granted the tokens.
   * 3. The first holder's lease is still valid, so it goes on working under the same tokens.
   */
  private deferRelease(grant: Request, as: Ending): void {
    const hold = holdOf(grant)
    this.change(grant, () => {
      if (as !== 'abort' || hold.revokedAs === null) hold.revokedAs = as
      // A holder that finished before it heard of a revocation has finished, whatever an operator had chosen.
      if (as !== 'abort') delete hold.choices
      hold.due = null
      orphan(grant)
    })
  }

  private holdLimit({ parts }: Request, now: number): number | null {
    let limitMs = Infinity
    for (const { session, action } of parts) {
      limitMs = Math.min(limitMs, this.sessionTable.find(session).action(action).maxHoldMs ?? Infinity)
    }
    return limitMs === Infinity ? null : now + limitMs
  }

  private hold(
    request: Request,
    inheritedFrom: Hold['inheritedFrom'],
    due: number | null,
    predecessors: string[] = [],
  ): void {
    request.state = 'held'
    request.wait = null
    request.hold = { orphaned: false, predecessors, inheritedFrom, revokedAs: null, due }
    this.index(request, 1)
    this.markChanged(request)
  }

  /** Ends one part of a grant, and moves its tokens. Returns false if the part is parked instead. */
  private endPart(grant: Request, part: RequestPart, as: Ending | 'park'): boolean {
    const session = this.sessionTable.find(part.session)
    const action = session.endRulesOf(grant, part)
    const asked = as === 'abort' ? (revokedEndingIn(part.session, grant.hold) ?? as) : as
    const wanted = asked === 'abort' ? action.onAbort : asked
    // A part that would be parked in a closing session is rolled back, because nobody could resolve it later.
    const ending = wanted === 'park' && session.row.closing ? 'rollback' : wanted
    if (grant.state !== 'parked') this.report(grant, part, ending)
    if (ending !== 'park') fire(action[ending], session.row.marking, part.count)
    if (ending !== 'park') noteProgress(session, this.sessionTable.calendar.now)
    if (ending !== 'park' && action.cooldown) this.delay(session, action.cooldown, part.count)
    this.sessionTable.markChanged(session)
    return ending !== 'park'
  }

  /** Applies a change to a grant and updates all indexes. A grant that is left with no parts is deleted. */
  private change(grant: Request, change: () => void): void {
    this.markChanged(grant)
    this.index(grant, -1)
    this.requestTable.remove(grant)
    change()
    if (grant.parts.length === 0) return
    this.index(grant, 1)
    this.requestTable.add(grant)
  }

  private markChanged(grant: Request): void {
    for (const { session } of grant.parts) this.sessionTable.markChanged(this.sessionTable.find(session))
  }

  private index(grant: Request, change: 1 | -1): void {
    for (const session of this.sessionTable.sessionsOf(grant)) session.index(grant, change)
    for (const key of grant.hold?.predecessors ?? []) {
      if (change > 0) this.byPredecessor.set(key, grant)
      else this.byPredecessor.delete(key)
    }
    const due = grant.hold?.due
    if (change > 0 && due != null) this.timers.set(grant, due)
    else this.timers.delete(grant)
    if (change > 0 && grant.state === 'parked') this.parked.set(grant.fence, grant)
    else this.parked.delete(grant.fence)
  }

  private report(grant: Request, { session, action, participant }: RequestPart, outcome?: Outcome): void {
    const { feed } = this.sessionTable
    if (!feed.watchesSession(session)) return
    const about = { action, participant, label: grant.label, fence: grant.fence, ...identityOf(grant) }
    feed.sessionChanged(session, outcome ? { type: 'finished', ...about, outcome } : { type: 'started', ...about })
  }
}
