import type { SortedList } from '../../base/sorted-list.js'
import { QueueTree } from './queue-tree.js'
import type { SharedDemand } from './shared-demand.js'
import type { Waiter } from './waiter.js'

/**
 * The queues that ask one session for the same action, whatever their counts, priorities and other sessions. Queues
 * that ask the session for several actions share a separate lane, by their first action.
 */
export class Lane {
  readonly heads = new QueueTree()
  /** How many of its queues preempt in this session. */
  preempting = 0
  /** The waiters that span sessions and have not been passed in this one, in order. Made at its first use. */
  unpassed: SortedList<Waiter> | undefined

  /** No queue of the lane can start unless `first`, their first action, is enabled. */
  constructor(
    readonly key: string,
    readonly first: SharedDemand,
    readonly hasSeveralActions: boolean,
  ) {}
}
