import { quote } from '../../../api/errors.js'
import { Heap } from '../../core/heap.js'
import { describeWaiter } from '../identity.js'
import type { Grants } from '../grants.js'
import type { Request } from '../rows.js'
import type { Session } from '../session.js'
import { byName } from '../session-table.js'
import { type BarrierComponents, LargeBarriers } from './barriers.js'
import type { PatienceTimers } from './patience-timers.js'
import { type Victims, victimsIn } from './preempt.js'
import { ReservationRules } from './reservation-rules.js'
import { queuesOf } from './session-queues.js'
import type { Waiter } from './wait-queue.js'
import type { WaitQueues } from './wait-queues.js'

const SESSIONS_PER_RESTORE_STEP = 1024
/** Reviewing a session costs one unit of work for this many buckets. A large protocol can have thousands of buckets. */
const BUCKETS_PER_UNIT = 4

/**
 * The request whose operation is being applied. Its client learns of a grant from the reply, so no event is sent for
 * it.
 */
export interface CurrentRequest {
  request: Request
  /** Whether the request is a `try`, which will not wait and therefore must not preempt anybody. */
  trying: boolean
}

export interface SchedulerComponents extends BarrierComponents {
  waitQueues: WaitQueues
  patienceTimers: PatienceTimers
  grants: Grants
  /** Tells a waiter's client that its request has been granted. */
  announce(grant: Request): void
}

/**
 * Grants waiting requests. README.md in this folder explains the rules and the indexes, with a worked example.
 *
 * The next waiter is the first, by priority and then by position, that is enabled and that no earlier waiter's
 * reservation holds back. After each change the scheduler grants such waiters until none is left. It then updates
 * patience and preemption in the sessions that changed, and in the sessions that depend on those. Reviewing any other
 * session would change nothing, so replicas need not agree on which sessions they review.
 *
 * When the entry's work limit is reached, the remaining work is a backlog for the next entry. The backlog needs no
 * record, because the next step always follows from the state alone: the first waiter that may be granted, or the first
 * session by name.
 */
export class Scheduler {
  /** The sessions that have changed during the current call of `runToFixpoint`. */
  private changed: Session[] = []
  /** The sessions in which patience and preemption must be worked out again. */
  private readonly toReview = new Set<Session>()
  /** The sessions in which a `together` group may have become complete. */
  private readonly toFormGroups = new Heap<Session, Session>(byName)
  /** The sessions that have grants to revoke for a preempting waiter. */
  private readonly toPreempt = new Heap<Session, Session>(byName)
  /** Whether the last round of granting stopped while some waiter could still have been granted. */
  private hasGrantsLeft = false

  private readonly barriers: LargeBarriers

  constructor(private readonly components: SchedulerComponents) {
    this.barriers = new LargeBarriers(components, (party, now) => {
      this.passBarrier(party, now)
      components.announce(party)
    })
  }

  /** Whether an earlier entry left work undone, so that the leader must add another entry at once. */
  get hasBacklog(): boolean {
    return this.hasGrantsLeft || (this.toFormGroups.first ?? this.toPreempt.first) !== undefined
  }

  /**
   * Rebuilds what the scheduler does not store: which waiters are stopped where, which sessions depend on which, and
   * whether there is a backlog. The generator yields between short steps so that the node stays responsive.
   */
  *restore(): Generator<undefined, undefined> {
    const { waitQueues, patienceTimers, work } = this.components
    for (const [at, session] of waitQueues.sessions().entries()) {
      if (session.incompleteGroups) this.toFormGroups.set(session, session)
      patienceTimers.updateHoldingBack([session], waitQueues.dependencies)
      this.checkPreemption(session, undefined)
      if ((at + 1) % SESSIONS_PER_RESTORE_STEP === 0) yield
    }
    // With an allowance of zero, `formGroups` forms no group. It only finds out whether a group could be formed.
    work.beginPhase(0)
    this.formGroups()
    this.hasGrantsLeft = waitQueues.search.findNext(new ReservationRules()) !== undefined
  }

