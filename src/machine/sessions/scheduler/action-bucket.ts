import type { SortedList } from '../../../base/sorted-list.js'
import { QueueHeads } from './queue-heads.js'
import type { ServiceOrder } from './service-order.js'
import type { SharedDemand } from './shared-demand.js'

/**
 * The queues that ask one session for the same action, whatever their counts, priorities and other sessions. Queues
 * that ask the session for several actions are in a separate bucket, which is chosen by their first action.
 *
 * The look-ahead applies to each bucket separately, so the waiters for one action cannot hide the waiters for another.
 */
export class ActionBucket<Waiter extends ServiceOrder> {
  /** The heads of the bucket's queues, in the order of service. */
  readonly heads = new QueueHeads<Waiter>()
  /** The number of the bucket's queues whose demand in this session has `preempts`. */
  preempting = 0
  /**
   * The waiters for several sessions that no later request has passed in this session yet, in the order of service. The
   * list is created when it is first needed, and only cluster version 1 uses it.
   */
  notYetPassed: SortedList<Waiter> | undefined
  /**
   * The heads that need several places and reserve only those that they lack, in the order of service. A head is in
   * `lackingElsewhere` if all that it has lacked is in other sessions. Such heads may wait there for a long time, and
   * with a single list they would fill the look-ahead and hide the heads that wait for this session.
   */
  passable: Record<'lackingHere' | 'lackingElsewhere', SortedList<Waiter>> | undefined

  /**
   * `rootDemand` is the first action with a count of 1. No queue of the bucket can start unless that demand is enabled.
   */
  constructor(
    readonly key: string,
    readonly rootDemand: SharedDemand,
    readonly hasSeveralActions: boolean,
  ) {}
}
