import { scatter } from '../../base/ranked.js'
import { compareWaiters, type Waiter } from './waiter.js'

interface TreeNode {
  head: Waiter
  /** The count that the head asks for. */
  count: number
  /** The head reserves while its action can start fewer times than this, as when fewer permits than this are free. */
  reservesBelow: number
  /**
   * The smallest `count` and the largest `reservesBelow` in this subtree, which let a search skip the whole subtree.
   */
  leastCount: number
  mostReservesBelow: number
  /** The treap's heap priority. It is a hash of the arrival number, because the machine may not use random numbers. */
  rank: number
  earlier: TreeNode | undefined
  later: TreeNode | undefined
}

/**
 * The heads of one bucket's queues, in the order of service. The structure is a treap (a balanced binary search tree)
 * whose nodes summarize their subtrees, so finding the next head with a suitable count takes logarithmic time.
 */
export class QueueTree {
  private root: TreeNode | undefined

  get isEmpty(): boolean {
    return this.root === undefined
  }

  add(head: Waiter, count: number, reservesBelow: number): void {
    const figures = { count, reservesBelow, leastCount: count, mostReservesBelow: reservesBelow }
    this.root = insert(this.root, {
      head,
      ...figures,
      rank: scatter(head.arrival),
      earlier: undefined,
      later: undefined,
    })
  }

  delete(head: Waiter): void {
    this.root = without(this.root, head)
  }

  /** Returns up to `maxCount` heads from the front of the order. */
  first(most: number): Waiter[] {
    return this.firstReserving(most, -Infinity)
  }

  /** Returns up to `maxCount` of the earliest heads that reserve while the action can start `free` times. */
  firstReserving(most: number, free: number): Waiter[] {
    const found: Waiter[] = []
    const walk = (node: TreeNode | undefined): void => {
      if (!node || node.mostReservesBelow <= free || found.length >= most) return
      walk(node.earlier)
      if (node.reservesBelow > free && found.length < most) found.push(node.head)
      walk(node.later)
    }
    walk(this.root)
    return found
  }

  /** Returns up to `maxCount` of the latest heads whose count is at most `free`, beginning with the last. */
  lastFitting(most: number, free: number): Waiter[] {
    const found: Waiter[] = []
    const walk = (node: TreeNode | undefined): void => {
      if (!node || node.leastCount > free || found.length >= most) return
      walk(node.later)
      if (node.count <= free && found.length < most) found.push(node.head)
      walk(node.earlier)
    }
    walk(this.root)
    return found
  }
}

function summarized(node: TreeNode): TreeNode {
  const { count, reservesBelow, earlier, later } = node
  node.leastCount = Math.min(count, earlier?.leastCount ?? count, later?.leastCount ?? count)
  node.mostReservesBelow = Math.max(reservesBelow, earlier?.mostReservesBelow ?? 0, later?.mostReservesBelow ?? 0)
  return node
}

function insert(node: TreeNode | undefined, leaf: TreeNode): TreeNode {
  if (!node) return leaf
  const near = compareWaiters(leaf.head, node.head) < 0 ? 'earlier' : 'later'
  const far = near === 'earlier' ? 'later' : 'earlier'
  const child = (node[near] = insert(node[near], leaf))
  if (child.rank <= node.rank) return summarized(node)
  node[near] = child[far]
  child[far] = summarized(node)
  return summarized(child)
}

function without(node: TreeNode | undefined, head: Waiter): TreeNode | undefined {
  if (!node) return undefined
  if (node.head === head) return merge(node.earlier, node.later)
  const near = compareWaiters(head, node.head) < 0 ? 'earlier' : 'later'
  node[near] = without(node[near], head)
  return summarized(node)
}

function merge(earlier: TreeNode | undefined, later: TreeNode | undefined): TreeNode | undefined {
  if (!earlier || !later) return earlier ?? later
  if (earlier.rank > later.rank) {
    earlier.later = merge(earlier.later, later)
    return summarized(earlier)
  }
  later.earlier = merge(earlier, later.earlier)
  return summarized(later)
}
