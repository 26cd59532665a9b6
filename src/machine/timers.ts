import { present } from '../base/assert.js'

interface Timer<Owner> {
  owner: Owner
  due: number
  slot: number
}

/** A heap of deadlines in log time, one for each owner. */
export class Timers<Owner> {
  private readonly heap: Timer<Owner>[] = []
  private readonly byOwner = new Map<Owner, Timer<Owner>>()

  get nextDue(): number {
    return this.heap[0]?.due ?? Infinity
  }

  set(owner: Owner, due: number): void {
    const timer = this.byOwner.get(owner) ?? { owner, due, slot: this.heap.length }
    timer.due = due
    this.byOwner.set(owner, timer)
    this.settle(timer)
  }

  delete(owner: Owner): void {
    const timer = this.byOwner.get(owner)
    if (!timer) return
    this.byOwner.delete(owner)
    const last = present(this.heap.pop(), 'the last timer')
    if (last === timer) return
    last.slot = timer.slot
    this.settle(last)
  }

  /** Ties come out in an order that a restore changes, so callers sort the result if order matters. */
  takeDue(now: number): Owner[] {
    const owners: Owner[] = []
    for (let first = this.heap[0]; first && first.due <= now; first = this.heap[0]) {
      owners.push(first.owner)
      this.delete(first.owner)
    }
    return owners
  }

  private settle(timer: Timer<Owner>): void {
    for (;;) {
      const parent = timer.slot > 0 ? this.heap[(timer.slot - 1) >> 1] : undefined
      const left = this.heap[2 * timer.slot + 1]
      const right = this.heap[2 * timer.slot + 2]
      const child = left && right && right.due < left.due ? right : left
      const other = parent && parent.due > timer.due ? parent : child && child.due < timer.due ? child : undefined
      if (!other) break
      const { slot } = other
      other.slot = timer.slot
      this.heap[other.slot] = other
      timer.slot = slot
    }
    this.heap[timer.slot] = timer
  }
}
