import { SmallMap } from './small-map.js'

type Side = 'lower' | 'higher'

interface TreeNode<T> {
  key: number
  item: T
  priority: number
  lower: TreeNode<T> | undefined
  higher: TreeNode<T> | undefined
}

/**
 * A map from distinct integer keys to items, which iterates in key order. It is a treap: a binary search tree that is
 * balanced by giving each node a pseudo-random priority.
 */
export class SortedMap<T> {
  size = 0
  private root: TreeNode<T> | undefined

  get first(): T | undefined {
    return this.above(-Infinity)
  }

  get last(): T | undefined {
    return this.below(Infinity)
  }

  get(key: number): T | undefined {
    let branch = this.root
    while (branch && branch.key !== key) branch = key < branch.key ? branch.lower : branch.higher
    return branch?.item
  }

  /** Returns the item with the highest key below `key`. */
  below(key: number): T | undefined {
    let found: T | undefined
    for (let branch = this.root; branch; branch = branch.key < key ? branch.higher : branch.lower) {
      if (branch.key < key) found = branch.item
    }
    return found
  }

  /** Returns the item with the lowest key above `key`. */
  above(key: number): T | undefined {
    let found: T | undefined
    for (let branch = this.root; branch; branch = branch.key > key ? branch.lower : branch.higher) {
      if (branch.key > key) found = branch.item
    }
    return found
  }

  /** Returns the first `count` items whose keys are above `after` and that `fits` accepts. */
  take(after: number, count: number, fits?: (item: T) => boolean): T[] {
    return this.collect('lower', 'higher', (key) => key > after, count, fits)
  }

  /** Returns the last `count` items whose keys are below `before` and that `fits` accepts, highest key first. */
  takeLast(before: number, count: number, fits?: (item: T) => boolean): T[] {
    return this.collect('higher', 'lower', (key) => key < before, count, fits)
  }

  /** Adds an item. The map must not have the key already. */
  add(key: number, item: T): void {
    this.root = insert(this.root, { key, item, priority: hashPriority(key), lower: undefined, higher: undefined })
    this.size++
  }

  delete(key: number): void {
    this.root = this.without(this.root, key)
  }

  /** Iterates in key order. The map must not change during the iteration. */
  *[Symbol.iterator](): Generator<T, undefined> {
    const path: TreeNode<T>[] = []
    for (let branch = this.root; ; branch = branch.higher) {
      for (; branch; branch = branch.lower) path.push(branch)
      branch = path.pop()
      if (!branch) return
      yield branch.item
    }
  }

  private collect(
    near: Side,
    far: Side,
    inRange: (key: number) => boolean,
    count: number,
    fits?: (item: T) => boolean,
  ): T[] {
    const items: T[] = []
    const walk = (branch: TreeNode<T> | undefined): void => {
      if (!branch || items.length >= count) return
      if (inRange(branch.key)) {
        walk(branch[near])
        if (items.length < count && (fits?.(branch.item) ?? true)) items.push(branch.item)
      }
      walk(branch[far])
    }
    walk(this.root)
    return items
  }

  private without(branch: TreeNode<T> | undefined, key: number): TreeNode<T> | undefined {
    if (!branch) return undefined
    if (key < branch.key) branch.lower = this.without(branch.lower, key)
    else if (key > branch.key) branch.higher = this.without(branch.higher, key)
    else {
      this.size--
      return merge(branch.lower, branch.higher)
    }
    return branch
  }
}

/** Hashes a key to a pseudo-random priority, because the state machine may not use real randomness. */
export function hashPriority(key: number): number {
  const mixed = Math.imul(key ^ (key >>> 16), 0x45d9f3b)
  return Math.imul(mixed ^ (mixed >>> 16), 0x45d9f3b)
}

function insert<T>(branch: TreeNode<T> | undefined, leaf: TreeNode<T>): TreeNode<T> {
  if (!branch) return leaf
  const near = leaf.key < branch.key ? 'lower' : 'higher'
  const far = near === 'lower' ? 'higher' : 'lower'
  const child = (branch[near] = insert(branch[near], leaf))
  if (child.priority <= branch.priority) return branch
  branch[near] = child[far]
  child[far] = branch
  return child
}

function merge<T>(lower: TreeNode<T> | undefined, higher: TreeNode<T> | undefined): TreeNode<T> | undefined {
  if (!lower || !higher) return lower ?? higher
  if (lower.priority > higher.priority) {
    lower.higher = merge(lower.higher, higher)
    return lower
  }
  higher.lower = merge(lower, higher.lower)
  return higher
}

/** Keeps one `SortedMap` for each group that has any items. */
export class SortedMultiMap<K, T> extends SmallMap<K, SortedMap<T>> {
  addTo(group: K, key: number, item: T): void {
    let items = this.get(group)
    if (!items) this.set(group, (items = new SortedMap()))
    items.add(key, item)
  }

  deleteFrom(group: K, key: number): void {
    const items = this.get(group)
    items?.delete(key)
    if (items?.size === 0) this.delete(group)
  }
}
