import type { Lane } from './lane.js'
import type { Order } from './order.js'
import { compareWaiters, type Queue, type Waiter } from './queue.js'
import type { Actor, Session } from './session.js'

/** A waiter that may be granted, and the waiter whose place in the order it takes: itself, unless it is its turn. */
export interface Choice {
  waiter: Waiter
  place: Waiter
}

/** The first waiter that may go, of those last stopped in this session. Any stopped elsewhere are left to that one. */
export function chooseIn(session: Session, order: Order): Choice | undefined {
  let best: Choice | undefined
  for (const lane of session.lanes.values()) {
    if (lane.watching.size === 0 || !lane.demand.isEnabled()) continue
    const choice = chooseInLane(lane, order)
    if (choice && (!best || compareWaiters(choice.place, best.place) < 0)) best = choice
  }
  return best
}

function chooseInLane(lane: Lane, order: Order): Choice | undefined {
  for (let queue = lane.watching.first; queue; queue = lane.watching.above(queue.head.arrival)) {
    const { head, turns } = queue
    const [ahead] = order.ahead(head, lane)
    if (mayGo(head, order)) return { waiter: turns && !ahead ? turns.next : head, place: head }
    if (!ahead) continue
    // What is ahead of this one is ahead of the rest of the lane too, so only holders older than it can go.
    const holder = firstHolder(lane, ahead, order)
    return holder && { waiter: holder, place: holder }
  }
  return undefined
}

function mayGo(waiter: Waiter, order: Order): boolean {
  const { queue } = waiter
  const stoppedIn = queue.shortLane ?? order.blockerOf(waiter)?.lane
  if (stoppedIn) queue.watch(stoppedIn)
  return !stoppedIn
}

function firstHolder(lane: Lane, ahead: Queue, order: Order): Waiter | undefined {
  let first: Waiter | undefined
  for (const actor of holdersOlderThan(ahead, lane)) {
    for (const waiter of lane.byActor.get(actor) ?? []) {
      if (first && waiter.arrival >= first.arrival) break
      // Such a queue has one asker, so none of it can go before its head.
      if (waiter.queue.spansSessions && waiter !== waiter.queue.head) continue
      if (mayGo(waiter, order)) first = waiter
    }
  }
  return first
}

function* holdersOlderThan({ head, demands }: Queue, lane: Lane): Generator<Actor, undefined> {
  const fence = head.wait.fenceAtArrival
  for (const { session } of demands) {
    if (session === lane.demand.session) yield* session.waitingHolders?.upTo(fence) ?? []
    else {
      const fewer = session.grantsBy.size < lane.byActor.size ? session.grantsBy : lane.byActor
      for (const actor of fewer.keys()) if (session.oldestFenceOf(actor) <= fence) yield actor
    }
  }
}
