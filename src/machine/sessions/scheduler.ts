import { quote } from '../../wire/errors.js'
import type { Cleanups } from '../cleanups.js'
import { Heap } from '../heap.js'
import type { Leases } from '../leases.js'
import type { WorkLimit } from '../work.js'
import { LargeBarriers } from './barriers.js'
import { byName, type Directory } from './directory.js'
import { who } from './explain.js'
import type { Grants } from './grants.js'
import { Order } from './order.js'
import type { Patiences } from './patience.js'
import { type Victims, victimsIn } from './preempt.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'
import type { Waiter } from './waiter.js'
import type { Waiting } from './waiting.js'

const SESSIONS_PER_RESTORE_STEP = 1024
/** Looking at a session costs one unit of work for this many lanes, of which a large protocol can have thousands. */
const LANES_PER_UNIT = 4

/** The request that is being applied. It hears of its grant in its reply, and a try preempts nobody. */
export interface Asking {
  request: Request
  trying: boolean
}

export interface SchedulerParts {
  directory: Directory
  waiting: Waiting
  patiences: Patiences
  grants: Grants
  leases: Leases
  work: WorkLimit
  cleanups: Cleanups
  announce(grant: Request): void
  /** Ends a wait that a cleanup has yet to reach, such as one of a lease that has ended. Returns whether it did. */
  dropIfAbandoned: (wait: Request) => boolean
}

/**
 * After each change, grants all that may go, in the cluster-wide order. It then brings patience and preemption up to
 * date in the sessions that changed and those that depend on them. Looking at any other session would change nothing,
 * so replicas need not agree on which these are.
 *
 * When the entry's work limit is reached, the rest is a backlog for the next entry. That needs no record, because the
 * next step always follows from the state alone: the first waiter that may go, or the first session by name.
 */
export class Scheduler {
  /** All that have changed in this step. */
  private changed: Session[] = []
  private readonly toReview = new Set<Session>()
  /** The sessions in which a `together` group may be complete. */
  private readonly toGather = new Heap<Session, Session>(byName)
  /** The sessions that have grants to revoke for a preempting waiter. */
  private readonly toPreempt = new Heap<Session, Session>(byName)
  private hasGrantsLeft = false

  private readonly barriers: LargeBarriers

  constructor(private readonly parts: SchedulerParts) {
    this.barriers = new LargeBarriers(parts, (party, now) => {
      this.passBarrier(party, now)
      parts.announce(party)
    })
  }

  get hasBacklog(): boolean {
    return this.hasGrantsLeft || (this.toGather.first ?? this.toPreempt.first) !== undefined
  }

  /** Works out again, in short steps, what is not stored: who is stopped where, and which sessions depend on which. */
  *restore(): Generator<undefined, undefined> {
    const { waiting, patiences, work } = this.parts
    for (const [at, session] of waiting.sessions().entries()) {
      if (session.gathering) this.toGather.set(session, session)
      patiences.survey([session], waiting.dependencies)
      this.checkPreemption(session, undefined)
      if ((at + 1) % SESSIONS_PER_RESTORE_STEP === 0) yield
    }
    // With no work allowed this forms no group, and only finds out whether one could be formed.
    work.beginPhase(0)
    this.formGroups()
    this.hasGrantsLeft = waiting.candidates.first(new Order()) !== undefined
  }

  /** Has every session with waiters looked at again, for when the rules of the order have changed. */
  reviewAll(): void {
    for (const session of this.parts.waiting.sessions()) this.parts.directory.touch(session)
  }

  settle(now: number, asking?: Asking): void {
    const { directory } = this.parts
    const exempt = asking?.trying ? asking.request : undefined
    // Revoking a grant that has no lease frees its tokens at once, which changes its sessions again.
    for (let again = this.hasBacklog; again || directory.hasChanged; again = false) {
      this.noteChanges()
      this.formGroups()
      this.grantInOrder(now, asking?.request)
      this.review(now, exempt)
      if (!this.isPaused(now)) this.preempt(exempt)
      this.formGroups()
    }
    for (const session of this.changed) directory.settled(session)
    this.changed = []
  }

  /**
   * Grants a request now if it has passed a large barrier, so that nothing can undo what the other parties have seen.
   * Returns whether it did.
   */
  finishPassing(request: Request, announce: boolean): boolean {
    if (!this.barriers.hasPassed(request)) return false
    this.passBarrier(request, this.parts.cleanups.now)
    if (announce) this.parts.announce(request)
    return true
  }

  private passBarrier(party: Request, now: number): void {
    this.parts.waiting.withdraw(party)
    this.parts.grants.start([party], now)
  }

