import { present } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import { SortedList } from '../../base/sorted-list.js'
import type { Group } from '../../spec/move.js'
import type { Counters } from '../counters.js'
import { Demand } from './demand.js'
import type { Directory } from './directory.js'
import { gather } from './gather.js'
import type { Ledger } from './ledger.js'
import type { Patiences } from './patience.js'
import { compareWaiters, Queue, type Waiter } from './queue.js'
import type { Part, Request, Wait } from './rows.js'
import { byArrival, type Session } from './session.js'
import { Turns } from './turns.js'

const WAITS_PER_STEP = 1024

const waitOf = (request: Request): Wait => present(request.wait, "the request's wait")
const firstPart = (request: Request): Part => present(request.parts[0], 'a part')

/** Files waiting requests in their queues, and forms their `together` groups. */
export class Waiting {
  size = 0
  /** Every waiting request in order of arrival, for paged reads. */
  readonly sorted = new SortedList<Request>(byArrival)
  private readonly queues = new Map<string, Queue>()
  private readonly waiters = new Map<Request, Waiter>()
  private readonly restored: Request[] = []

  constructor(
    private readonly counters: Counters,
    private readonly directory: Directory,
    private readonly ledger: Ledger,
    private readonly patiences: Patiences,
  ) {}

  /** Takes a stored request, which `fileRestored` then files. */
  restore(request: Request): void {
    this.restored.push(request)
    this.size++
  }

  /** Files them in order of arrival, a few at each step. Returns the sessions that have queues. */
  *fileRestored(): Generator<undefined, Set<Session>> {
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
    return new Set([...this.queues.values()].flatMap(({ demands }) => demands.map(({ session }) => session)))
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
    const { session, action } = firstPart(request)
    this.directory.find(session).gathering.unfile(action, request.arrival)
    this.index(request, -1)
  }

  /** For a waiter that is about to be granted. */
  take(waiter: Waiter): void {
    this.notePassed(waiter)
    waiter.queue.turns?.serve(waiter.wait.seat, this.counters.last('arrival'))
    this.dequeue(waiter)
    for (const member of waiter.members) this.index(member, -1)
  }

  formGroups(session: Session): void {
    if (session.gathering.size === 0) return
    for (const group of session.protocol.groups) {
      for (let members; (members = gather(session, group));) {
        const joined = { groupArrival: this.counters.next('arrival'), fenceAtArrival: this.counters.last('fence') }
        for (const member of members) {
          session.gathering.unfile(firstPart(member).action, member.arrival)
          Object.assign(waitOf(member), joined)
          this.ledger.save(member)
        }
        this.enqueue(members)
      }
    }
  }

  /** Queues keep the compiled actions, so all of a session's are made anew around a change of its protocol. */
  requeue(session: Session, change: () => void): void {
    const waiters = [...new Set(session.waits().flatMap((request) => this.waiters.get(request) ?? []))]
    for (const waiter of waiters) this.dequeue(waiter)
    change()
    for (const waiter of waiters) {
      const size = this.groupOf(waiter.lead)?.members.map(({ action, count }) => ({ name: action.name, count })) ?? []
      const countOf = (name: string): number => waiter.members.filter((one) => firstPart(one).action === name).length
      const requeued = this.enqueue(waiter.members)
      this.touch(requeued.queue)
      if (size.some(({ name, count }) => countOf(name) !== count)) this.disband(requeued)
    }
  }

  private notePassed(passer: Waiter): void {
    for (const demand of passer.queue.demands) {
      for (const lane of demand.session.lanes.values()) {
        if (lane.unpassed.size === 0 || !demand.disturbs(lane.demand)) continue
        for (let passed; (passed = lane.unpassed.first) && compareWaiters(passed, passer) < 0;) {
          if (!passed.queue.notePassed(passed, lane)) continue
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
    this.size += change
    this.sorted.update(request, change)
    for (const session of this.directory.sessionsOf(request)) {
      session.index(request, change)
      this.directory.touch(session)
    }
  }

  private file(request: Request): void {
    const { session, action } = firstPart(request)
    if (this.groupOf(request)) this.directory.find(session).gathering.file(action, request.arrival, request)
    else this.enqueue([request])
  }

  private disband(waiter: Waiter): void {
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
    const waiter = { members, lead, wait, arrival: wait.groupArrival ?? lead.arrival, queue }
    for (const member of members) this.waiters.set(member, waiter)
    queue.add(waiter)
    this.patiences.track(waiter)
    return waiter
  }

  private dequeue(waiter: Waiter): void {
    const { queue, members } = waiter
    for (const member of members) this.waiters.delete(member)
    queue.remove(waiter)
    this.patiences.untrack(waiter)
    if (queue.waiters.size === 0) this.queues.delete(queue.key)
  }

  private newQueue(key: string, members: Request[], lead: Request): Queue {
    const actions = members.flatMap(({ parts }) => parts.map((p) => this.directory.find(p.session).action(p.action)))
    const priority = actions.reduce((highest, action) => Math.max(highest, action.priority), -Infinity)
    const group = this.groupOf(lead)
    const demands = this.directory
      .sessionsOf(lead)
      .map((session) =>
        group ? new Demand(session, `with ${group.members[0]?.action.name}`, [group]) : Demand.of(session, lead),
      )
    const { session, action } = firstPart(lead)
    const turns = actions[0]?.roundRobin ? new Turns(this.directory.find(session).row, action) : undefined
    return new Queue(key, demands, priority, turns)
  }
}

/** Whether a request of several parts may pass depends on who asks, so it shares a queue only with its asker's. */
function queueKeyOf(request: Request): string {
  const { groupArrival } = waitOf(request)
  if (groupArrival !== null) return String(groupArrival)
  const { session, action, count } = firstPart(request)
  return JSON.stringify(request.parts.length === 1 ? [session, action, count] : [request.lease, request.parts])
}
