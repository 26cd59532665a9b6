import { present } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import { Ranked } from '../../base/ranked.js'
import type { Demand } from './demand.js'
import { Lane } from './lane.js'
import type { Request, Wait } from './rows.js'
import type { Actor, Session } from './session.js'
import type { Turns } from './turns.js'

/** A waiter that spans sessions reserves in all of them once it has been passed in this many. */
const PASSES_TO_INSIST = 2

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

const actorsOf = ({ members, lead }: Waiter, session: Session): Iterable<Actor> =>
  members.length === 1 ? session.actorsOf(lead) : new Set(members.flatMap((member) => session.actorsOf(member)))

/** Waiters that need the same of every session. They are enabled together, so the head speaks for the rest. */
export class Queue {
  readonly waiters = new Ranked<Waiter>()
  /** One in each of its sessions. */
  readonly lanes: Lane[]
  private first: Waiter | undefined
  private watched: Lane
  private sleepsOn: Lane | undefined

  constructor(
    readonly key: string,
    readonly demands: Demand[],
    readonly priority: number,
    readonly turns: Turns | undefined,
  ) {
    this.lanes = demands.map((demand) => {
      const key = `${priority} ${demand.key}`
      return getOrAdd(demand.session.lanes, key, () => new Lane(key, demand))
    })
    this.watched = present(this.lanes[0], 'a lane')
  }

  get head(): Waiter {
    return present(this.first, 'the head of a queue')
  }

  get home(): Session {
    return present(this.demands[0], 'a demand').session
  }

  get spansSessions(): boolean {
    return this.demands.length > 1
  }

  /** A lane in which it cannot start now. */
  get shortLane(): Lane | undefined {
    return this.lanes.find(({ demand }) => !demand.isEnabled())
  }

  add(waiter: Waiter): void {
    const { arrival, wait } = waiter
    this.waiters.add(arrival, waiter)
    this.turns?.add(waiter)
    for (const { demand, byActor, unpassed } of this.lanes) {
      for (const actor of actorsOf(waiter, demand.session)) byActor.file(actor, arrival, waiter)
      if (this.spansSessions && !wait.passedIn.includes(demand.session.name)) unpassed.add(arrival, waiter)
    }
    if (this.waiters.first === waiter) this.refile()
  }

  remove(waiter: Waiter): void {
    const { arrival } = waiter
    this.waiters.delete(arrival)
    this.turns?.remove(waiter)
    for (const { demand, byActor, unpassed } of this.lanes) {
      for (const actor of actorsOf(waiter, demand.session)) byActor.unfile(actor, arrival)
      unpassed.delete(arrival)
    }
    if (this.first === waiter) this.refile()
  }

  /** Returns whether the waiter's row has changed. */
  notePassed(waiter: Waiter, { unpassed, demand }: Lane): boolean {
    const { passedIn } = waiter.wait
    unpassed.delete(waiter.arrival)
    if (passedIn.length === PASSES_TO_INSIST) return false
    passedIn.push(demand.session.name)
    if (this.first === waiter && this.insists) this.refile()
    return true
  }

  /** Whether it reserves in the sessions where it is not short too. */
  get insists(): boolean {
    return !this.spansSessions || this.head.wait.passedIn.length === PASSES_TO_INSIST
  }

  watch(lane: Lane): void {
    if (lane === this.watched) return
    this.watched.watching.delete(this.head.arrival)
    this.watched = lane
    lane.watching.add(this.head.arrival, this)
  }

  /** Without a lane, it wakes. */
  sleepOn(lane: Lane | undefined): void {
    const { arrival } = this.head
    this.sleepsOn?.asleep.delete(this)
    this.sleepsOn = lane
    lane?.asleep.add(this)
    for (const { awake } of this.lanes) {
      awake.delete(arrival)
      if (!lane) awake.add(arrival, this)
    }
  }

  /** Lanes know a queue by the arrival of its head. */
  private refile(): void {
    const before = this.first
    const head = (this.first = this.waiters.first)
    this.sleepsOn?.asleep.delete(this)
    this.sleepsOn = undefined
    for (const lane of this.lanes) {
      const { queues, insisting, watching, awake } = lane
      if (before) for (const index of [queues, insisting, watching, awake]) index.delete(before.arrival)
      if (head) {
        queues.add(head.arrival, this)
        awake.add(head.arrival, this)
        if (this.insists) insisting.add(head.arrival, this)
        if (lane === this.watched) watching.add(head.arrival, this)
      }
      if (queues.size === 0) lane.demand.session.lanes.delete(lane.key)
    }
  }
}
