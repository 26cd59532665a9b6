import { getOrAdd } from '../../../base/collections.js'

interface Branch<T> {
  byWord: Map<string, Branch<T>>
  /** Those with a filter that ends here. */
  owners: Set<T>
}

const newBranch = <T>(): Branch<T> => ({ byWord: new Map(), owners: new Set() })

/** Finds the filters that a topic matches, at a cost that follows those and not all the others. */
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

  /** In no particular order. */
  match(topic: string): T[] {
    const ends: Branch<T>[] = []
    let branches = [this.root]
    for (const word of topic.split('.')) {
      ends.push(...branches.flatMap(({ byWord }) => byWord.get('>') ?? []))
      branches = branches.flatMap(({ byWord }) => [byWord.get(word) ?? [], byWord.get('*') ?? []].flat())
    }
    return [...new Set([...ends, ...branches].flatMap(({ owners }) => [...owners]))]
  }
}
