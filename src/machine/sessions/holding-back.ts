import type { Lane } from './lane.js'
import { isLetThrough, type Order, passesAsHolder } from './order.js'
import { compareQueues, type Queue } from './queue.js'
import type { Session } from './session.js'

/** The queues that hold back, in this session, the head of a queue that could start. Their patience runs. */
export function holdingBackIn(session: Session, order: Order): Set<Queue> | undefined {
  const enabled = session.lanes.values().filter(({ demand }) => demand.isEnabled())
  if (enabled.length === 0) return undefined
  const found = new Set<Queue>()
  for (const { demand, queues } of order.reservationsIn(session)) {
    const rivals = enabled.filter((lane) => lane.demand.disturbs(demand))
    for (const queue of queues) {
      if (rivals.every((lane) => enabledBehind(queue, lane).next().done)) break
      if (order.reserves(queue, session) && rivals.some((lane) => holdsBack(queue, lane))) found.add(queue)
    }
  }
  return found
}

/** Wakes the queues that slept on this session and could now start, and returns them. */
export function wakeIn({ lanes }: Session): Queue[] {
  const waking = lanes.values().filter(({ asleep, demand }) => asleep.size > 0 && demand.isEnabled())
  if (waking.length === 0) return []
  return waking
    .flatMap(({ asleep }) => [...asleep])
    .filter((queue) => {
      const short = queue.shortLane
      queue.sleepOn(short)
      return !short
    })
}

function holdsBack(queue: Queue, lane: Lane): boolean {
  for (const later of enabledBehind(queue, lane)) {
    if (isLetThrough(later.head, queue)) break
    if (passesAsHolder(later.head, queue)) continue
    lane.demand.session.dependOn(later)
    return true
  }
  return false
}

/** From the back of the lane. Those that turn out to be short in another session go to sleep on it. */
function* enabledBehind(queue: Queue, { awake }: Lane): Generator<Queue, undefined> {
  for (let later = awake.last; later && compareQueues(queue, later) < 0; later = awake.below(later.head.arrival)) {
    const short = later.shortLane
    if (short) later.sleepOn(short)
    else yield later
  }
}
