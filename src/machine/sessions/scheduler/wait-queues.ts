import { assertDefined } from '../../../base/assert.js'
import { getOrAdd } from '../../../base/collections.js'
import { SortedList } from '../../../base/sorted-list.js'
import { sizeOf, type TogetherGroup } from '../../../spec/action.js'
import type { Counters } from '../../core/counters.js'
import type { Settings } from '../../core/settings.js'
import { positionOf } from '../../core/turns.js'
import type { WorkLimit } from '../../core/work-limit.js'
import { isRate } from '../rate-terms.js'
import type { RequestTable } from '../request-table.js'
import type { RequestPart, Request, Wait } from '../rows.js'
import { byArrival, type Session } from '../session.js'
import type { SessionTable } from '../session-table.js'
import { noteWait } from '../stalls.js'
import { Dependencies } from './dependencies.js'
import { FairShares } from './fair-shares.js'
import { IncompleteGroups } from './incomplete-groups.js'
import { paceGrant } from './pace.js'
import { passesBy } from './passes.js'
import type { PatienceTimers } from './patience-timers.js'
import { expireTurns } from './paused-turns.js'
import { RoundRobin } from './round-robin.js'
import { compareWaiters } from './service-order.js'
import { queuesOf, SessionQueues } from './session-queues.js'
import { type Waiter, WaitQueue } from './wait-queue.js'
import { WaiterSearch } from './waiter-search.js'

const WAITS_PER_STEP = 1024

const waitOf = (request: Request): Wait => assertDefined(request.wait, "the request's wait")
const firstPart = (request: Request): RequestPart => assertDefined(request.parts[0], 'a part')

/** Whether the members of a waiter are exactly those that the group needs. */
function makesUp({ members }: Waiter, group: TogetherGroup): boolean {
  const countOf = (name: string): number => members.filter((one) => firstPart(one).action === name).length
  return members.length === sizeOf(group) && group.members.every(({ action, count }) => countOf(action.name) === count)
}

/**
 * Holds all waiting requests of the cluster. It puts each request in the queue of those that ask for the same things,
 * forms `together` groups, and keeps the scheduler's other indexes in step with the queues.
 */
export class WaitQueues {
  /** The number of waiting requests, including those whose `together` group is not complete. */
  size = 0
  /** Every waiting request in order of arrival, for paged reads. */
  readonly sorted = new SortedList<Request>(byArrival)
  readonly dependencies = new Dependencies()
  /** The waiting requests that have a `supersede` key, by its digest. Each replaces the last, so a digest has one. */
  readonly supersedable = new Map<string, Request>()
  readonly search = new WaiterSearch(this.dependencies, (request) => this.waiterOf(request))
  /** The queues that have waiters, by the result of `queueKeyOf`. */
  private readonly queues = new Map<string, WaitQueue>()
  private readonly waiters = new Map<Request, Waiter>()
  private readonly restored: Request[] = []
  private readonly fairShares: FairShares

  constructor(
    private readonly counters: Counters,
    private readonly sessionTable: SessionTable,
    private readonly requestTable: RequestTable,
    private readonly patienceTimers: PatienceTimers,
    private readonly settings: Settings,
    private readonly work: WorkLimit,
  ) {
    this.fairShares = new FairShares(
      counters,
      (request) => this.moveToTurn(request),
      (request) => requestTable.save(request),
    )
  }

  /** Accepts a stored request during a restore. The request is indexed later, by `indexRestored`. */
  restore(request: Request): void {
    this.restored.push(request)
    this.size++
  }

  /**
   * Indexes the restored requests in order of arrival, and yields after every few so that the node stays responsive.
   */
  *indexRestored(): Generator<undefined, undefined> {
    const groups = new Map<number, Request[]>()
    for (const [at, request] of this.restored
      .splice(0)
      .sort((a, b) => a.arrival - b.arrival)
      .entries()) {
      const { groupArrival } = waitOf(request)
      this.sorted.add(request)
      const sessions = this.sessionTable.sessionsOf(request)
      for (const session of sessions) session.index(request, 1)
      if (request.fair) this.fairShares.restore(request, request.fair.key, this.priorityOf([request]), sessions)
      this.indexSupersedable(request, 1)
      if (groupArrival === null) this.enqueueOrAwaitGroup(request)
      else getOrAdd(groups, groupArrival, () => []).push(request)
      if ((at + 1) % WAITS_PER_STEP === 0) yield
    }
    for (const members of groups.values()) this.enqueue(members)
  }

  /** Returns the sessions that have waiting requests. */
  sessions(): Session[] {
    return this.sessionTable.all().filter(({ queues, incompleteGroups }) => queues ?? incompleteGroups)
  }

