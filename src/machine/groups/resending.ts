import { getOrAdd } from '../../base/collections.js'
import { PetrelError } from '../../wire/errors.js'
import { describeUnmatched } from '../../wire/groups.js'
import { LIMITS } from '../../wire/limits.js'
import { placeBytes } from '../memory/mail-sizes.js'
import { sumOf } from '../memory/sizing.js'
import type { Engine } from '../queue/engine.js'
import type { Item } from '../queue/queues.js'
import type { Group } from './group.js'

/** One operation adds at most this many messages to backlogs. A single message always fits, since it enters each group once. */
const MOST_DELIVERIES = LIMITS.groups

interface ResendPlan {
  moves: { item: Item; to: Group[] }[]
  /** The emitted messages that stay parked, because their topics still match no group. */
  unmatched: Item[]
}

/**
 * Decides where each parked message goes, and changes nothing. A message that failed returns to its own group, and an
 * emitted one is routed by its topic again. Messages that the caller has named by id are resent all together or not at all.
 */
export function planResend(
  group: Group,
  items: Item[],
  { areNamed, matching }: { areNamed: boolean; matching: (topic: string) => Group[] },
  { messages, memory }: Engine,
): ResendPlan {
  const plan: ResendPlan = { moves: [], unmatched: [] }
  const byTopic = new Map<string, Group[]>()
  let deliveries = 0
  for (const item of items) {
    const topic = messages.get(item.id).origin
    const to = item.unmatched ? getOrAdd(byTopic, topic, () => matching(topic)) : [group]
    deliveries += to.length
    if (deliveries > MOST_DELIVERIES) {
      if (!areNamed) break
      throw new PetrelError('LIMIT', `this would make over ${MOST_DELIVERIES} deliveries; resend fewer ids at once`)
    }
    if (to.length > 0) plan.moves.push({ item, to })
    else if (!areNamed) plan.unmatched.push(item)
    else throw new PetrelError('NOT_FOUND', `${describeUnmatched(topic)} of message ${item.id}, so nothing was resent`)
  }
  // The first group takes over the place that the message had among the parked ones.
  const addedBytes = sumOf(plan.moves, ({ to }) => sumOf(to.slice(1), ({ key }) => placeBytes(key)))
  if (addedBytes > 0) memory.checkGrowth(addedBytes)
  return plan
}
