import { assertDefined } from '../../../base/assert.js'
import { SortedList } from '../../../base/sorted-list.js'
import { SortedMap } from '../../../base/sorted-map.js'
import type { Request, Wait } from '../rows.js'
import type { Session } from '../session.js'
import type { ActionBucket } from './action-bucket.js'
import type { RoundRobin } from './round-robin.js'
import { compareWaiters, type ServiceOrder } from './service-order.js'
import type { SharedDemand } from './shared-demand.js'

/**
 * At cluster version 1, a waiter for several sessions reserves in all of them once later requests have passed it in
 * this many.
 */
const PASSES_TO_RESERVE_EVERYWHERE = 2

/** The unit that the scheduler grants: one waiting request, or all the requests of a complete `together` group. */
export interface Waiter extends ServiceOrder {
  members: Request[]
  /** The first of the members. Its row stores the state of the whole waiter. */
  firstRequest: Request
  /** The stored waiting state, which is the `wait` of `firstRequest`. */
  wait: Wait
  queue: WaitQueue
}

/**
 * The waiters that have the same demand in each of the same sessions, in order of arrival. They are all enabled at the
 * same moments, so the scheduler's indexes hold only the head of the queue.
 */
export class WaitQueue {
  readonly waiters = new SortedMap<Waiter>()
  private first: Waiter | undefined
  /** For each bucket, the one of its `passable` lists that has the head. */
  private passableIn: SortedList<Waiter>[] | undefined

  /** `demands` and `buckets` each have one item for every session that the queue names, in the same order. */
  constructor(
    readonly key: string,
    readonly demands: SharedDemand[],
    private readonly buckets: ActionBucket<Waiter>[],
    readonly priority: number,
    readonly roundRobin: RoundRobin<Waiter> | undefined,
  ) {}

  get head(): Waiter {
    return assertDefined(this.first, 'the head of a queue')
  }

  get firstSession(): Session {
    return assertDefined(this.demands[0], 'a demand').session
  }

  get spansSessions(): boolean {
    return this.demands.length > 1
  }

  get isEnabled(): boolean {
    return this.demands.every((demand) => demand.isEnabled())
  }

  /** Whether the head reserves even in the sessions where its demand is enabled now. */
  get reservesEverywhere(): boolean {
    return !this.spansSessions || this.hasMissedItsPlaces
  }

  /** Whether the head has found its places free only in turn, and therefore reserves them all. */
  get hasMissedItsPlaces(): boolean {
    const { passedIn, lacked } = this.head.wait
    return lacked?.length === 0 || passedIn.length === PASSES_TO_RESERVE_EVERYWHERE
  }

  demandIn(session: Session): SharedDemand {
    return assertDefined(
      this.demands.find((demand) => demand.session === session),
      "the queue's demand in the session",
    )
  }

  eachSession(visit: (demand: SharedDemand, bucket: ActionBucket<Waiter>) => void): void {
    this.demands.forEach((demand, at) => visit(demand, assertDefined(this.buckets[at], 'a lane')))
  }

  add(waiter: Waiter): void {
    this.waiters.add(waiter.arrival, waiter)
    this.roundRobin?.add(waiter)
    const { passedIn } = waiter.wait
    const countsPasses = this.spansSessions && !this.firstSession.queues?.reservesByPlace
    for (const bucket of countsPasses && passedIn.length < PASSES_TO_RESERVE_EVERYWHERE ? this.buckets : []) {
      if (passedIn.includes(bucket.rootDemand.session.name)) continue
      bucket.notYetPassed ??= new SortedList<Waiter>(compareWaiters)
      bucket.notYetPassed.add(waiter)
    }
    if (this.waiters.first === waiter) this.reindex()
  }

  /** Removes a waiter. The caller must take a queue that has become empty out of its sessions, and not use it again. */
  remove(waiter: Waiter): void {
    this.waiters.delete(waiter.arrival)
    this.roundRobin?.remove(waiter)
    for (const { notYetPassed } of this.buckets) notYetPassed?.delete(waiter)
    if (this.first === waiter) this.reindex()
  }

  /**
   * Replaces a waiter that has a fair key with its copy at another position. Removing one and adding the other would
   * index the queue's second waiter as the head in between, only to take it out again.
   */
  replace(before: Waiter, after: Waiter): void {
    this.waiters.delete(before.arrival)
    this.waiters.add(after.arrival, after)
    if (this.first === before) this.reindex()
  }

  /** Records in the waiter's row that a later request was granted in the bucket's session. */
  notePassed(waiter: Waiter, bucket: ActionBucket<Waiter>): void {
    const reservesEverywhere =
      waiter.wait.passedIn.push(bucket.rootDemand.session.name) === PASSES_TO_RESERVE_EVERYWHERE
    for (const { notYetPassed } of reservesEverywhere ? this.buckets : [bucket]) notYetPassed?.delete(waiter)
    if (reservesEverywhere && this.first === waiter) this.reindex()
  }

  /** Records in the head's row what it has lacked every time that it was passed. */
  noteLacked(lacked: number[]): void {
    this.head.wait.lacked = lacked
    this.reindex()
  }

  /** Updates the queue's entries in each bucket. Call it when the head changes, or when the head has been passed. */
  private reindex(): void {
    const before = this.first
    const head = (this.first = this.waiters.first)
    this.eachSession(({ firstStep: { count } }, { heads, hasSeveralActions }) => {
      if (before) heads.delete(before)
      // A demand for several actions may be short although its first action is not, so it is always listed as
      // reserving.
      if (head) heads.add(head, count, hasSeveralActions || this.reservesEverywhere ? Infinity : count)
    })
    if (this.spansSessions || this.demandIn(this.firstSession).readSet.length > 1) this.relistAsPassable(before)
  }

  /** Replaces the previous head in each bucket's `passable` lists. A head that reserves everything is not listed. */
  private relistAsPassable(before: Waiter | undefined): void {
    if (before) for (const heads of this.passableIn ?? []) heads.delete(before)
    this.passableIn = undefined
    const head = this.first
    if (!head || this.hasMissedItsPlaces) return
    let offset = 0
    this.passableIn = this.buckets.map((bucket, at) => {
      const { readSet } = assertDefined(this.demands[at], 'a demand')
      const { lackingHere, lackingElsewhere } = (bucket.passable ??= {
        lackingHere: new SortedList<Waiter>(compareWaiters),
        lackingElsewhere: new SortedList<Waiter>(compareWaiters),
      })
      const isHere = head.wait.lacked?.some((need) => need >= offset && need < offset + readSet.length) ?? true
      const heads = isHere ? lackingHere : lackingElsewhere
      heads.add(head)
      offset += readSet.length
      return heads
    })
  }
}