  /** Returns the request's waiter, or undefined while the request's `together` group is not complete. */
  waiterOf(request: Request): Waiter | undefined {
    return this.waiters.get(request)
  }

  groupOf(request: Request): TogetherGroup | undefined {
    const { session, action } = firstPart(request)
    return this.sessionTable.find(session).actionOf(request, action).group
  }

  add(request: Request): void {
    this.index(request, 1)
    for (const session of this.sessionTable.sessionsOf(request))
      noteWait(session, request, this.sessionTable.calendar.now)
    if (request.fair)
      this.fairShares.add(request, request.fair.key, this.priorityOf([request]), this.sessionTable.sessionsOf(request))
    this.enqueueOrAwaitGroup(request)
  }

  /**
   * Removes a request that stops waiting without a grant. If the request was in a complete group, the other members
   * wait for a new partner, each under its original arrival number.
   */
  withdraw(request: Request): void {
    const waiter = this.waiters.get(request)
    if (waiter && waiter.wait.groupArrival !== null) this.disband(waiter)
    else if (waiter) {
      const successor = request.fair && this.fairShares.withdraw(request)
      this.dequeue(waiter)
      const heir = successor && this.waiters.get(successor)
      // Only the head of a queue has patience, and the heir may stand behind a request that has left its line.
      if (heir && heir === heir.queue.head) this.patienceTimers.passWithTurn(waiter, heir)
      else this.patienceTimers.passToNextHead(waiter)
    }
    if (this.groupOf(request)) this.updateIncompleteGroups(request, -1)
    this.index(request, -1)
  }

  /** Removes a waiter that is about to be granted, and records which earlier waiters it passes. */
  take(waiter: Waiter): void {
    if (this.settings.version >= 2) this.notePassed(waiter)
    else this.notePassedSessions(waiter)
    this.paceRates(waiter)
    this.fairShares.noteGrant(waiter)
    waiter.queue.roundRobin?.serve(waiter.wait.seat, this.counters.last('arrival'))
    this.dequeue(waiter)
    for (const member of waiter.members) this.index(member, -1)
  }

  /**
   * Makes a waiter of each complete `together` group in the session. Returns false if the work limit left a group
   * unformed.
   */
  formGroups(session: Session): boolean {
    if (session.earlierProtocols) return true
    for (const group of session.protocol.groups) {
      for (let members; (members = session.incompleteGroups?.match(group));) {
        if (this.work.isSpent) return false
        this.work.spend(members.length)
        const joined = { groupArrival: this.counters.next('arrival'), fenceAtArrival: this.counters.last('fence') }
        for (const member of members) {
          this.updateIncompleteGroups(member, -1)
          Object.assign(waitOf(member), joined)
          this.requestTable.save(member)
        }
        this.enqueue(members)
        this.sessionTable.markChanged(session)
      }
    }
    return true
  }

  /**
   * Disbands the waiting groups whose size `session set` has just changed. Any groups that the work limit leaves are
   * disbanded when the scheduler is about to grant them.
   */
  disbandResized(session: Session): void {
    for (const { heads } of queuesOf(session)?.buckets.values() ?? []) {
      for (let head; !this.work.isSpent && (head = heads.first(1)[0]) && this.disbandIfResized(head););
    }
  }

  /**
   * Disbands a complete group if `session set` has changed the required size since it formed. Returns whether it did.
   */
  disbandIfResized(waiter: Waiter): boolean {
    const group = waiter.wait.groupArrival === null ? undefined : this.groupOf(waiter.firstRequest)
    if (!group || makesUp(waiter, group)) return false
    this.markChanged(waiter.queue)
    this.disband(waiter)
    return true
  }

  /**
   * Queues a request again under the session's new protocol, at the position that it had. `noteMoved` is called while
   * the request is in no queue, and must make the new protocol the request's. A complete group moves with its first
   * member, unless the new protocol groups its actions differently.
   */
  requeue(session: Session, request: Request, noteMoved: () => void): void {
    const found = this.waiters.get(request)
    this.requestTable.save(request)
    if (found && found.firstRequest !== request) return noteMoved()
    const group = session.protocol.actions.get(firstPart(request).action)?.group
    if (found && found.wait.groupArrival !== null && !(group && makesUp(found, group))) this.disband(found)
    const waiter = this.waiters.get(request)
    this.work.spend(request.parts.length * (waiter?.members.length ?? 1))
    if (waiter) this.dequeue(waiter)
    else this.updateIncompleteGroups(request, -1)
    noteMoved()
    const [wait, sessions] = [waitOf(request), this.sessionTable.sessionsOf(request)]
    // The list has positions in the read sets of the old protocol. An empty list means the same under any protocol.
    if (wait.lacked?.length) delete wait.lacked
    const priority = this.priorityOf([request])
    if (request.fair && priority !== waiter?.priority)
      this.fairShares.changePriority(request, request.fair.key, priority, sessions)
    if (waiter && wait.groupArrival !== null) this.enqueue(waiter.members)
    else {
      if (this.groupOf(request)) wait.patience = null
      this.enqueueOrAwaitGroup(request)
    }
    for (const one of sessions) this.sessionTable.markChanged(one)
  }

