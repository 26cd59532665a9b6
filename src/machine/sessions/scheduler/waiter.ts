import type { Request, Wait } from '../rows.js'
import type { WaitQueue } from './wait-queue.js'

/** The unit that the scheduler grants: one waiting request, or all the requests of a complete `together` group. */
export interface Waiter {
  members: Request[]
  /** The first of the members. Its row stores the state of the whole waiter. */
  firstRequest: Request
  /** The stored waiting state, which is the `wait` of `firstRequest`. */
  wait: Wait
  priority: number
  /** The arrival number of the request. For a group, this is the number that it was given when it became complete. */
  arrival: number
  queue: WaitQueue
}

/**
 * Compares waiters in the cluster's single order of service: the higher priority first, and then the earlier arrival.
 */
export const compareWaiters = (a: Waiter, b: Waiter): number => b.priority - a.priority || a.arrival - b.arrival
