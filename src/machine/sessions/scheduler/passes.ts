// Decides when a waiter that needs several places stops reserving only those that it lacks. These are the rules of
// cluster version 2, and README.md in this folder explains why they let no waiter starve.
import { assertDefined } from '../../../base/assert.js'
import { getOrAdd } from '../../../base/collections.js'
import type { ConflictKey } from '../../../spec/action.js'
import { compareWaiters } from './service-order.js'
import { queuesOf } from './session-queues.js'
import type { SharedDemand } from './shared-demand.js'
import type { Waiter } from './wait-queue.js'

/**
 * Returns the heads that a waiter passes by being granted, each with its new value of `Wait.lacked`. A head whose value
 * stays the same is left out. Call this before the grant changes any marking.
 */
export function passesBy(passer: Waiter): [passed: Waiter, lacked: number[]][] {
  const heads = headsPassedBy(passer)
  if (!heads) return []
  const cache = new Map<SharedDemand, ConflictKey[]>()
  const changes: [Waiter, number[]][] = []
  for (const head of heads) {
    const lackedNow: number[] = []
    let offset = 0
    for (const demand of head.queue.demands) {
      const lacking = getOrAdd(cache, demand, () => demand.lacking())
      for (const key of lacking) lackedNow.push(offset + demand.readSet.indexOf(key))
      offset += demand.readSet.length
    }
    const before = head.wait.lacked
    const stillLacked = before ? before.filter((need) => lackedNow.includes(need)) : lackedNow
    // A head that lacks nothing when it is first passed is only held back by an earlier waiter, which is no loss.
    if (stillLacked.length !== (before?.length ?? 0)) changes.push([head, stillLacked])
  }
  return changes
}

/** Returns the earlier heads that the waiter's grant can disable, from the first few of each list of each bucket. */
function headsPassedBy(passer: Waiter): Set<Waiter> | undefined {
  let passed: Set<Waiter> | undefined
  for (const demand of passer.queue.demands) {
    const { session } = demand
    const { buckets, lookAheadPerBucket } = assertDefined(queuesOf(session), "the session's queues")
    for (const bucket of buckets.values()) {
      if (!bucket.passable || !(bucket.hasSeveralActions || demand.canDisable(bucket.rootDemand))) continue
      for (const heads of [bucket.passable.lackingHere, bucket.passable.lackingElsewhere]) {
        let left = lookAheadPerBucket
        for (const head of heads) {
          if (left-- === 0 || compareWaiters(head, passer) >= 0) break
          if (demand.canDisable(head.queue.demandIn(session))) (passed ??= new Set()).add(head)
        }
      }
    }
  }
  return passed
}
