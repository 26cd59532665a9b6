import { compareText } from '../../../base/collections.js'
import { SmallMap } from '../../../base/small-map.js'
import { Heap } from '../../core/heap.js'
import { compareWaiters } from './service-order.js'
import { SharedDemand, type Sleeper } from './shared-demand.js'
import type { Waiter } from './wait-queue.js'

/** A demand gets a branch once this many queues share it. Fewer queues are checked just as quickly one by one. */
const MIN_USERS_FOR_A_BRANCH = 3

export type TreeNode = Branch | Leaf

/** A set of sleeping nodes, which the search skips until the event that they all wait for. */
export interface Sleepers {
  /**
   * Whether a node must wake when its earliest waiter or its lowest priority changes. That is so for nodes that sleep
   * behind a reservation, because a reservation holds back only the waiters that are later in the order.
   */
  readonly dependOnOrder?: boolean
  add(node: TreeNode): unknown
  delete(node: TreeNode): unknown
}

/** A single waiter in the tree: the head of a queue, or a waiter that may pass a reservation as a holder. */
export class Leaf implements Sleeper {
  asleepIn: Sleepers | undefined

  constructor(
    readonly parent: Branch,
    readonly first: Waiter,
  ) {}

  wake(): void {
    wake(this)
  }
}

/** A group of waiters that share a demand, or a bound on their arrival, and that can sleep as one. */
export class Branch implements Sleeper {
  asleepIn: Sleepers | undefined
  /** The children that are awake and have an awake waiter, ordered by the earliest such waiter of each. */
  readonly awake = new Heap<TreeNode, Waiter>(compareWaiters)
  readonly branches = new SmallMap<SharedDemand | number, Branch>()
  /** The number of leaves beneath the branch. */
  size = 0
  /**
   * A lower bound on the priorities of the waiters beneath the branch. The search uses it to tell whether a waiter that
   * is later in the order may have arrived earlier. That is true of any waiter with a fair key, so one makes it -Infinity.
   */
  lowestPriority = Infinity

  /** All waiters beneath the branch have the demand `shared` or, if `shared` is a number, arrived after that number. */
  constructor(
    readonly parent: Branch | undefined,
    readonly shared: SharedDemand | number,
  ) {}

  /** The earliest awake waiter beneath the branch. */
  get first(): Waiter | undefined {
    return this.awake.first?.key
  }

  get demand(): SharedDemand | undefined {
    return this.shared instanceof SharedDemand ? this.shared : undefined
  }

  /** An arrival number that is lower than that of every waiter beneath the branch. */
  get arrivedAfter(): number {
    return typeof this.shared === 'number' ? this.shared : (this.parent?.arrivedAfter ?? 0)
  }

  wake(): void {
    wake(this)
  }
}

/**
 * Groups the heads of all queues by the demands that they share, with the most widely shared demand nearest the root. A
 * node that cannot be granted is put to sleep with everything beneath it. One step therefore rules out every waiter for
 * a full semaphore, whatever else each of them needs. Each branch keeps its awake children in a heap, so the earliest
 * awake waiter is found by descending from the root.
 *
 * For waiters that each need a permit of `jobs` and the lock of a tenant, the tree is:
 *
 *     root ── 1 permit of jobs ─┬─ lock/tenant-a ─┬─ waiter 1
 *                               │                 └─ waiter 3
 *                               └─ lock/tenant-b ─── waiter 2
 *
 * A release of `jobs` wakes one node, and so does a release of a tenant's lock. The tree's shape depends on its
 * history, which differs after a restore, so no outcome may depend on that shape.
 */
export class WaiterTree {
  readonly root = new Branch(undefined, 0)

  /**
   * Adds a leaf for the head of a queue. With `arrivedAfter`, the leaf goes under a branch that holds only waiters that
   * arrived after that number.
   */
  add(head: Waiter, arrivedAfter = 0): Leaf {
    let branch = this.root
    for (const shared of [...(arrivedAfter > 0 ? [arrivedAfter] : []), ...sharedDemandsOf(head)]) {
      const existing = branch.branches.get(shared)
      const next = existing ?? new Branch(branch, shared)
      if (!existing) branch.branches.set(shared, next)
      branch = next
      // Each new leaf creates at most one branch, so that a waiter with many demands adds only two nodes.
      if (!existing) break
    }
    return this.addLeaf(branch, head)
  }

  addLeaf(parent: Branch, waiter: Waiter): Leaf {
    const priority = waiter.firstRequest.fair ? -Infinity : waiter.priority
    for (let branch: Branch | undefined = parent; branch; branch = branch.parent) {
      branch.size++
      if (priority >= branch.lowestPriority) continue
      branch.lowestPriority = priority
      if (branch.asleepIn?.dependOnOrder) wake(branch)
    }
    const leaf = new Leaf(parent, waiter)
    publish(leaf, waiter)
    return leaf
  }

  remove(leaf: Leaf): void {
    leaf.asleepIn?.delete(leaf)
    publish(leaf, undefined)
    for (let branch: Branch | undefined = leaf.parent; branch; branch = branch.parent) {
      if (--branch.size > 0) continue
      branch.asleepIn?.delete(branch)
      branch.parent?.branches.delete(branch.shared)
    }
  }

  sleep(node: TreeNode, sleepers: Sleepers): void {
    node.asleepIn?.delete(node)
    node.asleepIn = sleepers
    sleepers.add(node)
    publish(node, undefined)
  }
}

function wake(node: TreeNode): void {
  node.asleepIn?.delete(node)
  node.asleepIn = undefined
  publish(node, node.first)
}

/** Tells the node's ancestors which waiter is now the node's earliest awake one, if any. */
function publish(node: TreeNode, first: Waiter | undefined): void {
  const { parent } = node
  if (!parent) return
  const before = parent.first
  if (first) parent.awake.set(node, first)
  else parent.awake.delete(node)
  if (parent.first === before) return
  if (!parent.asleepIn || parent.asleepIn.dependOnOrder) wake(parent)
}

/**
 * Returns the demands that make up the waiter's path in the tree, beginning with the most widely shared. The numbers of
 * users are compared only by their power of two, so that similar waiters take the same path while those numbers change.
 */
function sharedDemandsOf({ queue }: Waiter): SharedDemand[] {
  const shared: SharedDemand[] = []
  for (const demand of queue.demands) {
    if (demand.root.users < MIN_USERS_FOR_A_BRANCH) continue
    shared.push(...demand.lineage.filter(({ users }) => users >= MIN_USERS_FOR_A_BRANCH))
  }
  // The sort is stable, so a weaker demand stays before a stronger one of the same session.
  return shared.sort((a, b) => Math.clz32(a.users) - Math.clz32(b.users) || compareText(a.session.name, b.session.name))
}
