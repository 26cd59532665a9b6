import { hashPriority } from '../../../base/sorted-map.js'
import { compareWaiters, type ServiceOrder } from './service-order.js'

interface TreapNode<Waiter> {
  head: Waiter
  /** The count that the head asks for. */
  count: number
  /** The head reserves while its action can start fewer times than this, as when fewer permits than this are free. */
  reservesBelow: number
  /**
   * The smallest `count` and the largest `reservesBelow` in this subtree, which let a search skip the whole subtree.
   */
  minCount: number
  maxReservesBelow: number
  /** The treap's heap priority. It is a hash of the arrival number, because the machine may not use random numbers. */
  rank: number
  earlier: TreapNode<Waiter> | undefined
  later: TreapNode<Waiter> | undefined
}

/**
 * The heads of one bucket's queues, in the order of service. The structure is a treap (a balanced binary search tree)
 * whose nodes summarize their subtrees, so finding the next head with a suitable count takes logarithmic time.
 */
export class QueueHeads<Waiter extends ServiceOrder> {
  private root: TreapNode<Waiter> | undefined

  get isEmpty(): boolean {
    return this.root === undefined
  }

  add(head: Waiter, count: number, reservesBelow: number): void {
    this.root = insert(this.root, {
      head,
      count,
      reservesBelow,
      minCount: count,
      maxReservesBelow: reservesBelow,
      rank: hashPriority(head.arrival),
      earlier: undefined,
      later: undefined,
    })
  }

  delete(head: Waiter): void {
    this.root = without(this.root, head)
  }

  /** Returns up to `maxCount` heads from the front of the order. */
  first(maxCount: number): Waiter[] {
    return this.firstReserving(maxCount, -Infinity)
  }

  /** Returns up to `maxCount` of the earliest heads that reserve while the action can start `free` times. */
  firstReserving(maxCount: number, free: number): Waiter[] {
    const found: Waiter[] = []
    const walk = (node: TreapNode<Waiter> | undefined): void => {
      if (!node || node.maxReservesBelow <= free || found.length >= maxCount) return
      walk(node.earlier)
      if (node.reservesBelow > free && found.length < maxCount) found.push(node.head)
      walk(node.later)
    }
    walk(this.root)
    return found
  }

  /** Returns up to `maxCount` of the latest heads whose count is at most `free`, beginning with the last. */
  lastFitting(maxCount: number, free: number): Waiter[] {
    const found: Waiter[] = []
    const walk = (node: TreapNode<Waiter> | undefined): void => {
      if (!node || node.minCount > free || found.length >= maxCount) return
      walk(node.later)
      if (node.count <= free && found.length < maxCount) found.push(node.head)
      walk(node.earlier)
    }
    walk(this.root)
    return found
  }
}

function summarized<Waiter extends ServiceOrder>(node: TreapNode<Waiter>): TreapNode<Waiter> {
  const { count, reservesBelow, earlier, later } = node
  node.minCount = Math.min(count, earlier?.minCount ?? count, later?.minCount ?? count)
  node.maxReservesBelow = Math.max(reservesBelow, earlier?.maxReservesBelow ?? 0, later?.maxReservesBelow ?? 0)
  return node
}

function insert<Waiter extends ServiceOrder>(
  node: TreapNode<Waiter> | undefined,
  leaf: TreapNode<Waiter>,
): TreapNode<Waiter> {
  if (!node) return leaf
  const near = compareWaiters(leaf.head, node.head) < 0 ? 'earlier' : 'later'
  const far = near === 'earlier' ? 'later' : 'earlier'
  const child = (node[near] = insert(node[near], leaf))
  if (child.rank <= node.rank) return summarized(node)
  node[near] = child[far]
  child[far] = summarized(node)
  return summarized(child)
}

function without<Waiter extends ServiceOrder>(
  node: TreapNode<Waiter> | undefined,
  head: Waiter,
): TreapNode<Waiter> | undefined {
  if (!node) return undefined
  if (node.head === head) return merge(node.earlier, node.later)
  const near = compareWaiters(head, node.head) < 0 ? 'earlier' : 'later'
  node[near] = without(node[near], head)
  return summarized(node)
}

function merge<Waiter extends ServiceOrder>(
  earlier: TreapNode<Waiter> | undefined,
  later: TreapNode<Waiter> | undefined,
): TreapNode<Waiter> | undefined {
  if (!earlier || !later) return earlier ?? later
  if (earlier.rank > later.rank) {
    earlier.later = merge(earlier.later, later)
    return summarized(earlier)
  }
  later.earlier = merge(earlier, later.earlier)
  return summarized(later)
}
