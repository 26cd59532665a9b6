import { getOrAdd } from '../../base/collections.js'
import type { Marking } from '../../petri/net.js'
import type { Stake } from '../../spec/move.js'
import type { Demand } from './demand.js'
import { compareQueues, compareWaiters, type Queue, type Waiter } from './queue.js'
import type { Actor, Session } from './session.js'

/** A waiter that spans sessions reserves in all of them once it has been passed in this many. */
export const PASSES_TO_INSIST = 2

interface Reservations {
  /** It has every queue ahead of this waiter, or without one every queue. */
  upTo: Waiter | undefined
  /** In order. */
  byStake: Map<Stake, Set<Queue>>
}

/** A waiter that may be granted, and the waiter whose place in the order it takes: itself, unless it is its turn. */
export interface Choice {
  waiter: Waiter
  place: Waiter
}

/** Who goes next, as things stand. It keeps what it works out, so make a new one after any change. */
export class Order {
  private readonly settled = new Map<Session, Marking>()
  private readonly reservations = new Map<Session, Reservations>()

  /** `heldBack` hears of each queue that stands in the way of a choice. */
  next(session: Session, heldBack: (by: Queue) => void): Choice | undefined {
    let best: Choice | undefined
    const isLate = ({ head }: Queue): boolean => best !== undefined && compareWaiters(best.place, head) < 0
    for (const queue of this.enabledIn(session, isLate)) {
      const choice = this.choose(queue, heldBack)
      if (choice && (!best || compareWaiters(choice.place, best.place) < 0)) best = choice
    }
    return best
  }

  /** The queues that could start in all of their sessions. Each lane is left at its first queue that `isLate`. */
  *enabledIn(session: Session, isLate?: (queue: Queue) => boolean): Generator<Queue, undefined> {
    for (const { demand, queues } of session.lanes.values()) {
      if (!demand.isEnabled()) continue
      for (const queue of queues) {
        if (isLate?.(queue)) break
        if (queue.demands.every((other) => other.session === session || other.isEnabled())) yield queue
      }
    }
  }

  /** A queue that this waiter may not pass. */
  blockerOf(waiter: Waiter): Queue | undefined {
    for (const queue of this.ahead(waiter)) if (!passesAsHolder(waiter, queue)) return queue
    return undefined
  }

  /** Every queue that holds back the head of one of these. It uses up this Order. */
  holdingBack(enabled: Iterable<Queue>): Set<Queue> {
    const found = new Set<Queue>()
    for (const { head, demands } of enabled) {
      for (const { session } of demands) this.reservationsIn(session, undefined)
      for (const queue of this.ahead(head)) {
        if (passesAsHolder(head, queue)) continue
        found.add(queue)
        // Striking it off keeps many blockers of many waiters from costing their product.
        for (const { session, claims } of queue.demands) {
          for (const stake of claims) this.reservations.get(session)?.byStake.get(stake)?.delete(queue)
        }
      }
    }
    return found
  }

  private choose(queue: Queue, heldBack: (by: Queue) => void): Choice | undefined {
    const { head } = queue
    const [first] = this.ahead(head)
    if (!first) return { waiter: queue.inTurn, place: head }
    // What holds back the head holds back the rest of its queue too, but for holders older than that waiter.
    const holders = queue.waiters.size > 1 ? possibleHolders(queue, first) : []
    heldBack(first)
    for (const waiter of [head, ...holders]) {
      const blocker = this.blockerOf(waiter)
      if (!blocker) return { waiter, place: waiter }
      heldBack(blocker)
    }
    return undefined
  }

  /** The earlier queues that reserve what this waiter would disturb, and whose patience has not let it through. */
  private *ahead(waiter: Waiter): Generator<Queue, undefined> {
    for (const { session, threatens } of waiter.queue.demands) {
      const { byStake } = this.reservationsIn(session, waiter)
      for (const stake of threatens) {
        for (const queue of byStake.get(stake) ?? []) {
          if (compareWaiters(queue.head, waiter) >= 0) break
          if (queue !== waiter.queue && waiter.arrival > (queue.head.wait.patience?.passThrough ?? 0)) yield queue
        }
      }
    }
  }

  /** The first call mostly concerns a waiter near the front, so only a second looks at the whole session. */
  private reservationsIn(session: Session, waiter: Waiter | undefined): Reservations {
    const known = this.reservations.get(session)
    if (known && (!known.upTo || (waiter && compareWaiters(waiter, known.upTo) <= 0))) return known
    const upTo = known ? undefined : waiter
    const reserving: { queue: Queue; demand: Demand }[] = []
    for (const { demand, queues } of session.lanes.values()) {
      for (const queue of queues) {
        if (upTo && compareWaiters(queue.head, upTo) >= 0) break
        if (!this.wouldBeEnabled(demand)) break
        if (this.reserves(queue, demand)) reserving.push({ queue, demand })
      }
    }
    const byStake = new Map<Stake, Set<Queue>>()
    for (const { queue, demand } of reserving.sort((a, b) => compareQueues(a.queue, b.queue))) {
      for (const stake of demand.claims) getOrAdd(byStake, stake, () => new Set<Queue>()).add(queue)
    }
    const reservations = { upTo, byStake }
    this.reservations.set(session, reservations)
    return reservations
  }

  private reserves(queue: Queue, here: Demand): boolean {
    if (!queue.spansSessions) return true
    if (queue.head.wait.passedIn.length < PASSES_TO_INSIST && here.isEnabled()) return false
    return queue.demands.every((demand) => this.wouldBeEnabled(demand))
  }

  private wouldBeEnabled(demand: Demand): boolean {
    const { session } = demand
    return demand.isEnabled(getOrAdd(this.settled, session, () => session.settledMarking()))
  }
}

/** A holder passes those who came after its grant: they may be waiting for it, and it must not wait for them. */
function passesAsHolder({ members }: Waiter, { head, demands }: Queue): boolean {
  return demands.some(({ session }) => {
    const isOlder = (actor: Actor): boolean =>
      (session.grantsBy.get(actor)?.first?.fence ?? Infinity) <= head.wait.fenceAtArrival
    return members.some((member) => {
      const parts = session.partsOf(member)
      return parts.length === 0
        ? isOlder(member.lease)
        : parts.some((part) => isOlder(part.participant ?? member.lease))
    })
  })
}

/** In order, each actor's first waiter in the queue, for the actors that hold something where `blocker` waits. */
function possibleHolders({ home, byActor }: Queue, blocker: Queue): Waiter[] {
  const elsewhere = blocker.demands.flatMap(({ session }) => (session === home ? [] : [...session.grantsBy.keys()]))
  const waiters = [...home.holdingAndWaiting, ...elsewhere].flatMap((actor) => byActor.get(actor)?.first ?? [])
  return waiters.sort(compareWaiters)
}
