import { Heap } from './heap.js'

/** A set of deadlines in log time, with at most one deadline for each owner. */
export class Timers<Owner> extends Heap<Owner, number> {
  /**
   * `inOrder` breaks ties between equal deadlines. Without it, ties come out in an order that differs after a restore,
   * so the caller must take all owners that are due and must not depend on their order.
   */
  constructor(private readonly inOrder?: (a: Owner, b: Owner) => number) {
    super((a, b) => a - b, inOrder)
  }

  get nextDue(): number {
    return this.first?.key ?? Infinity
  }

  /**
   * Removes up to `maxCount` of the earliest deadlines that are due. Returns their owners, sorted by `inOrder` if that
   * is given.
   */
  takeDue(now: number, maxCount = Infinity): Owner[] {
    const owners: Owner[] = []
    for (let first; owners.length < maxCount && (first = this.first) && first.key <= now;) {
      owners.push(first.owner)
      this.delete(first.owner)
    }
    return this.inOrder ? owners.sort(this.inOrder) : owners
  }
}
