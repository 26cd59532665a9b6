import { compareText } from '../../base/collections.js'
import { SmallMap } from '../../base/small-map.js'
import { Heap } from '../heap.js'
import { SharedDemand } from './shared-demand.js'
import { compareWaiters, type Waiter } from './waiter.js'

/** A demand gets branches once this many queues share it. Fewer are as quickly checked one by one. */
const LEAST_USERS_FOR_A_BRANCH = 3

export type TreeNode = Branch | Leaf

/** The nodes that are skipped until one event. */
export interface Sleepers {
  /** A reservation stops only the waiters that are behind it, so such sleepers wake when their order changes. */
  readonly dependOnOrder?: boolean
  add(node: TreeNode): unknown
  delete(node: TreeNode): unknown
}

export class Leaf {
  asleepIn: Sleepers | undefined

  constructor(
    readonly parent: Branch,
    readonly first: Waiter,
  ) {}
}

export class Branch {
  asleepIn: Sleepers | undefined
  /** The children that are awake and have a waiter, by that waiter. */
  readonly awake = new Heap<TreeNode, Waiter>(compareWaiters)
  readonly branches = new SmallMap<SharedDemand | number, Branch>()
  /** How many leaves are beneath it. */
  size = 0
  /** No waiter beneath it has a lower priority. */
  lowestPriority = Infinity

  /** All waiters beneath it have the demand `shared`, or, if that is a number, arrived after that number. */
  constructor(
    readonly parent: Branch | undefined,
    readonly shared: SharedDemand | number,
  ) {}

  get first(): Waiter | undefined {
    return this.awake.first?.key
  }

  get demand(): SharedDemand | undefined {
    return this.shared instanceof SharedDemand ? this.shared : undefined
  }

  /** Every waiter beneath it arrived after this. */
  get arrivedAfter(): number {
    return typeof this.shared === 'number' ? this.shared : (this.parent?.arrivedAfter ?? 0)
  }
}

/**
 * Waiters grouped by the demands that they share, with the most widely shared nearest the root. A node that cannot go
 * is put to sleep with all that is beneath it, so one step rules out every waiter for a full semaphore, whatever else
 * each of them needs. Among the nodes that are awake, the earliest waiter is always at hand.
 *
 * For waiters that each need a permit of `jobs` and the lock of a tenant, the tree is:
 *
 *     root ── 1 permit of jobs ─┬─ lock/tenant-a ─┬─ waiter 1
 *                               │                 └─ waiter 3
 *                               └─ lock/tenant-b ─── waiter 2
 *
 * A release of `jobs` wakes one node, and so does a release of a tenant's lock. The tree's shape depends on its history,
 * which a restore changes, so no outcome may depend on that shape.
 */
export class CandidateTree {
  readonly root = new Branch(undefined, 0)

  /** Files the head of a queue. With `arrivedAfter`, it goes apart from the waiters that may have arrived earlier. */
  add(head: Waiter, arrivedAfter = 0): Leaf {
    let branch = this.root
    for (const shared of [...(arrivedAfter > 0 ? [arrivedAfter] : []), ...sharedDemandsOf(head)]) {
      const existing = branch.branches.get(shared)
      const next = existing ?? new Branch(branch, shared)
      if (!existing) branch.branches.set(shared, next)
      branch = next
      // One new branch for each leaf keeps the tree smaller than the number of leaves.
      if (!existing) break
    }
    return this.addLeaf(branch, head)
  }

  addLeaf(parent: Branch, waiter: Waiter): Leaf {
    for (let branch: Branch | undefined = parent; branch; branch = branch.parent) {
      branch.size++
      if (waiter.priority >= branch.lowestPriority) continue
      branch.lowestPriority = waiter.priority
      if (branch.asleepIn?.dependOnOrder) this.wake(branch)
    }
    const leaf = new Leaf(parent, waiter)
    this.publish(leaf, waiter)
    return leaf
  }

  remove(leaf: Leaf): void {
    leaf.asleepIn?.delete(leaf)
    this.publish(leaf, undefined)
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
    this.publish(node, undefined)
  }

  wake(node: TreeNode): void {
    node.asleepIn?.delete(node)
    node.asleepIn = undefined
    this.publish(node, node.first)
  }

  /** Tells the node's ancestors which waiter it now offers. */
  private publish(node: TreeNode, first: Waiter | undefined): void {
    const { parent } = node
    if (!parent) return
    const before = parent.first
    if (first) parent.awake.set(node, first)
    else parent.awake.delete(node)
    if (parent.first === before) return
    if (!parent.asleepIn || parent.asleepIn.dependOnOrder) this.wake(parent)
  }
}

/** From the most widely shared. Counts are compared by their order of magnitude, so that like waiters take like paths. */
function sharedDemandsOf({ queue }: Waiter): SharedDemand[] {
  const shared: SharedDemand[] = []
  for (const demand of queue.demands) {
    if (demand.root.users < LEAST_USERS_FOR_A_BRANCH) continue
    shared.push(...demand.lineage.filter(({ users }) => users >= LEAST_USERS_FOR_A_BRANCH))
  }
  // The sort is stable, so a weaker demand stays before a stronger one of the same session.
  return shared.sort((a, b) => Math.clz32(a.users) - Math.clz32(b.users) || compareText(a.session.name, b.session.name))
}
