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

/** Nodes whose waiters threaten the same things in one session, so that the same reservations hold them back. */
class Rivals implements Sleepers {
  readonly dependOnOrder = true
  readonly byFirst = new Heap<TreeNode, Waiter>(compareWaiters)
  /** All their waiters arrived after this, so patience that ran out no later lets none of them through. */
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
 * The parts of the candidate tree that sleep behind reservations in one session. They stay asleep while any reservation
 * is ahead of them, so a change of the session wakes only those that have come to the front.
 */
export class HeldBack {
  private readonly byThreats = new Map<string, Rivals>()
  /** The reserving queues whose passers have been found since the session last changed. */
  private readonly reservers = new Set<Queue>()
  /** Waiters that may pass as holders, from mid-queue or from beneath a sleeping branch. Each has a leaf of its own. */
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

  /** Every waiter of the node has the demand, and arrived after `arrivedAfter`. */
  add(node: TreeNode, demand: Demand, arrivedAfter: number, blocker: Reservation, order: Order): void {
    const rivals = getOrAdd(this.byThreats, demand.threatens.join(), () => new Rivals(demand))
    rivals.arrivedAfter = Math.min(rivals.arrivedAfter, arrivedAfter)
    this.tree.sleep(node, rivals)
    this.relyOn(blocker, order)
  }

  /** Call after a change of the session, or of one that it depends on. Wakes what is no longer behind a reservation. */
  review(order: Order): void {
    const { session, tree } = this
    for (const leaf of this.passers.values()) tree.remove(leaf)
    this.passers.clear()
    this.reservers.clear()
    // While nothing here could start, it does not matter who is held back.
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

  /** Arranges to hear when the reservation lapses, and gives leaves to the waiters that it does not stop. */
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
      // A queue that spans sessions has one asker, so none of it can go before its head.
      if (waiter.queue.spansSessions && waiter !== waiter.queue.head) continue
      passers.set(waiter, tree.addLeaf(tree.root, waiter))
    }
  }
}
