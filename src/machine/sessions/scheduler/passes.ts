// Decides when a waiter that needs several places stops reserving only those that it lacks. These are the rules of
// cluster version 2, and README.md in this folder explains why they let no waiter starve.
import { assertDefined } from '../../../base/assert.js'
import { getOrAdd } from '../../../base/collections.js'
import type { ConflictKey } from '../../../spec/action.js'
import { compareWaiters } from './service-order.js'
import { queuesOf } from './session-queues.js'
import type { SharedDemand } from './shared-demand.js'
import type { Waiter } from './wait-queue.js'

/** Heads share their demands, and a demand with a guard is slow to examine, so each is examined once for a grant. */
type LackingCache = Map<SharedDemand, ConflictKey[]>

/**
 * Returns the heads that a waiter passes by being granted, each with its new value of `Wait.lacked`. A head whose value
 * stays the same is left out. Call this before the grant changes any marking.
 */
export function passesBy(passer: Waiter): [passed: Waiter, lacked: number[]][] {
  const heads = headsPassedBy(passer)
  if (!heads) return []
  const cache: LackingCache = new Map()
  const changes: [Waiter, number[]][] = []
  for (const head of heads) {
    const before = head.wait.lacked
    if (before?.every((need) => lacks(head, need, cache))) continue
    const stillLacked = (before ?? needsOf(head)).filter((need) => lacks(head, need, cache))
    // A head that lacks nothing when it is first passed is only held back by an earlier waiter, which is no loss.
    if (stillLacked.length !== (before?.length ?? 0)) changes.push([head, stillLacked])
  }
  return changes
}

/** Returns all the indexes that the waiter's `Wait.lacked` can have. */
function needsOf({ queue }: Waiter): number[] {
  const needs: number[] = []
  for (const { readSet } of queue.demands) for (let left = readSet.length; left > 0; left--) needs.push(needs.length)
  return needs
}

/** Whether the waiter now lacks the place that has this index in `Wait.lacked`. */
function lacks({ queue }: Waiter, need: number, cache: LackingCache): boolean {
  for (const demand of queue.demands) {
    const key = demand.readSet[need]
    if (key !== undefined) return getOrAdd(cache, demand, () => demand.lacking()).includes(key)
    need -= demand.readSet.length
  }
  return false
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
        heads.visitWhile((head) => {
          if (left-- === 0 || compareWaiters(head, passer) >= 0) return false
          if (demand.canDisable(head.queue.demandIn(session))) (passed ??= new Set()).add(head)
          return true
        })
      }
    }
  }
  return passed
}
