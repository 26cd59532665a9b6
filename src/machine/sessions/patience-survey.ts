import { getOrAdd } from '../../base/collections.js'
import type { Stake } from '../../spec/move.js'
import type { Dependencies } from './dependencies.js'
import { isLetThrough, type Order, type Reservation } from './order.js'
import type { Queue } from './queue.js'
import type { SessionQueues } from './session-queues.js'
import type { Session } from './session.js'
import { compareWaiters, type Waiter } from './waiter.js'

/**
 * The queues that hold back, in this session, the head of a queue that could start. Their patience runs.
 *
 * Where the look-ahead or a crowded session hides the answer, a queue is taken to hold somebody back. Patience that
 * runs without need lets later requests pass sooner, whereas patience that failed to run could leave a deadlock.
 */
export function holdingBackIn(session: Session, order: Order, dependencies: Dependencies): Set<Queue> | undefined {
  const { queues } = session
  if (!queues || queues.size === 1 || queues.isStalled) return undefined
  const reservations = order.reservationsIn(session)
  if (reservations.length === 0) return undefined
  const { examined, unexamined } = lastHeadsIn(queues)
  let byStake: Map<Stake, Waiter[]> | undefined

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
    const rivals = (byStake ??= rivalsByStake(session, examined))
    return reservation.demand.claims.some((stake) => {
      for (const [at, rival] of (rivals.get(stake) ?? []).entries()) {
        if (!isLater(rival)) return false
        if (at === queues.lookAhead || isHeldBack(rival, reservation)) return true
      }
      return false
    })
  }
  const reservesElsewhere = ({ queue }: Reservation): boolean =>
    queue.demands.every((demand) => !isVisible(demand.session) || order.wouldBeEnabled(demand))

  const found = reservations.filter((reservation) => holdsBack(reservation) && reservesElsewhere(reservation))
  return found.length > 0 ? new Set(found.map(({ queue }) => queue)) : undefined
}

/**
 * The last few heads of each lane that its free tokens would satisfy. `unexamined` is the latest of those beyond the
 * look-ahead, and nothing is known of the heads before it.
 */
function lastHeadsIn({ lanes, lookAheadInALane: lookAhead }: SessionQueues): {
  examined: Waiter[]
  unexamined?: Waiter
} {
  const examined: Waiter[] = []
  let unexamined: Waiter | undefined
  for (const { first, heads } of lanes.values()) {
    for (const [at, head] of heads.lastFitting(lookAhead + 1, first.timesEnabled()).entries()) {
      if (at < lookAhead) examined.push(head)
      else if (!unexamined || compareWaiters(head, unexamined) > 0) unexamined = head
    }
  }
  return { examined, unexamined }
}

/** Those of the heads that could start in the session, from the back of the order, by what they threaten. */
function rivalsByStake(session: Session, heads: Waiter[]): Map<Stake, Waiter[]> {
  const byStake = new Map<Stake, Waiter[]>()
  for (const head of heads.sort((a, b) => compareWaiters(b, a))) {
    const demand = head.queue.demandIn(session)
    for (const stake of demand.isEnabled() ? demand.threatens : []) getOrAdd(byStake, stake, () => []).push(head)
  }
  return byStake
}
