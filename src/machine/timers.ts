import { Heap } from './heap.js'

/** Deadlines in log time, one for each owner. */
export class Timers<Owner> extends Heap<Owner, number> {
  /** Without `inOrder`, equal deadlines come out in an order that a restore changes, so all that are due must be taken. */
  constructor(private readonly inOrder?: (a: Owner, b: Owner) => number) {
    super((a, b) => a - b, inOrder)
  }

  get nextDue(): number {
    return this.first?.key ?? Infinity
  }

  /** Removes the `most` earliest of those that are due, and returns their owners in the order of `inOrder`. */
  takeDue(now: number, most = Infinity): Owner[] {
    const owners: Owner[] = []
    for (let first; owners.length < most && (first = this.first) && first.key <= now;) {
      owners.push(first.owner)
      this.delete(first.owner)
    }
    return this.inOrder ? owners.sort(this.inOrder) : owners
  }
}
