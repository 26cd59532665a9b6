import { assertDefined } from '../../../base/assert.js'
import { getOrAdd } from '../../../base/collections.js'
import type { Request } from '../rows.js'
import type { Session } from '../session.js'
import type { Dependencies } from './dependencies.js'
import { HeldBackNodes } from './held-back.js'
import { type ReservationRules, passThroughOf, type Reservation } from './reservation-rules.js'
import { queuesOf } from './session-queues.js'
import type { SharedDemand } from './shared-demand.js'
import type { Waiter, WaitQueue } from './wait-queue.js'
import { Branch, WaiterTree, type Leaf, type TreeNode } from './waiter-tree.js'

/**
 * The number of a bucket's heads that are put to sleep as soon as its action is disabled. The first queues of a session
 * have leaves outside any branch, and the branch of the next queue covers most of the rest.
 */
const HEADS_PUT_TO_SLEEP = 4

/**
 * Finds the first waiter in the order of service that may be granted: it is enabled, and no reservation holds it back.
 *
 * The search takes the earliest waiter that is awake in the `WaiterTree`. If that waiter cannot be granted, the search
 * puts to sleep the largest branch that is stopped for the same reason, and tries again. A node sleeps in one of two
 * places, and is not examined again until it is woken:
 *
 * - A node that is short sleeps on a `SharedDemand`, until that demand is enabled.
 * - A node that is held back sleeps in the session's `HeldBackNodes`, until no reservation is ahead of it.
 */
export class WaiterSearch {
  private readonly tree = new WaiterTree()
  /** The leaf that holds each queue's head. */
  private readonly leaves = new Map<WaitQueue, Leaf>()
  private readonly heldBack = new Map<Session, HeldBackNodes>()
  /** The sessions whose held-back waiters must be reviewed before the next search. */
  private readonly outdated = new Set<Session>()

  constructor(
    private readonly dependencies: Dependencies,
    private readonly waiterOf: (request: Request) => Waiter | undefined,
  ) {}

  /** Whether a search would certainly find nothing, because no waiter is awake and none is due to be reviewed. */
  get isEmpty(): boolean {
    return this.tree.root.first === undefined && this.outdated.size === 0
  }

  /** Replaces the queue's leaf. Call it when the queue has a new head, or has become empty. */
  reindex(queue: WaitQueue, arrivedAfter = 0): void {
    const before = this.leaves.get(queue)
    if (before) this.tree.remove(before)
    if (queue.waiters.size === 0) return void this.leaves.delete(queue)
    const leaf = this.tree.add(queue.head, arrivedAfter)
    this.leaves.set(queue, leaf)
    for (const { root } of queue.demands) if (!root.isEnabled()) this.sleepEarly(leaf, root)
  }

  /**
   * Wakes the waiters that were short in the session and that its new marking satisfies. Where an action has become
   * disabled, its first waiters are put to sleep at once.
   */
  noteMarkingOf(session: Session): void {
    const queues = queuesOf(session)
    for (const { rootDemand, heads } of queues?.buckets.values() ?? []) {
      this.wakeBeneath(rootDemand)
      if (queues?.isCrowded || rootDemand.sleepers?.size || rootDemand.isEnabled()) continue
      for (const { queue } of heads.first(HEADS_PUT_TO_SLEEP))
        this.sleepEarly(assertDefined(this.leaves.get(queue), 'a leaf'), rootDemand)
    }
  }

  /** Notes that the reservations in the session, or the holders that may pass them, may have changed. */
  invalidate(session: Session): void {
    if (this.heldBack.has(session)) this.outdated.add(session)
  }

  /** Returns the next waiter to grant, or undefined if every waiter is short or held back. */
  findNext(rules: ReservationRules): Waiter | undefined {
    for (const session of this.outdated) {
      const heldBack = this.heldBack.get(session)
      heldBack?.review(rules)
      if (heldBack?.isEmpty) this.heldBack.delete(session)
    }
    this.outdated.clear()
    for (let leaf; (leaf = this.firstEnabled());) {
      const blocker = rules.blockerOf(leaf.first)
      if (!blocker) return leaf.first
      this.holdBack(leaf, blocker, rules)
    }
    return undefined
  }

