import { assertDefined } from '../../../base/assert.js'
import { getOrAdd } from '../../../base/collections.js'
import { SmallMap } from '../../../base/small-map.js'
import type { Marking } from '../../../petri/net.js'
import type { ConflictKey } from '../../../spec/action.js'
import type { Actor, Request } from '../rows.js'
import type { Session } from '../session.js'
import { hasClaims } from './pace.js'
import { compareWaiters } from './service-order.js'
import { queuesOf } from './session-queues.js'
import type { SharedDemand } from './shared-demand.js'
import type { Waiter, WaitQueue } from './wait-queue.js'

/**
 * A queue that reserves in one session, with its demand there. Only that session has been checked, so the reservation
 * is in force only if `reservesElsewhere` is true as well.
 */
export interface Reservation {
  queue: WaitQueue
  demand: SharedDemand
  /** The part of the demand's read set that is reserved. */
  readSet: ConflictKey[]
  /** Whether this is a turn's claim on a rate. A claim ends by itself, so neither holders nor patience pass it. */
  isClaim: boolean
}

/**
 * Decides which waiters are held back by the reservations of earlier waiters. README.md in this folder lists the rules.
 *
 * An instance caches forecasts and reservations, so create a new one after any change to a marking or a queue.
 */
export class ReservationRules {
  private readonly forecasts = new SmallMap<Session, Marking>()
  private readonly reservations = new SmallMap<Session, Reservation[]>()
  /** The cached results of `waitsOfHolders`, by the contested session and then by the session in which they hold. */
  private readonly holdersWaits = new SmallMap<Session, SmallMap<Session, Set<Request>>>()

  /** Returns a reservation that holds the waiter back, or undefined if the waiter may be granted once it is enabled. */
  blockerOf(waiter: Waiter): Reservation | undefined {
    for (const demand of waiter.queue.demands) {
      for (const ahead of this.reservationsAhead(waiter, demand)) if (!this.passesAsHolder(waiter, ahead)) return ahead
    }
    return undefined
  }

  /**
   * Yields the earlier reservations that the waiter's demand can disable, except those that the waiter may pass because
   * their patience ran out.
   */
  *reservationsAhead(waiter: Waiter, demand: SharedDemand): Generator<Reservation, undefined> {
    for (const reservation of this.reservationsIn(demand.session)) {
      const { queue } = reservation
      if (compareWaiters(queue.head, waiter) >= 0) return
      if (queue === waiter.queue || mayPassAfterPatience(waiter, reservation) || !demand.canDisable(reservation))
        continue
      if (this.reservesElsewhere(reservation)) yield reservation
    }
  }

  /** Whether the queue's demands in its other sessions all let the reservation be in force. */
  reservesElsewhere({ queue, demand }: Reservation): boolean {
    return queue.demands.every((other) => other === demand || this.supports(other, demand))
  }

  /**
   * Whether one demand of a queue lets it reserve another. The forecast must enable the first demand. If that demand is
   * in a rate and the reserved one is not, it must be enabled already, or a long wait for the rate would idle the rest.
   */
  supports(other: SharedDemand, reserved: SharedDemand): boolean {
    return this.wouldBeEnabled(other) && (!mustComeFirst(other, reserved) || other.isEnabled())
  }

  /**
   * Returns the reservations in a session in the order of service, from the first few queues of each bucket. A
   * reservation is in force only if `reservesElsewhere` is true for it.
   */
  reservationsIn(session: Session): Reservation[] {
    const queues = queuesOf(session)
    // A session's only queue has no other queue to hold back.
    if (!queues || queues.size === 1) return []
    return getOrAdd(this.reservations, session, () => {
      const found: Reservation[] = []
      const isClaiming = (head: Waiter): boolean => hasClaims(session) && head.wait.turn != null
      for (const { rootDemand, heads } of queues.buckets.values()) {
        if (!this.wouldBeEnabled(rootDemand)) continue
        const reserving = heads.firstReserving(queues.lookAheadPerBucket, rootDemand.timesEnabled())
        const claiming = hasClaims(session) ? heads.first(queues.lookAheadPerBucket).filter(isClaiming) : undefined
        for (const head of claiming ? new Set([...claiming, ...reserving]) : reserving) {
          const { queue } = head
          const [demand, isClaim] = [queue.demandIn(session), isClaiming(head)]
          if (!(isClaim || queue.reservesEverywhere || !demand.isEnabled()) || !this.wouldBeEnabled(demand)) continue
          const readSet = queues.reservesByPlace && !isClaim ? placesReservedBy(queue, demand) : demand.readSet
          found.push({ queue, demand, readSet, isClaim })
        }
      }
      const isSorted = queues.buckets.size === 1 && !hasClaims(session)
      return isSorted ? found : found.sort((a, b) => compareWaiters(a.queue.head, b.queue.head))
    })
  }