  /** Marks every session that has waiters as changed. An upgrade calls this, because it changes the look-ahead. */
  reviewAll(): void {
    for (const session of this.components.waitQueues.sessions()) this.components.sessionTable.markChanged(session)
  }

  /** Grants, reviews and preempts until no session changes any more, or until the entry's work limit is reached. */
  runToFixpoint(now: number, current?: CurrentRequest): void {
    const { sessionTable } = this.components
    const exempt = current?.trying ? current.request : undefined
    // The loop may repeat, because revoking a grant that has no lease frees its tokens at once and so changes its
    // sessions.
    for (let again = this.hasBacklog; again || sessionTable.hasChanged; again = false) {
      this.noteChanges()
      this.formGroups()
      this.grantInOrder(now, current?.request)
      this.review(now, exempt)
      if (!this.isPaused(now)) this.preempt(exempt)
      this.formGroups()
    }
    for (const session of this.changed) sessionTable.finishChange(session)
    this.changed = []
  }

  /**
   * Grants a request at once if a large barrier has already opened for it, and returns whether it did. Call this before
   * withdrawing a wait. Without it:
   *
   * 1. A large barrier opens, and its first parties are granted.
   * 2. A party that has not been reached yet times out, and its wait is withdrawn.
   * 3. The first parties have then passed a barrier that one of the counted parties never passed.
   */
  grantIfPastBarrier(request: Request, announce: boolean): boolean {
    if (!this.barriers.hasPassed(request)) return false
    this.passBarrier(request, this.components.cleanups.now)
    if (announce) this.components.announce(request)
    return true
  }

  private passBarrier(party: Request, now: number): void {
    this.components.waitQueues.withdraw(party)
    this.components.grants.start([party], now)
  }

  /** Wakes the waiters that the latest changes may have enabled, and notes which sessions must be reviewed. */
  private noteChanges(): void {
    const { sessionTable, waitQueues, work } = this.components
    let rules: ReservationRules | undefined
    for (const session of sessionTable.takeChanged()) {
      const queues = queuesOf(session)
      this.changed.push(session)
      if (session.incompleteGroups) this.toFormGroups.set(session, session)
      if (!queues && !session.hadQueues) continue
      session.hadQueues = queues !== undefined
      this.invalidate(session)
      if (!queues) continue
      work.spend(Math.floor(queues.buckets.size / BUCKETS_PER_UNIT))
      waitQueues.search.noteMarkingOf(session)
      const affected = waitQueues.dependencies.affectedBy(
        session,
        (rules ??= new ReservationRules()),
        queues.newHolders ?? [],
      )
      for (const dependent of affected) this.invalidate(dependent)
      if (queues.stoppedBeingCrowded && !queues.isCrowded)
        for (const other of queues.neighbours()) this.invalidate(other)
      queues.newHolders = undefined
      queues.stoppedBeingCrowded = false
    }
  }

  /** Discards everything that was concluded about the session's waiters, so that it is worked out again. */
  private invalidate(session: Session): void {
    const { dependencies, search } = this.components.waitQueues
    dependencies.clear(session)
    search.invalidate(session)
    this.toReview.add(session)
  }

  /** Turns complete `together` groups into waiters and opens large barriers, until the work limit is reached. */
  private formGroups(): void {
    for (let session; (session = this.toFormGroups.first?.owner); this.toFormGroups.delete(session)) {
      const isDone = this.barriers.handles(session)
        ? this.barriers.open(session)
        : this.components.waitQueues.formGroups(session)
      if (!isDone) return
    }
  }

  /** Grants the next waiter repeatedly. Each grant changes a marking, so each search uses new `ReservationRules`. */
  private grantInOrder(now: number, current: Request | undefined): void {
    const { waitQueues, work } = this.components
    for (this.hasGrantsLeft = false; ;) {
      this.noteChanges()
      if (waitQueues.search.isEmpty) return
      const rules = new ReservationRules()
      const first = waitQueues.search.findNext(rules)
      if (!first) return
      const next =
        this.isPaused(now) || work.isSpent ? this.currentIfGrantable(current, rules) : recipientOf(first, rules)
      this.hasGrantsLeft = next === undefined
      if (!next) return
      this.grant(next, now, current)
    }
  }

