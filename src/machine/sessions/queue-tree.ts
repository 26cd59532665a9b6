import { scatter } from '../../base/ranked.js'
import { compareWaiters, type Waiter } from './waiter.js'

interface TreeNode {
  head: Waiter
  /** The count that the head asks for. */
  count: number
  /** The head reserves while fewer tokens than this are free. */
  reservesBelow: number
  /** The extremes of those two figures in this subtree, by which searches skip it. */
  leastCount: number
  mostReservesBelow: number
  rank: number
  earlier: TreeNode | undefined
  later: TreeNode | undefined
}

/** The heads of queues in the cluster's order. It is a treap, in which a search by count takes logarithmic time. */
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

  first(most: number): Waiter[] {
    return this.firstReserving(most, -Infinity)
  }

  /** The earliest heads that reserve while this many tokens are free. */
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

  /** The latest heads that this many free tokens would satisfy, from the back. */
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
