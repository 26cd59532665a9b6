import { getOrAdd } from '../../../base/collections.js'
import { Heap } from '../../core/heap.js'
import type { Request } from '../rows.js'
import type { Session } from '../session.js'
import type { Demand } from './demand.js'
import type { Dependencies } from './dependencies.js'
import { mustComeFirst, type ReservationRules, passThroughOf, type Reservation } from './reservation-rules.js'
import { compareWaiters } from './service-order.js'
import type { Waiter, WaitQueue } from './wait-queue.js'
import type { WaiterTree, Leaf, Sleepers, TreeNode } from './waiter-tree.js'

/**
 * Sleeping nodes whose demands have the same write set in one session, so that the same reservations hold them back.
 */
class HeldBackSet implements Sleepers {
  readonly dependOnOrder = true
  /** The sleeping nodes, ordered by the earliest waiter of each. */
  readonly byFirst = new Heap<TreeNode, Waiter>(compareWaiters)
  /** All waiters in the set arrived after this number, so patience that ran out no later lets none of them pass. */
  arrivedAfter = Infinity

  constructor(readonly demand: Demand) {}

  add(node: TreeNode): void {
    if (node.first) this.byFirst.set(node, node.first)
  }

  delete(node: TreeNode): void {
    this.byFirst.delete(node)
  }
}

/**
 * The nodes of the `WaiterTree` that sleep behind the reservations of one session. A node stays asleep while a
 * reservation is ahead of it, so a change of the session wakes only the nodes that have come to the front.
 */
export class HeldBackNodes {
  private readonly byWriteSet = new Map<string, HeldBackSet>()
  /** The reserving queues that `relyOn` has already handled since the last review. */
  private readonly reservers = new Set<WaitQueue>()
  /**
   * The waiters that may pass as holders. Such a waiter can be in the middle of a queue or beneath a sleeping branch,
   * where the search would miss it, so each gets an extra leaf under the root.
   */
  private readonly passers = new Map<Waiter, Leaf>()

  constructor(
    private readonly session: Session,
    private readonly tree: WaiterTree,
    private readonly dependencies: Dependencies,
    private readonly waiterOf: (request: Request) => Waiter | undefined,
  ) {}

  get isEmpty(): boolean {
    return this.byWriteSet.size === 0
  }

  /**
   * Puts a node to sleep behind `blocker`. Every waiter of the node must have `demand` and have arrived after
   * `arrivedAfter`.
   */
  add(node: TreeNode, demand: Demand, arrivedAfter: number, blocker: Reservation, rules: ReservationRules): void {
    const heldBackSet = getOrAdd(this.byWriteSet, demand.writeSet.join(), () => new HeldBackSet(demand))
    heldBackSet.arrivedAfter = Math.min(heldBackSet.arrivedAfter, arrivedAfter)
    this.tree.sleep(node, heldBackSet)
    this.relyOn(blocker, rules)
  }

  /**
   * Wakes the nodes that are no longer behind a reservation. Call it after a change of the session, or of a session
   * that it depends on.
   */
  review(rules: ReservationRules): void {
    const { session, tree } = this
    for (const leaf of this.passers.values()) tree.remove(leaf)
    this.passers.clear()
    this.reservers.clear()
    // While no queue can start in this session, it does not matter which of them are held back.
    if (session.queues?.isStalled) return
    for (const [writeSetKey, heldBackSet] of this.byWriteSet) {
      const { byFirst, demand, arrivedAfter } = heldBackSet
      const stopsAll = (one: Reservation): boolean =>
        passThroughOf(one) <= arrivedAfter && demand.canDisable(one) && rules.reservesElsewhere(one)
      const blocker = byFirst.first && rules.reservationsIn(session).find(stopsAll)
      for (let first; (first = byFirst.first) && (!blocker || compareWaiters(first.key, blocker.queue.head) <= 0);) {
        first.owner.wake()
      }
      if (blocker && byFirst.first) this.relyOn(blocker, rules)
      else this.byWriteSet.delete(writeSetKey)
    }
  }

  /** Arranges for a review when the reservation may have lapsed, and adds leaves for the holders that may pass it. */
  private relyOn(blocker: Reservation, rules: ReservationRules): void {
    const { session, reservers, passers, tree } = this
    if (reservers.has(blocker.queue)) return
    reservers.add(blocker.queue)
    for (const demand of blocker.queue.demands) {
      // Who may pass as a holder depends on the grants of the reserver's other sessions, unless those are crowded.
      const isCrowded = demand.session.queues?.isCrowded
      this.dependencies.add(session, demand.session, isCrowded ? { kind: 'reserves', demand } : { kind: 'unchanged' })
      if (isCrowded && mustComeFirst(demand, blocker.demand))
        this.dependencies.add(session, demand.session, { kind: 'affordable', demand })
    }
    for (const request of rules.possiblePassers(blocker)) {
      const waiter = this.waiterOf(request)
      if (!waiter || passers.has(waiter) || !waiter.queue.demandIn(session).isEnabled()) continue
      // All waiters of a queue for several sessions have the same lease, so none of them can pass before its head.
      if (waiter.queue.spansSessions && waiter !== waiter.queue.head) continue
      passers.set(waiter, tree.addLeaf(tree.root, waiter))
    }
  }
}