  private paceRates({ queue, priority }: Waiter): void {
    for (const { session, firstStep } of queue.demands) {
      if (!isRate(session)) continue
      paceGrant(session, firstStep.count, this.fairShares.hasRivalKeys(session, priority), this.sessionTable.entryTime)
    }
  }

  /** Records what the earlier heads that this grant can disable are lacking as it passes them. */
  private notePassed(passer: Waiter): void {
    for (const [{ queue, firstRequest }, lacked] of passesBy(passer)) {
      queue.noteLacked(lacked)
      this.requestTable.save(firstRequest)
      if (queue.hasMissedItsPlaces) this.markChanged(queue)
    }
  }

  /**
   * The rule of cluster version 1. It records, in the rows of the earlier waiters that this grant can disable, that they
   * have been passed. A waiter that has been passed in two sessions reserves everywhere.
   */
  private notePassedSessions(passer: Waiter): void {
    for (const demand of passer.queue.demands) {
      const { session } = demand
      const { buckets, lookAheadPerBucket } = assertDefined(queuesOf(session), "the session's queues")
      for (const bucket of buckets.values()) {
        if (!bucket.notYetPassed?.size || !(bucket.hasSeveralActions || demand.canDisable(bucket.rootDemand))) continue
        const earlier: Waiter[] = []
        for (const waiter of bucket.notYetPassed) {
          if (earlier.length >= lookAheadPerBucket || compareWaiters(waiter, passer) >= 0) break
          earlier.push(waiter)
        }
        for (const passed of earlier.filter(({ queue }) => demand.canDisable(queue.demandIn(session)))) {
          passed.queue.notePassed(passed, bucket)
          this.requestTable.save(passed.firstRequest)
          if (passed.queue.reservesEverywhere) this.markChanged(passed.queue)
        }
      }
    }
  }

  /**
   * Moves a waiter to the position of the turn that it has just been given. The waiter is replaced by a new object,
   * because a heap may hold the old one until the session's next review, and its key must not change meanwhile.
   */
  private moveToTurn(request: Request): void {
    this.requestTable.save(request)
    const before = this.waiters.get(request)
    // A request that gets a turn on its arrival is not in a queue yet.
    if (!before) return
    const { members, wait, priority, arrival, queue } = before
    const position = positionOf(wait.turn ?? null, arrival)
    const waiter = { members, firstRequest: request, wait, priority, position, arrival, queue }
    this.work.spend(request.parts.length)
    this.patienceTimers.untrack(before)
    queue.replace(before, waiter)
    this.track(waiter)
    this.markChanged(queue)
  }

  private markChanged({ demands }: WaitQueue): void {
    for (const { session } of demands) this.sessionTable.markChanged(session)
  }

  private index(request: Request, change: 1 | -1): void {
    this.work.spend(request.parts.length)
    this.size += change
    this.sorted.update(request, change)
    this.indexSupersedable(request, change)
    for (const session of this.sessionTable.sessionsOf(request)) {
      session.index(request, change)
      this.sessionTable.markChanged(session)
    }
  }

  private indexSupersedable(request: Request, change: 1 | -1): void {
    const digest = waitOf(request).supersede
    if (digest === undefined) return
    if (change > 0) this.supersedable.set(digest, request)
    else this.supersedable.delete(digest)
  }

  private enqueueOrAwaitGroup(request: Request): void {
    if (this.groupOf(request)) this.updateIncompleteGroups(request, 1)
    else this.enqueue([request])
  }

  private updateIncompleteGroups(request: Request, change: 1 | -1): void {
    const { session: name, action } = firstPart(request)
    const session = this.sessionTable.find(name)
    session.incompleteGroups ??= new IncompleteGroups()
    session.incompleteGroups.update(action, request, change)
    if (session.incompleteGroups.isEmpty) session.incompleteGroups = undefined
  }