  /** Wakes the waiters that the latest changes may let go, and notes which sessions must be reviewed. */
  private noteChanges(): void {
    const { directory, waiting, work } = this.parts
    let order: Order | undefined
    for (const session of directory.takeChanged()) {
      const { queues } = session
      this.changed.push(session)
      if (session.gathering) this.toGather.set(session, session)
      if (!queues && !session.hadQueues) continue
      session.hadQueues = queues !== undefined
      this.invalidate(session)
      if (!queues) continue
      work.spend(Math.floor(queues.lanes.size / LANES_PER_UNIT))
      waiting.candidates.noteMarkingOf(session)
      const affected = waiting.dependencies.affectedBy(session, (order ??= new Order()), queues.newHolders ?? [])
      for (const dependent of affected) this.invalidate(dependent)
      if (queues.hasThinnedOut && !queues.isCrowded) for (const other of queues.neighbours()) this.invalidate(other)
      queues.newHolders = undefined
      queues.hasThinnedOut = false
    }
  }

  /** Discards all that was concluded about the session's waiters. */
  private invalidate(session: Session): void {
    const { dependencies, candidates } = this.parts.waiting
    dependencies.clear(session)
    candidates.invalidate(session)
    this.toReview.add(session)
  }

  private formGroups(): void {
    for (let session; (session = this.toGather.first?.owner); this.toGather.delete(session)) {
      const isDone = this.barriers.handles(session)
        ? this.barriers.open(session)
        : this.parts.waiting.formGroups(session)
      if (!isDone) return
    }
  }

  private grantInOrder(now: number, asking: Request | undefined): void {
    const { waiting, work } = this.parts
    for (this.hasGrantsLeft = false; ;) {
      this.noteChanges()
      if (waiting.candidates.isEmpty) return
      const order = new Order()
      const first = waiting.candidates.first(order)
      if (!first) return
      const next = this.isPaused(now) || work.isSpent ? this.askerIfUnhindered(asking, order) : takerOf(first, order)
      this.hasGrantsLeft = next === undefined
      if (!next) return
      this.grant(next, now, asking)
    }
  }

  /** All overdue leases end before anything is granted or revoked, or that could be for a waiter whose lease has run out. */
  private isPaused(now: number): boolean {
    return this.parts.leases.nextDue <= now
  }

  /** A request that meets no obstacle need not wait for a backlog of other grants, and a try must not fail because of one. */
  private askerIfUnhindered(asking: Request | undefined, order: Order): Waiter | undefined {
    const waiter = asking && this.parts.waiting.waiterOf(asking)
    if (!waiter || waiter !== waiter.queue.head || waiter.members.length > 1) return undefined
    return waiter.queue.isEnabled && !order.blockerOf(waiter) ? waiter : undefined
  }

  private grant(waiter: Waiter, now: number, asking: Request | undefined): void {
    const { parts } = this
    if (parts.waiting.disbandIfMisfit(waiter) || waiter.members.some(parts.dropIfAbandoned)) return parts.work.spend()
    parts.waiting.take(waiter)
    parts.grants.start(waiter.members, now)
    for (const member of waiter.members) if (member !== asking) parts.announce(member)
  }

  private review(now: number, exempt: Request | undefined): void {
    const { toReview } = this
    if (toReview.size === 0) return
    const { patiences, waiting } = this.parts
    for (const session of [...toReview]) {
      for (const dependent of waiting.dependencies.affectedByMarkingOf(session)) this.invalidate(dependent)
    }
    patiences.review(toReview, waiting.dependencies, now)
    for (const session of toReview) this.checkPreemption(session, exempt)
    toReview.clear()
  }

  private checkPreemption(session: Session, exempt: Request | undefined): void {
    if (this.victimsIn(session, exempt).size > 0) this.toPreempt.set(session, session)
    else this.toPreempt.delete(session)
  }

  /** A victim may hold in several sessions, so each chooses only once those before it have revoked theirs. */
  private preempt(exempt: Request | undefined): void {
    const { grants, work } = this.parts
    for (let session; !work.isSpent && (session = this.toPreempt.first?.owner);) {
      this.toPreempt.delete(session)
      for (const [victim, waiter] of this.victimsIn(session, exempt)) {
        work.spend()
        // Dropping it changes the session, whose victims are then chosen again.
        if (this.parts.dropIfAbandoned(waiter)) break
        const action = session.partsOf(waiter)[0]?.action ?? ''
        grants.revoke(victim, 'abort', `${who(waiter)} preempted it for ${quote(action)}`)
      }
    }
  }

  private victimsIn(session: Session, exempt: Request | undefined): Victims {
    const { waiting, work } = this.parts
    return victimsIn(session, waiting.dependencies, exempt, work.allowance)
  }
}

/** A round-robin queue gives its head's place to whoever's turn it is, unless the head goes only because it is a holder. */
function takerOf(first: Waiter, order: Order): Waiter {
  const { turns, demands } = first.queue
  return turns && demands.every((demand) => order.ahead(first, demand).next().done) ? turns.next : first
}
