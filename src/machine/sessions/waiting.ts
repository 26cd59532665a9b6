import { present } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import { SortedList } from '../../base/sorted-list.js'
import type { Group } from '../../spec/move.js'
import type { Counters } from '../counters.js'
import type { Settings } from '../settings.js'
import type { WorkLimit } from '../work.js'
import { Candidates } from './candidates.js'
import { Dependencies } from './dependencies.js'
import type { Directory } from './directory.js'
import { Gathering } from './gather.js'
import type { Ledger } from './ledger.js'
import type { Patiences } from './patience.js'
import { Queue } from './queue.js'
import type { Part, Request, Wait } from './rows.js'
import { SessionQueues } from './session-queues.js'
import { byArrival, type Session } from './session.js'
import { Turns } from './turns.js'
import { compareWaiters, type Waiter } from './waiter.js'

const WAITS_PER_STEP = 1024

const waitOf = (request: Request): Wait => present(request.wait, "the request's wait")
const firstPart = (request: Request): Part => present(request.parts[0], 'a part')

/** Files waiting requests in their queues, and forms their `together` groups. */
export class Waiting {
  size = 0
  /** Every waiting request in order of arrival, for paged reads. */
  readonly sorted = new SortedList<Request>(byArrival)
  readonly dependencies = new Dependencies()
  readonly candidates = new Candidates(this.dependencies, (request) => this.waiterOf(request))
  private readonly queues = new Map<string, Queue>()
  private readonly waiters = new Map<Request, Waiter>()
  private readonly restored: Request[] = []

  constructor(
    private readonly counters: Counters,
    private readonly directory: Directory,
    private readonly ledger: Ledger,
    private readonly patiences: Patiences,
    private readonly settings: Settings,
    private readonly work: WorkLimit,
  ) {}

  /** Takes a stored request, which `fileRestored` then files. */
  restore(request: Request): void {
    this.restored.push(request)
    this.size++
  }

  /** Files them in order of arrival, a few at each step. */
  *fileRestored(): Generator<undefined, undefined> {
    const groups = new Map<number, Request[]>()
    for (const [at, request] of this.restored
      .splice(0)
      .sort((a, b) => a.arrival - b.arrival)
      .entries()) {
      const { groupArrival } = waitOf(request)
      this.sorted.add(request)
      for (const session of this.directory.sessionsOf(request)) session.index(request, 1)
      if (groupArrival === null) this.file(request)
      else getOrAdd(groups, groupArrival, () => []).push(request)
      if ((at + 1) % WAITS_PER_STEP === 0) yield
    }
    for (const members of groups.values()) this.enqueue(members)
  }

  /** The sessions that have waiters. */
  sessions(): Session[] {
    return this.directory.all().filter(({ queues, gathering }) => queues ?? gathering)
  }

  /** Undefined while its group is not complete. */
  waiterOf(request: Request): Waiter | undefined {
    return this.waiters.get(request)
  }

  groupOf(request: Request): Group | undefined {
    const { session, action } = firstPart(request)
    return this.directory.find(session).action(action).group
  }

  add(request: Request): void {
    this.index(request, 1)
    this.file(request)
  }

  /** For a request that gives up. The rest of its group wait for a new partner, each from where it first arrived. */
  withdraw(request: Request): void {
    const waiter = this.waiters.get(request)
    if (waiter && waiter.wait.groupArrival !== null) this.disband(waiter)
    else if (waiter) {
      this.dequeue(waiter)
      this.patiences.handOn(waiter)
    }
    if (this.groupOf(request)) this.updateGathering(request, -1)
    this.index(request, -1)
  }

  /** For a waiter that is about to be granted. */
  take(waiter: Waiter): void {
    this.notePassed(waiter)
    waiter.queue.turns?.serve(waiter.wait.seat, this.counters.last('arrival'))
    this.dequeue(waiter)
    for (const member of waiter.members) this.index(member, -1)
  }

  /** Forms the session's groups that are complete. Returns false if the work limit has left one unformed. */
  formGroups(session: Session): boolean {
    for (const group of session.protocol.groups) {
      for (let members; (members = session.gathering?.gather(group));) {
        if (this.work.isSpent) return false
        this.work.spend(members.length)
        const joined = { groupArrival: this.counters.next('arrival'), fenceAtArrival: this.counters.last('fence') }
        for (const member of members) {
          this.updateGathering(member, -1)
          Object.assign(waitOf(member), joined)
          this.ledger.save(member)
        }
        this.enqueue(members)
        this.directory.touch(session)
      }
    }
    return true
  }

  /** Call after `session set`. The groups that the work limit leaves are disbanded when their turn comes. */
  disbandMisfits({ queues }: Session): void {
    for (const { heads } of queues?.lanes.values() ?? []) {
      for (let head; !this.work.isSpent && (head = heads.first(1)[0]) && this.disbandIfMisfit(head););
    }
  }

