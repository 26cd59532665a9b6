import { Ranked } from '../../base/ranked.js'
import type { Actor } from './session.js'

/** The actors that both hold and wait in a session, by their oldest fence. These alone can go from mid-queue. */
export class WaitingHolders {
  private readonly fences = new Map<Actor, number>()
  private readonly byFence = new Ranked<{ fence: number; actors: Set<Actor> }>()

  /** Infinity takes the actor out. */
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

  /** The actors of each grant, from the oldest up to the fence `newest`. */
  *upTo(newest: number): Generator<Set<Actor>, undefined> {
    for (const { fence, actors } of this.byFence) {
      if (fence > newest) return
      yield actors
    }
  }
}
