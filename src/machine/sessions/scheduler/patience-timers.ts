import { assertDefined } from '../../../base/assert.js'
import type { Counters } from '../../core/counters.js'
import { Timers } from '../../core/timers.js'
import type { RequestTable } from '../request-table.js'
import type { Session } from '../session.js'
import type { SessionTable } from '../session-table.js'
import type { Dependencies } from './dependencies.js'
import { queuesHoldingBackIn } from './patience-check.js'
import { ReservationRules } from './reservation-rules.js'
import { queuesOf } from './session-queues.js'
import type { Waiter, WaitQueue } from './wait-queue.js'

/**
 * Limits how long a reservation may hold back waiters that could start. The patience of a queue's head runs only while
 * the head holds somebody back. When it runs out, all requests that are waiting at that moment may pass the head.
 */
export class PatienceTimers {
  private readonly timers = new Timers<Waiter>((a, b) => a.arrival - b.arrival)

  constructor(
    private readonly counters: Counters,
    private readonly sessionTable: SessionTable,
    private readonly requestTable: RequestTable,
  ) {}

  get nextDue(): number {
    return this.timers.nextDue
  }

  /**
   * Starts the patience of the heads that hold somebody back, and pauses that of the others. Call it after the round of
   * granting.
   */
  review(sessions: Iterable<Session>, dependencies: Dependencies, now: number): void {
    for (const queue of this.updateHoldingBack(sessions, dependencies)) {
      if (queue.waiters.size === 0) continue
      if (queue.demands.some(({ session }) => queuesOf(session)?.holdingBack?.has(queue))) this.start(queue, now)
      else this.pause(queue.head, now)
    }
  }

  /** Brings `holdingBack` up to date in these sessions. Returns the queues that were in it before or are in it now. */
  updateHoldingBack(sessions: Iterable<Session>, dependencies: Dependencies): WaitQueue[] {
    const rules = new ReservationRules()
    const found: WaitQueue[] = []
    for (const session of sessions) {
      const queues = queuesOf(session)
      if (!queues) continue
      for (const queue of queues.holdingBack ?? []) found.push(queue)
      queues.holdingBack = queuesHoldingBackIn(session, rules, dependencies)
      for (const queue of queues.holdingBack ?? []) found.push(queue)
    }
    return found
  }

  /** Sets the timer of a waiter whose row says that its patience is running, as after a restore. */
  track(waiter: Waiter): void {
    const due = waiter.wait.patience?.due
    if (due == null) return
    this.timers.set(waiter, due)
    // The waiter's queue may be new. Listing it makes the next review pause the patience if the queue holds nobody
    // back.
    const queues = assertDefined(queuesOf(waiter.queue.firstSession), "the session's queues")
    queues.holdingBack = (queues.holdingBack ?? new Set<WaitQueue>()).add(waiter.queue)
  }

  untrack(waiter: Waiter): void {
    this.timers.delete(waiter)
  }

  private start({ head, demands }: WaitQueue, now: number): void {
    if (head.wait.patience?.due != null) return
    const spanMs = Math.min(...demands.map(({ session }) => session.protocol.patienceMs))
    const patience = (head.wait.patience ??= { spanMs, leftMs: spanMs, due: null, passThrough: 0 })
    patience.due = now + patience.leftMs
    this.timers.set(head, patience.due)
    this.requestTable.save(head.firstRequest)
  }

  private pause(waiter: Waiter, now: number): void {
    const { patience } = waiter.wait
    if (patience?.due == null) return
    // The work limit may have left an overdue patience to a later entry.
    patience.leftMs = Math.max(0, patience.due - now)
    patience.due = null
    this.untrack(waiter)
    this.requestTable.save(waiter.firstRequest)
  }

  /**
   * Gives the patience of a waiter that has given up to the head of its queue. Without this:
   *
   * 1. The head holds others back, and times out just before its patience would run out.
   * 2. The next waiter of the queue becomes the head with a full patience, and the first one asks again.
   * 3. The two take turns in this way, and hold the others back for ever.
   */
  passToNextHead({ queue, wait: { patience } }: Waiter): void {
    if (queue.waiters.size === 0 || !patience) return
    queue.head.wait.patience = patience
    this.track(queue.head)
    this.requestTable.save(queue.head.firstRequest)
  }

  /**
   * Gives the patience of a waiter that has given up to the waiter that takes over its turn, which may be in another
   * queue. The turn keeps its position, so a fresh patience would allow the sequence that `passToNextHead` prevents.
   */
  passWithTurn({ wait: { patience } }: Waiter, heir: Waiter): void {
    this.untrack(heir)
    heir.wait.patience = patience
    this.track(heir)
    this.requestTable.save(heir.firstRequest)
  }

  /** Lets all current waiters pass each head whose patience has run out, and doubles that head's patience. */
  expire(now: number, maxCount: number): void {
    for (const waiter of this.timers.takeDue(now, maxCount)) {
      const spanMs = 2 * (waiter.wait.patience?.spanMs ?? 0)
      waiter.wait.patience = { spanMs, leftMs: spanMs, due: null, passThrough: this.counters.last('arrival') }
      this.untrack(waiter)
      this.requestTable.save(waiter.firstRequest)
      for (const { session } of waiter.queue.demands) this.sessionTable.markChanged(session)
    }
  }
}
