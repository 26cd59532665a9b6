import type { Queue } from './queue.js'
import type { Request, Wait } from './rows.js'

/** One place in the order: a request, or the requests of a complete `together` group. */
export interface Waiter {
  members: Request[]
  /** The first member, whose row keeps the waiter's state. */
  lead: Request
  wait: Wait
  priority: number
  arrival: number
  queue: Queue
}

/** The cluster's one order of waiters: by priority, and then by arrival. */
export const compareWaiters = (a: Waiter, b: Waiter): number => b.priority - a.priority || a.arrival - b.arrival