  /** Takes a complete group out of its queue, and lets each member wait for partners again. */
  private disband(waiter: Waiter): void {
    this.work.spend(waiter.members.length)
    this.dequeue(waiter)
    for (const member of waiter.members) {
      Object.assign(waitOf(member), { groupArrival: null, patience: null })
      delete waitOf(member).lacked
      this.requestTable.save(member)
      this.enqueueOrAwaitGroup(member)
    }
  }

  private enqueue(members: Request[]): void {
    const firstRequest = assertDefined(members[0], 'a member')
    const wait = waitOf(firstRequest)
    const key = this.editionsOf(firstRequest) + queueKeyOf(firstRequest)
    const queue = getOrAdd(this.queues, key, () => this.newQueue(key, members, firstRequest))
    const arrival = wait.groupArrival ?? firstRequest.arrival
    const position = wait.turn === undefined ? arrival : positionOf(wait.turn, arrival)
    const waiter = { members, firstRequest, wait, priority: queue.priority, position, arrival, queue }
    queue.add(waiter)
    this.track(waiter)
  }

  /** Returns the start of a queue's key, which keeps the waiters of a session's different protocols apart. */
  private editionsOf(request: Request): string {
    let editions = ''
    for (const { session } of request.parts) editions += `${this.sessionTable.find(session).editionOf(request)} `
    return editions
  }

  /** Puts a waiter that has just joined its queue into the other indexes. */
  private track(waiter: Waiter): void {
    const { queue, members } = waiter
    for (const member of members) this.waiters.set(member, waiter)
    if (queue.head === waiter) this.search.reindex(queue)
    this.patienceTimers.track(waiter)
  }

  private dequeue(waiter: Waiter): void {
    const { queue, members } = waiter
    for (const member of members) this.waiters.delete(member)
    const wasHead = queue.head === waiter
    queue.remove(waiter)
    if (queue.waiters.size === 0) queue.eachSession((demand, bucket) => queuesOf(demand.session)?.leave(demand, bucket))
    if (wasHead) this.search.reindex(queue)
    this.patienceTimers.untrack(waiter)
    if (queue.waiters.size > 0) return
    this.queues.delete(queue.key)
    for (const { session } of queue.demands) {
      if (session.queues) continue
      expireTurns(session.row, Infinity)
      delete session.row.pace
    }
  }

  /** Returns the highest priority of the members' actions, plus the priority that the request itself was given. */
  private priorityOf(members: Request[]): number {
    const firstRequest = assertDefined(members[0], 'a member')
    let highest = -Infinity
    for (const { parts } of members) {
      for (const { session, action } of parts)
        highest = Math.max(highest, this.sessionTable.find(session).actionOf(firstRequest, action).priority)
    }
    return highest + (firstRequest.priority ?? 0)
  }

  private newQueue(key: string, members: Request[], firstRequest: Request): WaitQueue {
    const group = this.groupOf(firstRequest)
    const joined = this.sessionTable.sessionsOf(firstRequest).map((session) => {
      const steps = group
        ? [{ action: assertDefined(group.members[0], 'a member').action.name, count: 1 }]
        : session.partsOf(firstRequest)
      const queues = queuesOf(session) ?? new SessionQueues(session, this.settings)
      session.queues = queues
      return queues.join(steps, group !== undefined, session.editionOf(firstRequest))
    })
    const [demands, buckets] = [joined.map(({ demand }) => demand), joined.map(({ bucket }) => bucket)]
    const { session, action } = firstPart(firstRequest)
    const roundRobin = this.sessionTable.find(session).actionOf(firstRequest, action).roundRobin
      ? new RoundRobin<Waiter>(this.sessionTable.find(session).row, action)
      : undefined
    return new WaitQueue(key, demands, buckets, this.priorityOf(members), roundRobin)
  }
}

/**
 * Returns a key that is equal for the requests that share a queue. A complete group has a queue of its own. Whether a
 * request for several things may pass a reservation depends on who asks, so such requests share a queue only within one
 * lease. Each fair key and each priority has queues of its own, so that the earliest waiter of a queue is also its first
 * in the order of service.
 */
function queueKeyOf(request: Request): string {
  const { groupArrival } = waitOf(request)
  if (groupArrival !== null) return String(groupArrival)
  const { lease, parts, fair, priority } = request
  // Each name follows its length, so that no name can be mistaken for the rest of a key.
  const named = (name: string | null | undefined): string => (name == null ? '-' : `${name.length}:${name}`)
  const isCompound = parts.length > 1
  let key = `${isCompound ? lease : ''}/${fair || priority ? `${named(fair?.key)}${priority}` : ''}/`
  for (const { session, action, count, participant } of parts)
    key += `${named(session)}${named(action)}${isCompound ? named(participant) : ''}${count},`
  return key
}
