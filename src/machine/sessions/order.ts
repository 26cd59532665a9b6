import { present } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import type { Ranked } from '../../base/ranked.js'
import { SmallMap } from '../../base/small-map.js'
import type { Marking } from '../../petri/net.js'
import type { Demand } from './demand.js'
import type { Lane } from './lane.js'
import { compareQueues, compareWaiters, type Queue, type Waiter } from './queue.js'
import type { Session } from './session.js'

/** The queues of a lane that reserve, as far as the lane's own session can tell. */
interface Reservation {
  demand: Demand
  queues: Ranked<Queue>
}

/** Who holds back whom, as things stand. It keeps what it works out, so make a new one after any change. */
export class Order {
  private readonly settled = new SmallMap<Session, Marking>()
  private readonly reservations = new SmallMap<Session, Reservation[]>()

  /** A queue that this waiter may not pass, and the waiter's lane in which they meet. */
  blockerOf(waiter: Waiter): { queue: Queue; lane: Lane } | undefined {
    for (const lane of waiter.queue.lanes) {
      for (const queue of this.ahead(waiter, lane)) if (!passesAsHolder(waiter, queue)) return { queue, lane }
    }
    return undefined
  }

  /** The earlier queues that reserve what this waiter would disturb, and whose patience has not let it through. */
  *ahead(waiter: Waiter, { demand, queues }: Lane): Generator<Queue, undefined> {
    // The only queue here is the waiter's own.
    if (demand.session.lanes.size === 1 && queues.size === 1) return
    for (const reservation of this.reservationsIn(demand.session)) {
      if (!demand.disturbs(reservation.demand)) continue
      for (const queue of reservation.queues) {
        if (compareWaiters(queue.head, waiter) >= 0) break
        if (queue === waiter.queue || isLetThrough(waiter, queue)) continue
        if (this.reserves(queue, demand.session)) yield queue
      }
    }
  }

  /** In order, since replies name the first blocker and are replicated. */
  reservationsIn(session: Session): Reservation[] {
    const firstOf = ({ queues }: Reservation): Queue => present(queues.first, 'a queue')
    return getOrAdd(this.reservations, session, () =>
      session.lanes
        .values()
        .map(({ demand, queues, insisting }) => ({ demand, queues: demand.isEnabled() ? insisting : queues }))
        .filter(({ demand, queues }) => queues.size > 0 && this.wouldBeEnabled(demand))
        .sort((a, b) => compareQueues(firstOf(a), firstOf(b))),
    )
  }

  /** For a queue of one of the session's reservations: whether its other sessions agree. */
  reserves(queue: Queue, session: Session): boolean {
    session.dependOn(queue)
    return queue.demands.every((demand) => demand.session === session || this.wouldBeEnabled(demand))
  }

  private wouldBeEnabled(demand: Demand): boolean {
    const { session } = demand
    return demand.isEnabled(getOrAdd(this.settled, session, () => session.settledMarking()))
  }
}

/** It was waiting when the queue's patience last ran out. */
export function isLetThrough({ arrival }: Waiter, { head }: Queue): boolean {
  return arrival <= (head.wait.patience?.passThrough ?? 0)
}

/** A holder passes those who came after its grant: they may be waiting for it, and it must not wait for them. */
export function passesAsHolder({ members }: Waiter, { head, demands }: Queue): boolean {
  return demands.some(({ session }) =>
    members.some((member) => {
      const parts = session.partsOf(member)
      const actors = parts.length === 0 ? [member.lease] : parts.map((part) => part.participant ?? member.lease)
      return actors.some((actor) => session.oldestFenceOf(actor) <= head.wait.fenceAtArrival)
    }),
  )
}
