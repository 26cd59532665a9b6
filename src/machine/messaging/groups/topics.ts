import { getOrAdd } from '../../../base/collections.js'

interface Branch<T> {
  byWord: Map<string, Branch<T>>
  /** The owners of the filters that end at this branch. */
  owners: Set<T>
}

const newBranch = <T>(): Branch<T> => ({ byWord: new Map(), owners: new Set() })

/** Indexes topic filters by their words, so that matching a topic does not visit the filters that cannot match it. */
export class TopicTree<T> {
  private readonly root = newBranch<T>()

  add(filter: string, owner: T): void {
    let branch = this.root
    for (const word of filter.split('.')) branch = getOrAdd(branch.byWord, word, newBranch<T>)
    branch.owners.add(owner)
  }

  remove(filter: string, owner: T): void {
    const prune = (branch: Branch<T> | undefined, [word, ...rest]: string[]): boolean => {
      if (!branch) return false
      if (word === undefined) branch.owners.delete(owner)
      else if (prune(branch.byWord.get(word), rest)) branch.byWord.delete(word)
      return branch.owners.size + branch.byWord.size === 0
    }
    prune(this.root, filter.split('.'))
  }

  /**
   * Returns the owners in no particular order. The search adds a step to `cost` for each word, branch and owner that it
   * looks at. The tree's shape depends only on the filters that it holds, so a restored replica counts the same steps.
   */
  match(topic: string, cost = { steps: 0 }): T[] {
    const words = topic.split('.')
    const ends: Branch<T>[] = []
    let branches = [this.root]
    cost.steps += words.length
    for (const word of words) {
      if (branches.length === 0) break
      cost.steps += branches.length
      const next: Branch<T>[] = []
      for (const { byWord } of branches) {
        const [rest, exact, any] = [byWord.get('>'), byWord.get(word), byWord.get('*')]
        if (rest) ends.push(rest)
        if (exact) next.push(exact)
        if (any) next.push(any)
      }
      branches = next
    }
    const owners = [...ends, ...branches].flatMap(({ owners }) => [...owners])
    cost.steps += owners.length
    return [...new Set(owners)]
  }
}
