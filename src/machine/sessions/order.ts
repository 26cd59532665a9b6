import { present } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import { SmallMap } from '../../base/small-map.js'
import type { Marking } from '../../petri/net.js'
import type { Queue } from './queue.js'
import type { Request } from './rows.js'
import type { Actor, Session } from './session.js'
import type { SharedDemand } from './shared-demand.js'
import { compareWaiters, type Waiter } from './waiter.js'

/** A queue that reserves in a session as far as that session can tell, and what it needs there. */
export interface Reservation {
  queue: Queue
  demand: SharedDemand
}

/** Who holds back whom, as things stand. It keeps what it works out, so make a new one after any change. */
export class Order {
  private readonly forecasts = new SmallMap<Session, Marking>()
  private readonly reservations = new SmallMap<Session, Reservation[]>()
  private readonly holdersWaits = new SmallMap<Session, SmallMap<Session, Set<Request>>>()

  /** The reservation of an earlier queue that this waiter may not pass. */
  blockerOf(waiter: Waiter): Reservation | undefined {
    for (const demand of waiter.queue.demands) {
      for (const ahead of this.ahead(waiter, demand)) if (!this.passesAsHolder(waiter, ahead)) return ahead
    }
    return undefined
  }

  /** The earlier reservations that the waiter's demand would disturb, and whose patience has not let the waiter through. */
  *ahead(waiter: Waiter, demand: SharedDemand): Generator<Reservation, undefined> {
    for (const reservation of this.reservationsIn(demand.session)) {
      const { queue } = reservation
      if (compareWaiters(queue.head, waiter) >= 0) return
      if (queue === waiter.queue || isLetThrough(waiter, queue) || !demand.disturbs(reservation.demand)) continue
      if (this.reservesElsewhere(reservation)) yield reservation
    }
  }

  /** Whether the queue's other sessions would be enabled too. If not, it reserves nowhere. */
  reservesElsewhere({ queue, demand }: Reservation): boolean {
    return queue.demands.every((other) => other === demand || this.wouldBeEnabled(other))
  }

  /** The queues that reserve in the session: the first few of each lane, in order. Each counts only if it `reservesElsewhere`. */
  reservationsIn(session: Session): Reservation[] {
    const { queues } = session
    // A single queue has nobody to hold back.
    if (!queues || queues.size === 1) return []
    return getOrAdd(this.reservations, session, () => {
      const found: Reservation[] = []
      for (const { first, heads } of queues.lanes.values()) {
        if (!this.wouldBeEnabled(first)) continue
        for (const { queue } of heads.firstReserving(queues.lookAheadInALane, first.timesEnabled())) {
          const demand = queue.demandIn(session)
          if ((queue.insists || !demand.isEnabled()) && this.wouldBeEnabled(demand)) found.push({ queue, demand })
        }
      }
      return queues.lanes.size > 1 ? found.sort((a, b) => compareWaiters(a.queue.head, b.queue.head)) : found
    })
  }

  /** Whether the demand would be enabled once the running actions of its session have finished. */
  wouldBeEnabled(demand: SharedDemand): boolean {
    return demand.isEnabledInForecast(this.forecastOf(demand.session))
  }

  forecastOf(session: Session): Marking {
    return getOrAdd(this.forecasts, session, () => present(session.queues, "the session's queues").forecast())
  }

  /** A holder passes those who came after its grant: they may be waiting for it, and it must not wait for them. */
  passesAsHolder({ members }: Waiter, { queue, demand: { session: contested } }: Reservation): boolean {
    return queue.demands.some(({ session }) =>
      members.some((member) => {
        const parts = session.partsOf(member)
        const actors = parts.length === 0 ? [member.lease] : parts.map((part) => part.participant ?? member.lease)
        const holds = actors.some((actor) => session.oldestFenceOf(actor) <= queue.head.wait.fenceAtArrival)
        return holds && this.isConsidered(member, contested, session)
      }),
    )
  }

  /** Requests among which are all that pass the reservation as holders. Some may be listed twice. */
  *possiblePassers({ queue, demand }: Reservation): Generator<Request, undefined> {
    for (const { session } of queue.demands) {
      yield* waitsOfHolders(demand.session, session, queue.head.wait.fenceAtArrival)
    }
  }

  /** Whether the request is within the look-ahead of the rule on holders. */
  private isConsidered(request: Request, contested: Session, held: Session): boolean {
    if (contested.queues?.lookAhead === Infinity) return true
    const byHeld = getOrAdd(this.holdersWaits, contested, () => new SmallMap<Session, Set<Request>>())
    return getOrAdd(byHeld, held, () => new Set(waitsOfHolders(contested, held, Infinity))).has(request)
  }
}

/** Whether the waiter was waiting when the queue's patience last ran out. */
export function isLetThrough({ arrival }: Waiter, queue: Queue): boolean {
  return arrival <= passThroughOf(queue)
}

/** The latest arrival that may pass the queue, because the queue's patience ran out after it. */
export const passThroughOf = ({ head }: Queue): number => head.wait.patience?.passThrough ?? 0

/**
 * The first few waits in the contested session of the actors that have a grant up to a fence in the session `held`, from
 * the oldest grant on. A holder that is overlooked passes once those before it have, or when patience runs out.
 */
function* waitsOfHolders(contested: Session, held: Session, newestFence: number): Generator<Request, undefined> {
  const lookAhead = contested.queues?.lookAhead ?? 0
  let left = lookAhead * lookAhead
  for (const actors of waitingHolders(contested, held, newestFence, lookAhead)) {
    if (left <= 0) return
    for (const actor of actors) {
      const waits = contested.waitsBy.get(actor)?.take(-Infinity, lookAhead) ?? []
      left -= waits.length
      yield* waits
    }
  }
}

/**
 * The actors that hold in one session and wait in the other, in sets that are considered whole, since a set has no order.
 * Two different sessions are compared only if one of them has few actors.
 */
function waitingHolders(contested: Session, held: Session, newest: number, few: number): Iterable<Iterable<Actor>> {
  if (held === contested) return held.waitingHolders?.upTo(newest) ?? []
  const { waitsBy } = contested
  if (waitsBy.size > few && (held.grantsBy.size > few || held.queues?.isCrowded)) return []
  const fewer = held.grantsBy.size < waitsBy.size ? held.grantsBy : waitsBy
  return [[...fewer.keys()].filter((actor) => held.grantsBy.has(actor) && held.oldestFenceOf(actor) <= newest)]
}
