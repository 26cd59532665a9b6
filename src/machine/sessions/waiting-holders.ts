import type { Request } from './rows.js'

interface Branch {
  request: Request
  /** The fence of its actor's oldest grant. */
  heldSince: number
  /** The least `heldSince` in this branch. */
  least: number
  rank: number
  earlier: Branch | undefined
  later: Branch | undefined
}

/**
 * The waiters for one action whose actors hold something, which alone can be granted from the middle of a queue.
 * It is a treap by arrival, so that finding one does not walk the queue.
 */
export class WaitingHolders {
  private root: Branch | undefined

  add(request: Request, heldSince: number): void {
    const [earlier, later] = split(this.root, request.arrival)
    const rank = scatter(request.arrival)
    const leaf = { request, heldSince, least: heldSince, rank, earlier: undefined, later: undefined }
    this.root = merge(merge(earlier, leaf), later)
  }

  delete({ arrival }: Request): void {
    const [earlier, rest] = split(this.root, arrival)
    this.root = merge(earlier, split(rest, arrival + 1)[1])
  }

  /** The earliest waiter whose actor still holds a grant no younger than `fence`. */
  firstHoldingSince(fence: number): Request | undefined {
    let branch = this.root
    while (branch) {
      if (branch.earlier && branch.earlier.least <= fence) branch = branch.earlier
      else if (branch.heldSince <= fence) return branch.request
      else branch = branch.later
    }
    return undefined
  }
}

/** Stands in for a random rank, since the machine has no randomness. */
function scatter(arrival: number): number {
  const mixed = Math.imul(arrival ^ (arrival >>> 16), 0x45d9f3b)
  return Math.imul(mixed ^ (mixed >>> 16), 0x45d9f3b)
}

function rejoin(branch: Branch, earlier: Branch | undefined, later: Branch | undefined): Branch {
  branch.earlier = earlier
  branch.later = later
  branch.least = Math.min(branch.heldSince, earlier?.least ?? Infinity, later?.least ?? Infinity)
  return branch
}

/** Those that came before `arrival`, and the rest. */
function split(branch: Branch | undefined, arrival: number): [Branch | undefined, Branch | undefined] {
  if (!branch) return [undefined, undefined]
  if (branch.request.arrival < arrival) {
    const [before, rest] = split(branch.later, arrival)
    return [rejoin(branch, branch.earlier, before), rest]
  }
  const [before, rest] = split(branch.earlier, arrival)
  return [before, rejoin(branch, rest, branch.later)]
}

function merge(first: Branch | undefined, second: Branch | undefined): Branch | undefined {
  if (!first || !second) return first ?? second
  return first.rank > second.rank
    ? rejoin(first, first.earlier, merge(first.later, second))
    : rejoin(second, merge(first, second.earlier), second.later)
}