  /**
   * Whether granting and preempting must wait, because the work limit has left overdue leases that have not been ended.
   * Otherwise tokens could be granted, or revoked, for a waiter whose lease has already run out.
   */
  private isPaused(now: number): boolean {
    return this.components.leases.nextDue <= now
  }

  /**
   * Returns the waiter of the current request if it can be granted ahead of the backlog. A request that is enabled and
   * is not held back need not wait for unrelated grants, and a `try` must not fail because of them.
   */
  private currentIfGrantable(current: Request | undefined, rules: ReservationRules): Waiter | undefined {
    const waiter = current && this.components.waitQueues.waiterOf(current)
    if (!waiter || waiter !== waiter.queue.head || waiter.members.length > 1) return undefined
    return waiter.queue.isEnabled && !rules.blockerOf(waiter) ? waiter : undefined
  }

  /** Grants the waiter, unless it turns out to be a group of an outdated size or to have an abandoned member. */
  private grant(waiter: Waiter, now: number, current: Request | undefined): void {
    const { components } = this
    if (components.waitQueues.disbandIfResized(waiter) || waiter.members.some(components.dropIfAbandoned))
      return components.work.spend()
    components.waitQueues.take(waiter)
    components.grants.start(waiter.members, now)
    for (const member of waiter.members) if (member !== current) components.announce(member)
  }

  /** Updates patience, and finds the sessions that have grants to preempt. Call it after the round of granting. */
  private review(now: number, exempt: Request | undefined): void {
    const { toReview } = this
    if (toReview.size === 0) return
    const { patienceTimers, waitQueues } = this.components
    for (const session of [...toReview]) {
      for (const dependent of waitQueues.dependencies.affectedByMarkingOf(session)) this.invalidate(dependent)
    }
    patienceTimers.review(toReview, waitQueues.dependencies, now)
    for (const session of toReview) this.checkPreemption(session, exempt)
    toReview.clear()
  }

  private checkPreemption(session: Session, exempt: Request | undefined): void {
    if (queuesOf(session)?.preempting && this.victimsIn(session, exempt).size > 0) this.toPreempt.set(session, session)
    else this.toPreempt.delete(session)
  }

  /**
   * Revokes grants for preempting waiters. A victim may hold tokens in several sessions, so each session chooses its
   * victims only after the sessions before it have revoked theirs.
   */
  private preempt(exempt: Request | undefined): void {
    const { grants, work } = this.components
    for (let session; !work.isSpent && (session = this.toPreempt.first?.owner);) {
      this.toPreempt.delete(session)
      for (const [victim, waiter] of this.victimsIn(session, exempt)) {
        work.spend()
        // Dropping the waiter changes the session, whose victims are then chosen again.
        if (this.components.dropIfAbandoned(waiter)) break
        const action = session.partsOf(waiter)[0]?.action ?? ''
        grants.revoke(victim, 'abort', `${describeWaiter(waiter)} preempted it for ${quote(action)}`)
      }
    }
  }

  private victimsIn(session: Session, exempt: Request | undefined): Victims {
    const { waitQueues, work } = this.components
    return victimsIn(session, waitQueues.dependencies, exempt, work.allowance)
  }
}

/**
 * Returns the waiter that receives the grant which a waiter has won. A round-robin queue gives the grant to whoever's
 * turn it is. The exception is a waiter that won only by passing a reservation as a holder, since that right is its
 * own.
 */
function recipientOf(first: Waiter, rules: ReservationRules): Waiter {
  const { roundRobin, demands } = first.queue
  return roundRobin && demands.every((demand) => rules.reservationsAhead(first, demand).next().done)
    ? roundRobin.next
    : first
}
