import { present } from '../../base/assert.js'
import { Ranked } from '../../base/ranked.js'
import { SortedList } from '../../base/sorted-list.js'
import type { Lane } from './lane.js'
import type { Session } from './session.js'
import type { SharedDemand } from './shared-demand.js'
import type { Turns } from './turns.js'
import { compareWaiters, type Waiter } from './waiter.js'

/** A waiter for several sessions reserves in all of them once later requests have passed it in this many. */
const PASSES_TO_INSIST = 2

/**
 * The waiters that have the same demand in each of the same sessions, in order of arrival. They are all enabled at the
 * same moments, so the scheduler's indexes hold only the head of the queue.
 */
export class Queue {
  readonly waiters = new Ranked<Waiter>()
  private first: Waiter | undefined

  /** `demands` and `buckets` each have one item for every session that the queue names, in the same order. */
  constructor(
    readonly key: string,
    readonly demands: SharedDemand[],
    private readonly lanes: Lane[],
    readonly priority: number,
    readonly turns: Turns | undefined,
  ) {}

  get head(): Waiter {
    return present(this.first, 'the head of a queue')
  }

  get home(): Session {
    return present(this.demands[0], 'a demand').session
  }

  get spansSessions(): boolean {
    return this.demands.length > 1
  }

  get isEnabled(): boolean {
    return this.demands.every((demand) => demand.isEnabled())
  }

  /** Whether the head reserves even in the sessions where its demand is enabled now. */
  get insists(): boolean {
    return !this.spansSessions || this.head.wait.passedIn.length === PASSES_TO_INSIST
  }

  demandIn(session: Session): SharedDemand {
    return present(
      this.demands.find((demand) => demand.session === session),
      "the queue's demand in the session",
    )
  }

  add(waiter: Waiter): void {
    this.waiters.add(waiter.arrival, waiter)
    this.turns?.add(waiter)
    const { passedIn } = waiter.wait
    for (const lane of this.spansSessions && passedIn.length < PASSES_TO_INSIST ? this.lanes : []) {
      if (passedIn.includes(lane.first.session.name)) continue
      lane.unpassed ??= new SortedList(compareWaiters)
      lane.unpassed.add(waiter)
    }
    if (this.waiters.first === waiter) this.refile()
  }

  /** Removes a waiter. A queue that has become empty is taken out of its sessions, and must not be used again. */
  remove(waiter: Waiter): void {
    this.waiters.delete(waiter.arrival)
    this.turns?.remove(waiter)
    for (const { unpassed } of this.lanes) unpassed?.delete(waiter)
    if (this.first === waiter) this.refile()
    if (!this.first) this.eachSession((demand, lane) => demand.session.queues?.leave(demand, lane))
  }

  /** Records in the waiter's row that a later request was granted in the bucket's session. */
  notePassed(waiter: Waiter, lane: Lane): void {
    const insists = waiter.wait.passedIn.push(lane.first.session.name) === PASSES_TO_INSIST
    for (const { unpassed } of insists ? this.lanes : [lane]) unpassed?.delete(waiter)
    if (insists && this.first === waiter) this.refile()
  }

  /** Updates the queue's entry in each bucket. Call it when the head changes, or begins to reserve everywhere. */
  private refile(): void {
    const before = this.first
    const head = (this.first = this.waiters.first)
    this.eachSession(({ firstStep: { count } }, { heads, hasSeveralActions }) => {
      if (before) heads.delete(before)
      // A demand for several actions may be short although its first action is not, so it is always listed as
      // reserving.
      if (head) heads.add(head, count, hasSeveralActions || this.insists ? Infinity : count)
    })
  }

  private eachSession(visit: (demand: SharedDemand, lane: Lane) => void): void {
    this.demands.forEach((demand, at) => visit(demand, present(this.lanes[at], 'a lane')))
  }
}