  /** Disbands a complete group whose size `session set` has changed since. Returns whether it did. */
  disbandIfMisfit(waiter: Waiter): boolean {
    const countOf = (name: string): number => waiter.members.filter((one) => firstPart(one).action === name).length
    const group = waiter.wait.groupArrival === null ? undefined : this.groupOf(waiter.lead)
    if (!group?.members.some(({ action, count }) => countOf(action.name) !== count)) return false
    this.touch(waiter.queue)
    this.disband(waiter)
    return true
  }

  /** Notes the grant in the rows of the first few earlier waiters of each lane that it competes with. */
  private notePassed(passer: Waiter): void {
    for (const demand of passer.queue.demands) {
      const { session } = demand
      const { lanes, lookAheadInALane } = present(session.queues, "the session's queues")
      for (const lane of lanes.values()) {
        if (!lane.unpassed?.size || !(lane.hasSeveralActions || demand.disturbs(lane.first))) continue
        const earlier: Waiter[] = []
        for (const waiter of lane.unpassed) {
          if (earlier.length >= lookAheadInALane || compareWaiters(waiter, passer) >= 0) break
          earlier.push(waiter)
        }
        for (const passed of earlier.filter(({ queue }) => demand.disturbs(queue.demandIn(session)))) {
          passed.queue.notePassed(passed, lane)
          this.ledger.save(passed.lead)
          if (passed.queue.insists) this.touch(passed.queue)
        }
      }
    }
  }

  private touch({ demands }: Queue): void {
    for (const { session } of demands) this.directory.touch(session)
  }

  private index(request: Request, change: 1 | -1): void {
    this.work.spend(request.parts.length)
    this.size += change
    this.sorted.update(request, change)
    for (const session of this.directory.sessionsOf(request)) {
      session.index(request, change)
      this.directory.touch(session)
    }
  }

  private file(request: Request): void {
    if (this.groupOf(request)) this.updateGathering(request, 1)
    else this.enqueue([request])
  }

  private updateGathering(request: Request, change: 1 | -1): void {
    const { session: name, action } = firstPart(request)
    const session = this.directory.find(name)
    session.gathering ??= new Gathering()
    session.gathering.update(action, request, change)
    if (session.gathering.isEmpty) session.gathering = undefined
  }

  private disband(waiter: Waiter): void {
    this.work.spend(waiter.members.length)
    this.dequeue(waiter)
    for (const member of waiter.members) {
      Object.assign(waitOf(member), { groupArrival: null, patience: null })
      this.ledger.save(member)
      this.file(member)
    }
  }

  private enqueue(members: Request[]): Waiter {
    const lead = present(members[0], 'a member')
    const wait = waitOf(lead)
    const key = queueKeyOf(lead)
    const queue = getOrAdd(this.queues, key, () => this.newQueue(key, members, lead))
    const waiter = { members, lead, wait, priority: queue.priority, arrival: wait.groupArrival ?? lead.arrival, queue }
    for (const member of members) this.waiters.set(member, waiter)
    queue.add(waiter)
    if (queue.head === waiter) this.candidates.refile(queue)
    this.patiences.track(waiter)
    return waiter
  }

  private dequeue(waiter: Waiter): void {
    const { queue, members } = waiter
    for (const member of members) this.waiters.delete(member)
    const wasHead = queue.head === waiter
    queue.remove(waiter)
    if (wasHead) this.candidates.refile(queue)
    this.patiences.untrack(waiter)
    if (queue.waiters.size === 0) this.queues.delete(queue.key)
  }

  private newQueue(key: string, members: Request[], lead: Request): Queue {
    const actions = members.flatMap(({ parts }) => parts.map((p) => this.directory.find(p.session).action(p.action)))
    const priority = actions.reduce((highest, action) => Math.max(highest, action.priority), -Infinity)
    const group = this.groupOf(lead)
    const joined = this.directory.sessionsOf(lead).map((session) => {
      const steps = group
        ? [{ action: present(group.members[0], 'a member').action.name, count: 1 }]
        : session.partsOf(lead)
      session.queues ??= new SessionQueues(session, this.settings)
      return session.queues.join(steps, group !== undefined)
    })
    const [demands, lanes] = [joined.map(({ demand }) => demand), joined.map(({ lane }) => lane)]
    const { session, action } = firstPart(lead)
    const turns = actions[0]?.roundRobin ? new Turns(this.directory.find(session).row, action) : undefined
    return new Queue(key, demands, lanes, priority, turns)
  }
}

/** Whether a request of several parts may pass depends on who asks, so it shares a queue only with its asker's. */
function queueKeyOf(request: Request): string {
  const { groupArrival } = waitOf(request)
  if (groupArrival !== null) return String(groupArrival)
  const { session, action, count } = firstPart(request)
  return JSON.stringify(request.parts.length === 1 ? [session, action, count] : [request.lease, request.parts])
}
