import { SortedMap } from '../../../base/sorted-map.js'
import type { Actor } from '../rows.js'

/**
 * The actors that both hold and wait in one session, ordered by the fence of their oldest grant. These actors may pass
 * a reservation as holders, even from the middle of a queue, and this index finds them without scanning the queues.
 */
export class WaitingHolders {
  private readonly fences = new Map<Actor, number>()
  private readonly byFence = new SortedMap<{ fence: number; actors: Set<Actor> }>()

  /** Records the fence of the actor's oldest grant. A fence of Infinity removes the actor. */
  set(actor: Actor, fence: number): void {
    const before = this.fences.get(actor) ?? Infinity
    if (before === fence) return
    const left = this.byFence.get(before)?.actors
    left?.delete(actor)
    if (left?.size === 0) this.byFence.delete(before)
    if (fence === Infinity) return void this.fences.delete(actor)
    this.fences.set(actor, fence)
    const joined = this.byFence.get(fence)?.actors
    if (joined) joined.add(actor)
    else this.byFence.add(fence, { fence, actors: new Set([actor]) })
  }

  /** Yields the set of actors for each fence, from the oldest fence up to `newest`. */
  *upTo(newest: number): Generator<Set<Actor>, undefined> {
    for (const { fence, actors } of this.byFence) {
      if (fence > newest) return
      yield actors
    }
  }
}
