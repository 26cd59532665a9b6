import { Heap } from './heap.js'

/** Deadlines in log time, one for each owner. */
export class Timers<Owner> extends Heap<Owner, number> {
  constructor() {
    super((a, b) => a - b)
  }

  get nextDue(): number {
    return this.first?.key ?? Infinity
  }

  /** Ties come out in an order that a restore changes, so callers sort the result if order matters. */
  takeDue(now: number): Owner[] {
    const owners: Owner[] = []
    for (let first; (first = this.first) && first.key <= now;) {
      owners.push(first.owner)
      this.delete(first.owner)
    }
    return owners
  }
}