  /** Whether the demand would be enabled once the running actions of its session have finished. */
  wouldBeEnabled(demand: SharedDemand): boolean {
    return demand.isEnabledInForecast(this.forecastOf(demand.session))
  }

  forecastOf(session: Session): Marking {
    return getOrAdd(this.forecasts, session, () => assertDefined(session.queues, "the session's queues").forecast())
  }

  /**
   * Whether the waiter may pass the reservation because it holds a grant that is older than the reserving waiter, in a
   * session that the reserving waiter names. Without this rule, queueing could deadlock:
   *
   * 1. A holds one of a semaphore's two permits.
   * 2. B asks for both permits, and reserves.
   * 3. A needs a second permit before it can finish. A would wait behind B, which waits for A's first permit.
   */
  passesAsHolder({ members }: Waiter, { queue, demand: { session: contested }, isClaim }: Reservation): boolean {
    if (isClaim) return false
    return queue.demands.some(({ session }) =>
      members.some((member) => {
        const parts = session.partsOf(member)
        const actors = parts.length === 0 ? [member.lease] : parts.map((part) => part.participant ?? member.lease)
        const holds = actors.some((actor) => session.oldestFenceOf(actor) <= queue.head.wait.fenceAtArrival)
        return holds && this.isConsidered(member, contested, session)
      }),
    )
  }

  /** Yields every request that passes the reservation as a holder. It may also yield other requests, and duplicates. */
  *possiblePassers({ queue, demand, isClaim }: Reservation): Generator<Request, undefined> {
    if (isClaim) return
    for (const { session } of queue.demands) {
      yield* waitsOfHolders(demand.session, session, queue.head.wait.fenceAtArrival)
    }
  }

  /** Whether the request is among the waits that the rule on holders considers, given the look-ahead. */
  private isConsidered(request: Request, contested: Session, held: Session): boolean {
    if (contested.queues?.lookAhead === Infinity) return true
    const byHeld = getOrAdd(this.holdersWaits, contested, () => new SmallMap<Session, Set<Request>>())
    return getOrAdd(byHeld, held, () => new Set(waitsOfHolders(contested, held, Infinity))).has(request)
  }
}

/** Whether the first demand is in a session that delays tokens, as a rate does, and the second is not. */
export const mustComeFirst = (first: SharedDemand, second: SharedDemand): boolean =>
  first.session.delaysTokens && !second.session.delaysTokens

/**
 * Returns the part of a demand's read set that its queue reserves. A demand that preempts reserves all of it, because
 * otherwise later requests could take a place, only to be revoked for it.
 */
function placesReservedBy(queue: WaitQueue, demand: SharedDemand): ConflictKey[] {
  const reservesAll = demand.readSet.length <= 1 || queue.hasMissedItsPlaces || demand.preempts.length > 0
  return reservesAll ? demand.readSet : demand.lacking()
}

/** Whether the waiter was already waiting when the reserver's patience last ran out, and may therefore pass it. */
export function mayPassAfterPatience({ arrival }: Waiter, reservation: Reservation): boolean {
  return arrival <= passThroughOf(reservation)
}

/** Returns the latest arrival number that may pass the reservation because patience has run out, or 0 if none may. */
export const passThroughOf = ({ queue, isClaim }: Reservation): number =>
  isClaim ? 0 : (queue.head.wait.patience?.passThrough ?? 0)

/**
 * Yields waits in the session `contested` whose actors hold a grant in the session `held`, with a fence up to
 * `newestFence`. The look-ahead bounds their number. A holder that is left out passes once the holders before it have
 * been granted, or when patience runs out.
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
 * Returns actors that hold in `held` and may be waiting in `contested`. The actors come in sets, and the caller must
 * use each set whole, because the order within a set differs between replicas. For one session the sets come from the
 * oldest grant on. Two different sessions are compared only if one of them has few actors, since that takes a scan.
 */
function waitingHolders(contested: Session, held: Session, newest: number, few: number): Iterable<Iterable<Actor>> {
  if (held === contested) return held.waitingHolders?.upTo(newest) ?? []
  const { waitsBy } = contested
  if (waitsBy.size > few && (held.grantsBy.size > few || held.queues?.isCrowded)) return []
  const fewer = held.grantsBy.size < waitsBy.size ? held.grantsBy : waitsBy
  return [[...fewer.keys()].filter((actor) => held.grantsBy.has(actor) && held.oldestFenceOf(actor) <= newest)]
}
