import { getOrAdd } from '../../../base/collections.js'
import type { ConflictKey } from '../../../spec/action.js'
import type { Session } from '../session.js'
import type { Dependencies } from './dependencies.js'
import { mayPassAfterPatience, type ReservationRules, type Reservation } from './reservation-rules.js'
import { compareWaiters } from './service-order.js'
import { queuesOf, type SessionQueues } from './session-queues.js'
import type { Waiter, WaitQueue } from './wait-queue.js'

/**
 * Returns the queues whose reservations in this session hold back the head of a queue that could otherwise start. The
 * patience of these queues must run.
 *
 * Where the look-ahead or a crowded session hides the answer, a queue is assumed to hold somebody back. That is the
 * safe error: patience that runs needlessly only lets later requests pass sooner, whereas patience that failed to run
 * could leave a deadlock.
 */
export function queuesHoldingBackIn(
  session: Session,
  rules: ReservationRules,
  dependencies: Dependencies,
): Set<WaitQueue> | undefined {
  const queues = queuesOf(session)
  if (!queues || queues.size === 1 || queues.isStalled) return undefined
  const reservations = rules.reservationsIn(session).filter(({ isClaim }) => !isClaim)
  if (reservations.length === 0) return undefined
  const { examined, unexamined } = lastHeadsIn(queues)
  let byConflictKey: Map<ConflictKey, Waiter[]> | undefined

  // Another session may be read only if it is not crowded. Reading it makes this session depend on it.
  const isVisible = (other: Session): boolean => {
    if (other !== session && other.queues?.isCrowded) return false
    dependencies.add(session, other, { kind: 'unchanged' })
    return true
  }
  const isHeldBack = (competitor: Waiter, reservation: Reservation): boolean =>
    !mayPassAfterPatience(competitor, reservation) &&
    competitor.queue.demands.every(
      (demand) => demand.session === session || !isVisible(demand.session) || demand.isEnabled(),
    ) &&
    !(
      reservation.queue.demands.every((demand) => isVisible(demand.session)) &&
      rules.passesAsHolder(competitor, reservation)
    )
  const holdsBack = (reservation: Reservation): boolean => {
    const isLater = (competitor: Waiter): boolean => compareWaiters(competitor, reservation.queue.head) > 0
    if (unexamined && isLater(unexamined)) return true
    const competitors = (byConflictKey ??= headsByConflictKey(session, examined))
    return reservation.readSet.some((conflictKey) => {
      for (const [at, competitor] of (competitors.get(conflictKey) ?? []).entries()) {
        if (!isLater(competitor)) return false
        if (at === queues.lookAhead || isHeldBack(competitor, reservation)) return true
      }
      return false
    })
  }
  const reservesElsewhere = ({ queue, demand: reserved }: Reservation): boolean =>
    queue.demands.every((demand) => !isVisible(demand.session) || rules.supports(demand, reserved))

  const found = reservations.filter((reservation) => holdsBack(reservation) && reservesElsewhere(reservation))
  return found.length > 0 ? new Set(found.map(({ queue }) => queue)) : undefined
}

/**
 * Returns, as `examined`, the last few heads of each bucket whose counts the free tokens would satisfy. `unexamined` is
 * the latest such head beyond the look-ahead. Nothing is known about the heads that are earlier than it.
 */
function lastHeadsIn({ buckets, lookAheadPerBucket: lookAhead }: SessionQueues): {
  examined: Waiter[]
  unexamined?: Waiter
} {
  const examined: Waiter[] = []
  let unexamined: Waiter | undefined
  for (const { rootDemand, heads } of buckets.values()) {
    for (const [at, head] of heads.lastFitting(lookAhead + 1, rootDemand.timesEnabled()).entries()) {
      if (at < lookAhead) examined.push(head)
      else if (!unexamined || compareWaiters(head, unexamined) > 0) unexamined = head
    }
  }
  return { examined, unexamined }
}

/**
 * Lists the heads that are enabled in the session under each key of their write sets, beginning with the latest head.
 */
function headsByConflictKey(session: Session, heads: Waiter[]): Map<ConflictKey, Waiter[]> {
  const byConflictKey = new Map<ConflictKey, Waiter[]>()
  for (const head of heads.sort((a, b) => compareWaiters(b, a))) {
    const demand = head.queue.demandIn(session)
    for (const conflictKey of demand.isEnabled() ? demand.writeSet : [])
      getOrAdd(byConflictKey, conflictKey, () => []).push(head)
  }
  return byConflictKey
}
