import { getOrAdd } from '../../base/collections.js'
import type { Stake } from '../../spec/move.js'
import type { Dependencies } from './dependencies.js'
import { isLetThrough, type Order, type Reservation } from './order.js'
import type { Queue } from './queue.js'
import type { SessionQueues } from './session-queues.js'
import type { Session } from './session.js'
import { compareWaiters, type Waiter } from './waiter.js'

/** The heads of queues that could start as far as one session can tell. */
interface Rivals {
  /** From the back of the order, by what they threaten. */
  byStake: Map<Stake, Waiter[]>
  /** The latest head that is beyond the look-ahead. Nothing is known of the heads before it. */
  unexamined: Waiter | undefined
}

/**
 * The queues that hold back, in this session, the head of a queue that could start. Their patience runs.
 *
 * Where the look-ahead or a crowded session hides the answer, a queue is taken to hold somebody back. Patience that
 * runs without need lets later requests pass sooner, whereas patience that failed to run could leave a deadlock.
 */
export function holdingBackIn(session: Session, order: Order, dependencies: Dependencies): Set<Queue> | undefined {
  const { queues } = session
  if (!queues || queues.size === 1 || !queues.lanes.values().some(({ first }) => first.isEnabled())) return undefined
  const reservations = order.reservationsIn(session)
  if (reservations.length === 0) return undefined
  const { byStake, unexamined } = rivalsIn(session, queues)

  const isVisible = (other: Session): boolean => {
    if (other !== session && other.queues?.isCrowded) return false
    dependencies.add(session, other, { kind: 'unchanged' })
    return true
  }
  const isHeldBack = (rival: Waiter, reservation: Reservation): boolean =>
    !isLetThrough(rival, reservation.queue) &&
    rival.queue.demands.every(
      (demand) => demand.session === session || !isVisible(demand.session) || demand.isEnabled(),
    ) &&
    !(
      reservation.queue.demands.every((demand) => isVisible(demand.session)) && order.passesAsHolder(rival, reservation)
    )
  const holdsBack = (reservation: Reservation): boolean => {
    const isLater = (rival: Waiter): boolean => compareWaiters(rival, reservation.queue.head) > 0
    if (unexamined && isLater(unexamined)) return true
    return reservation.demand.claims.some((stake) => {
      for (const [examined, rival] of (byStake.get(stake) ?? []).entries()) {
        if (!isLater(rival)) return false
        if (examined === queues.lookAhead || isHeldBack(rival, reservation)) return true
      }
      return false
    })
  }
  const reservesElsewhere = ({ queue }: Reservation): boolean =>
    queue.demands.every((demand) => !isVisible(demand.session) || order.wouldBeEnabled(demand))

  const found = reservations.filter((reservation) => holdsBack(reservation) && reservesElsewhere(reservation))
  return found.length > 0 ? new Set(found.map(({ queue }) => queue)) : undefined
}

function rivalsIn(session: Session, { lanes, lookAhead }: SessionQueues): Rivals {
  const examined: Waiter[] = []
  let unexamined: Waiter | undefined
  for (const { first, heads } of lanes.values()) {
    for (const [at, head] of heads.lastFitting(lookAhead + 1, first.timesEnabled()).entries()) {
      if (at < lookAhead) examined.push(head)
      else if (!unexamined || compareWaiters(head, unexamined) > 0) unexamined = head
    }
  }
  const byStake = new Map<Stake, Waiter[]>()
  for (const head of examined.sort((a, b) => compareWaiters(b, a))) {
    const demand = head.queue.demandIn(session)
    for (const stake of demand.isEnabled() ? demand.threatens : []) getOrAdd(byStake, stake, () => []).push(head)
  }
  return { byStake, unexamined }
}