  /** Descends to the earliest awake leaf whose demands are all enabled. A short node on the way is put to sleep. */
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

  /**
   * Puts a leaf, or its branch for this demand, to sleep before the search reaches it. Otherwise very many short
   * waiters could lie awake beneath a sleeping branch, and the entry that woke the branch would have to examine them
   * all.
   */
  private sleepEarly(leaf: Leaf, demand: SharedDemand): void {
    this.sleepUntilEnabled(highestBranch(leaf, (branch) => branch.demand === demand) ?? leaf, demand)
  }

  private sleepUntilEnabled(node: TreeNode, demand: SharedDemand): void {
    this.tree.sleep(node, (demand.sleepers ??= new Set()))
    for (let child = demand; child.parent; child = child.parent) (child.parent.awaitedChildren ??= new Set()).add(child)
  }

  /**
   * Wakes the sleepers of the demand and of its descendants, as far as those demands are enabled. Returns whether any
   * node may still be asleep on them.
   */
  private wakeBeneath(demand: SharedDemand): boolean {
    const { sleepers, awaitedChildren } = demand
    if (!sleepers?.size && !awaitedChildren?.size) return false
    if (!demand.isEnabled()) return true
    for (const node of sleepers ?? []) node.wake()
    for (const child of awaitedChildren ?? []) if (!this.wakeBeneath(child)) awaitedChildren?.delete(child)
    return Boolean(awaitedChildren?.size)
  }

  /**
   * Puts a waiter that is held back to sleep, together with as many others as the same reservation holds back.
   *
   * The leaf is the earliest awake waiter of every branch above it. The reservation therefore also holds back the rest
   * of any such branch whose demand can disable the reserved demand. There are two exceptions:
   *
   * - Older holders may pass. `HeldBackNodes` gives them leaves of their own, outside the sleeping branch.
   * - A waiter that is later in the order because of its priority or its turn may have arrived early enough to pass after the
   *   reservation's patience ran out. In that case the leaf moves to a part of the tree in which no waiter arrived so
   *   early, and the search examines it again there.
   */
  private holdBack(leaf: Leaf, blocker: Reservation, rules: ReservationRules): void {
    const { queue, priority, arrival } = leaf.first
    const { session } = blocker.demand
    const branch = highestBranch(leaf, ({ demand }) => demand?.session === session && demand.canDisable(blocker))
    const arrivedAfter = branch && branch.lowestPriority < priority ? branch.arrivedAfter : arrival - 1
    const passThrough = passThroughOf(blocker)
    if (arrivedAfter < passThrough) return this.reindex(queue, passThrough)
    const { tree, dependencies, waiterOf } = this
    const heldBack = getOrAdd(this.heldBack, session, () => new HeldBackNodes(session, tree, dependencies, waiterOf))
    heldBack.add(branch ?? leaf, branch?.demand ?? queue.demandIn(session), arrivedAfter, blocker, rules)
  }
}

/** Returns the branch above a leaf that is nearest to the root, among those that `fits` accepts. */
function highestBranch({ parent }: Leaf, fits: (branch: Branch) => boolean): Branch | undefined {
  let highest: Branch | undefined
  for (let branch: Branch | undefined = parent; branch; branch = branch.parent) if (fits(branch)) highest = branch
  return highest
}

/** Returns a demand on which the node can sleep, or undefined if the node is not short. */
function weakestShortDemandOf(node: TreeNode): SharedDemand | undefined {
  const isShort = (demand: SharedDemand): boolean => !demand.isEnabled()
  if (node instanceof Branch) return node.demand && isShort(node.demand) ? node.demand : undefined
  return node.first.queue.demands.find(isShort)?.lineage.find(isShort)
}
