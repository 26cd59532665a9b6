import { PetrelError } from '../../../api/errors.js'
import { describeUnmatched } from '../../../api/groups.js'
import { LIMITS } from '../../../api/limits.js'
import { getOrAdd } from '../../../base/collections.js'
import { queueItemBytes } from '../../memory/messaging-sizes.js'
import { sumOf } from '../../memory/sizing.js'
import type { MessageBroker } from '../broker.js'
import type { QueueItem } from '../rows.js'
import type { Group } from './group.js'

/**
 * The most messages that one operation adds to backlogs. A single message always fits, because it enters each group
 * once.
 */
const MAX_DELIVERIES = LIMITS.groups
/** The most routing steps that one operation takes. A full page of messages with ordinary topics takes far fewer. */
const MAX_ROUTING_STEPS = 100_000
/** Routing one message takes about this many steps, besides those of matching its topic. */
const STEPS_PER_MESSAGE = 16
const ROUTING_STEPS_PER_UNIT = 128

interface Routing {
  /** Whether the caller has named the messages by their ids. */
  areNamed: boolean
  matching: (topic: string, cost: { steps: number }) => Group[]
}

interface ResendPlan {
  moves: { item: QueueItem; to: Group[] }[]
  /** The emitted messages that stay parked, because their topics still match no group. */
  unmatched: QueueItem[]
}

/**
 * Decides where each parked message goes. The function charges the work limit, but changes no state. A message that
 * failed returns to its own group, and an emitted message is routed by its topic again. Messages that the caller has
 * named by id are resent all together or not at all.
 */
export function planResend(
  group: Group,
  items: QueueItem[],
  { areNamed, matching }: Routing,
  { messages, memory, work }: MessageBroker,
): ResendPlan {
  const plan: ResendPlan = { moves: [], unmatched: [] }
  const byTopic = new Map<string, Group[]>()
  let deliveries = 0
  let steps = 0
  const route = (topic: string): Group[] => {
    const cost = { steps: STEPS_PER_MESSAGE }
    const groups = getOrAdd(byTopic, topic, () => matching(topic, cost))
    steps += cost.steps
    work.spend(cost.steps / ROUTING_STEPS_PER_UNIT)
    return groups
  }
  for (const item of items) {
    if (steps > MAX_ROUTING_STEPS) {
      if (!areNamed) break
      throw new PetrelError('LIMIT', 'matching the topics of these messages takes too long; resend fewer ids at once')
    }
    const topic = messages.get(item.id).origin
    const to = item.unmatched ? route(topic) : [group]
    deliveries += to.length
    if (deliveries > MAX_DELIVERIES) {
      if (!areNamed) break
      throw new PetrelError('LIMIT', `this would make over ${MAX_DELIVERIES} deliveries; resend fewer ids at once`)
    }
    if (to.length > 0) plan.moves.push({ item, to })
    else if (!areNamed) plan.unmatched.push(item)
    else throw new PetrelError('NOT_FOUND', `${describeUnmatched(topic)} of message ${item.id}, so nothing was resent`)
  }
  // The first group takes over the place that the message had among the parked ones.
  const addedBytes = sumOf(plan.moves, ({ to }) => sumOf(to.slice(1), ({ key }) => queueItemBytes(key)))
  if (addedBytes > 0) memory.checkGrowth(addedBytes)
  return plan
}
