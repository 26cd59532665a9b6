import { getOrAdd } from '../../base/collections.js'
import { Heap } from '../heap.js'
import type { CandidateTree, Leaf, Sleepers, TreeNode } from './candidate-tree.js'
import type { Demand } from './demand.js'
import type { Dependencies } from './dependencies.js'
import { type Order, passThroughOf, type Reservation } from './order.js'
import type { Queue } from './queue.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'
import { compareWaiters, type Waiter } from './waiter.js'

/**
 * Sleeping nodes whose demands have the same write set in one session, so that the same reservations hold them back.
 */
class Rivals implements Sleepers {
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
export class HeldBack {
  private readonly byThreats = new Map<string, Rivals>()
  /** The reserving queues that `relyOn` has already handled since the last review. */
  private readonly reservers = new Set<Queue>()
  /**
   * The waiters that may pass as holders. Such a waiter can be in the middle of a queue or beneath a sleeping branch,
   * where the search would miss it, so each gets an extra leaf under the root.
   */
  private readonly passers = new Map<Waiter, Leaf>()

  constructor(
    private readonly session: Session,
    private readonly tree: CandidateTree,
    private readonly dependencies: Dependencies,
    private readonly waiterOf: (request: Request) => Waiter | undefined,
  ) {}

  get isEmpty(): boolean {
    return this.byThreats.size === 0
  }

  /**
   * Puts a node to sleep behind `blocker`. Every waiter of the node must have `demand` and have arrived after
   * `arrivedAfter`.
   */
  add(node: TreeNode, demand: Demand, arrivedAfter: number, blocker: Reservation, order: Order): void {
    const rivals = getOrAdd(this.byThreats, demand.threatens.join(), () => new Rivals(demand))
    rivals.arrivedAfter = Math.min(rivals.arrivedAfter, arrivedAfter)
    this.tree.sleep(node, rivals)
    this.relyOn(blocker, order)
  }

  /**
   * Wakes the nodes that are no longer behind a reservation. Call it after a change of the session, or of a session
   * that it depends on.
   */
  review(order: Order): void {
    const { session, tree } = this
    for (const leaf of this.passers.values()) tree.remove(leaf)
    this.passers.clear()
    this.reservers.clear()
    // While no queue can start in this session, it does not matter which of them are held back.
    if (session.queues?.isStalled) return
    for (const [threats, rivals] of this.byThreats) {
      const { byFirst, demand, arrivedAfter } = rivals
      const stopsAll = (one: Reservation): boolean =>
        passThroughOf(one.queue) <= arrivedAfter && demand.disturbs(one.demand) && order.reservesElsewhere(one)
      const blocker = byFirst.first && order.reservationsIn(session).find(stopsAll)
      for (let first; (first = byFirst.first) && (!blocker || compareWaiters(first.key, blocker.queue.head) <= 0);) {
        tree.wake(first.owner)
      }
      if (blocker && byFirst.first) this.relyOn(blocker, order)
      else this.byThreats.delete(threats)
    }
  }

  /** Arranges for a review when the reservation may have lapsed, and adds leaves for the holders that may pass it. */
  private relyOn(blocker: Reservation, order: Order): void {
    const { session, reservers, passers, tree } = this
    if (reservers.has(blocker.queue)) return
    reservers.add(blocker.queue)
    for (const demand of blocker.queue.demands) {
      // Who may pass as a holder depends on the grants of the reserver's other sessions, unless those are crowded.
      const isCrowded = demand.session.queues?.isCrowded
      this.dependencies.add(session, demand.session, isCrowded ? { kind: 'reserves', demand } : { kind: 'unchanged' })
    }
    for (const request of order.possiblePassers(blocker)) {
      const waiter = this.waiterOf(request)
      if (!waiter || passers.has(waiter) || !waiter.queue.demandIn(session).isEnabled()) continue
      // All waiters of a queue for several sessions have the same lease, so none of them can pass before its head.
      if (waiter.queue.spansSessions && waiter !== waiter.queue.head) continue
      passers.set(waiter, tree.addLeaf(tree.root, waiter))
    }
  }
}
