import { present } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import { Ranked, RankedGroups } from '../../base/ranked.js'
import type { Demand } from './demand.js'
import type { Request, Wait } from './rows.js'
import type { Actor } from './session.js'

/** One place in the order: a request, or the requests of a complete `together` group. */
export interface Waiter {
  members: Request[]
  /** The first member, whose row keeps the waiter's state. */
  lead: Request
  wait: Wait
  arrival: number
  queue: Queue
}

export const compareWaiters = (a: Waiter, b: Waiter): number =>
  b.queue.priority - a.queue.priority || a.arrival - b.arrival

export const compareQueues = (a: Queue, b: Queue): number => compareWaiters(a.head, b.head)

/** The queues that need the same of one session, at one priority. While it is short, none of them is looked at. */
export interface Lane {
  key: string
  demand: Demand
  /** Its queues preempt, here or in another session. */
  preempting: boolean
  /** By the arrival of their heads. */
  queues: Ranked<Queue>
  /** By arrival: waiters that span sessions and have not been passed in this one. */
  unpassed: Ranked<Waiter>
}

/** Waiters that need the same of every session. They are enabled together, so the head speaks for the rest. */
export class Queue {
  readonly waiters = new Ranked<Waiter>()
  /** By arrival, under the actors of its first session. */
  readonly byActor = new RankedGroups<Actor, Waiter>()
  /** For a round-robin action: each seat's waiters, and the seats in order. */
  private readonly bySeat = new RankedGroups<number, Waiter>()
  private readonly seats = new Ranked<number>()
  private readonly lanes: Lane[]
  private first: Waiter | undefined

  /** `turns` names the action, if it is served in turns. */
  constructor(
    readonly key: string,
    readonly demands: Demand[],
    readonly priority: number,
    private readonly turns: string | undefined,
  ) {
    const preempting = demands.some(({ preempts }) => preempts.length > 0)
    this.lanes = demands.map((demand) => {
      const key = `${priority} ${preempting} ${demand.key}`
      const create = (): Lane => ({ key, demand, preempting, queues: new Ranked(), unpassed: new Ranked() })
      return getOrAdd(demand.session.lanes, key, create)
    })
  }

  get head(): Waiter {
    return present(this.first, 'the head of a queue')
  }

  get home(): Demand['session'] {
    return present(this.demands[0], 'a demand').session
  }

  get spansSessions(): boolean {
    return this.demands.length > 1
  }

  /** Who is served when the head's place in the order comes up. */
  get inTurn(): Waiter {
    if (this.turns === undefined) return this.head
    const [, last = -Infinity] = this.home.row.turns.find(([action]) => action === this.turns) ?? []
    const seat = present(this.seats.above(last) ?? this.seats.first, 'a seat')
    return present(this.bySeat.get(seat)?.first, "the seat's waiter")
  }

  add(waiter: Waiter): void {
    const { arrival, wait } = waiter
    this.waiters.add(arrival, waiter)
    for (const actor of this.home.actorsOf(waiter.lead)) this.byActor.file(actor, arrival, waiter)
    if (this.turns !== undefined) {
      if (!this.bySeat.has(wait.seat)) this.seats.add(wait.seat, wait.seat)
      this.bySeat.file(wait.seat, arrival, waiter)
    }
    for (const { demand, unpassed } of this.spansSessions ? this.lanes : []) {
      if (!wait.passedIn.includes(demand.session.name)) unpassed.add(arrival, waiter)
    }
    this.refile()
  }

  remove({ arrival, lead, wait: { seat } }: Waiter): void {
    this.waiters.delete(arrival)
    for (const actor of this.home.actorsOf(lead)) this.byActor.unfile(actor, arrival)
    this.bySeat.unfile(seat, arrival)
    if (!this.bySeat.has(seat)) this.seats.delete(seat)
    for (const { unpassed } of this.lanes) unpassed.delete(arrival)
    this.refile()
  }

  /** Makes its sessions agree with its head's `tangled`. */
  indexTangle(): void {
    for (const { session } of this.demands) {
      if (this.first?.wait.tangled) session.tangled.add(this)
      else session.tangled.delete(this)
    }
  }

  private refile(): void {
    const before = this.first
    this.first = this.waiters.first
    if (this.first === before) return
    for (const { key, demand, queues } of this.lanes) {
      if (before) queues.delete(before.arrival)
      if (this.first) queues.add(this.first.arrival, this)
      if (queues.size === 0) demand.session.lanes.delete(key)
    }
    this.indexTangle()
  }
}
