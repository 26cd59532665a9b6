import { present } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import { Branch, CandidateTree, type Leaf, type TreeNode } from './candidate-tree.js'
import type { Dependencies } from './dependencies.js'
import { HeldBack } from './held-back.js'
import { type Order, passThroughOf, type Reservation } from './order.js'
import type { Queue } from './queue.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'
import type { SharedDemand } from './shared-demand.js'
import type { Waiter } from './waiter.js'

/** The first queues of a session have leaves of their own, and the branch of the next covers most of the rest. */
const HEADS_PUT_TO_SLEEP = 4

/**
 * Finds the first waiter in the cluster's order that may be granted: it is enabled, and no reservation holds it back.
 * The search takes the earliest waiter that is awake. If that one cannot go, it puts to sleep the largest group of
 * waiters that the same reason stops, and tries again. So a waiter is looked at again only when its reason has passed.
 */
export class Candidates {
  private readonly tree = new CandidateTree()
  private readonly leaves = new Map<Queue, Leaf>()
  private readonly heldBack = new Map<Session, HeldBack>()
  /** The sessions whose held-back waiters must be reviewed before the next search. */
  private readonly outdated = new Set<Session>()

  constructor(
    private readonly dependencies: Dependencies,
    private readonly waiterOf: (request: Request) => Waiter | undefined,
  ) {}

  get isEmpty(): boolean {
    return this.tree.root.first === undefined && this.outdated.size === 0
  }

  /** Call when a queue has a new head, or has become empty. */
  refile(queue: Queue, arrivedAfter = 0): void {
    const before = this.leaves.get(queue)
    if (before) this.tree.remove(before)
    if (queue.waiters.size === 0) return void this.leaves.delete(queue)
    const leaf = this.tree.add(queue.head, arrivedAfter)
    this.leaves.set(queue, leaf)
    for (const { root } of queue.demands) if (!root.isEnabled()) this.sleepEarly(leaf, root)
  }

  /** Wakes the waiters that were short in the session and that its marking now satisfies, and puts others to sleep. */
  noteMarkingOf({ queues }: Session): void {
    for (const { first, heads } of queues?.lanes.values() ?? []) {
      this.wakeBeneath(first)
      if (queues?.isCrowded || first.sleepers?.size || first.isEnabled()) continue
      for (const { queue } of heads.first(HEADS_PUT_TO_SLEEP))
        this.sleepEarly(present(this.leaves.get(queue), 'a leaf'), first)
    }
  }

  /** Notes that the reservations in the session, or the holders that may pass them, may have changed. */
  invalidate(session: Session): void {
    if (this.heldBack.has(session)) this.outdated.add(session)
  }

  first(order: Order): Waiter | undefined {
    for (const session of this.outdated) {
      const heldBack = this.heldBack.get(session)
      heldBack?.review(order)
      if (heldBack?.isEmpty) this.heldBack.delete(session)
    }
    this.outdated.clear()
    for (let leaf; (leaf = this.firstEnabled());) {
      const blocker = order.blockerOf(leaf.first)
      if (!blocker) return leaf.first
      this.holdBack(leaf, blocker, order)
    }
    return undefined
  }

  private firstEnabled(): Leaf | undefined {
    const { root } = this.tree
    for (let node = root.awake.first?.owner; node;) {
      const short = weakestShortDemandOf(node)
      if (short) this.sleepUntilEnabled(node, short)
      else if (!(node instanceof Branch)) return node
      node = (!short && node instanceof Branch ? node : root).awake.first?.owner
    }
    return undefined
  }

  /** Otherwise very many waiters could lie awake beneath a sleeping branch, all to be looked at in the step that wakes it. */
  private sleepEarly(leaf: Leaf, demand: SharedDemand): void {
    this.sleepUntilEnabled(pathTo(leaf).find((branch) => branch.demand === demand) ?? leaf, demand)
  }

  private sleepUntilEnabled(node: TreeNode, demand: SharedDemand): void {
    this.tree.sleep(node, (demand.sleepers ??= new Set()))
    for (let child = demand; child.parent; child = child.parent) (child.parent.awaitedChildren ??= new Set()).add(child)
  }

  /** Returns whether anything still sleeps on the demand, or on one beneath it. */
  private wakeBeneath(demand: SharedDemand): boolean {
    const { sleepers, awaitedChildren } = demand
    if (!sleepers?.size && !awaitedChildren?.size) return false
    if (!demand.isEnabled()) return true
    for (const node of sleepers ?? []) this.tree.wake(node)
    for (const child of awaitedChildren ?? []) if (!this.wakeBeneath(child)) awaitedChildren?.delete(child)
    return Boolean(awaitedChildren?.size)
  }

  /**
   * The leaf is the first of every branch above it. So the reservation also stops the rest of any such branch whose
   * demand disturbs it, with two exceptions:
   *
   * - Older holders pass. They get leaves of their own.
   * - A later waiter of lower priority may have arrived early enough to be let through by patience. The leaf then moves
   *   to a part of the tree in which no waiter did, and is looked at again there.
   */
  private holdBack(leaf: Leaf, blocker: Reservation, order: Order): void {
    const { queue, priority, arrival } = leaf.first
    const { session } = blocker.demand
    const branch = pathTo(leaf).find(({ demand }) => demand?.session === session && demand.disturbs(blocker.demand))
    const arrivedAfter = branch && branch.lowestPriority < priority ? branch.arrivedAfter : arrival - 1
    const passThrough = passThroughOf(blocker.queue)
    if (arrivedAfter < passThrough) return this.refile(queue, passThrough)
    const { tree, dependencies, waiterOf } = this
    const heldBack = getOrAdd(this.heldBack, session, () => new HeldBack(session, tree, dependencies, waiterOf))
    heldBack.add(branch ?? leaf, branch?.demand ?? queue.demandIn(session), arrivedAfter, blocker, order)
  }
}

/** The branches above a leaf, from the root down. */
function pathTo({ parent }: Leaf): Branch[] {
  const path: Branch[] = []
  for (let branch: Branch | undefined = parent; branch; branch = branch.parent) path.unshift(branch)
  return path
}

function weakestShortDemandOf(node: TreeNode): SharedDemand | undefined {
  const isShort = (demand: SharedDemand): boolean => !demand.isEnabled()
  if (node instanceof Branch) return node.demand && isShort(node.demand) ? node.demand : undefined
  return node.first.queue.demands.find(isShort)?.lineage.find(isShort)
}
