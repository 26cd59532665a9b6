import { SortedMap } from '../../base/sorted-map.js'
import type { Request } from './rows.js'

/** The grants of one action that are in one state, ordered by fence. */
export class Holders extends SortedMap<Request> {
  /** The sum of the grants' counts. For a semaphore, this is the number of permits that they hold. */
  count = 0
  /** The part of `count` whose grants have an owner. */
  owned = 0
  /** The parts of `count` whose grants end by earlier rules, by the `lastFence` of those rules. */
  earlier: Map<number, number> | undefined

  /** The part of `count` whose grants end by the rules of the session's present protocol. */
  get currentCount(): number {
    let { count } = this
    for (const earlier of this.earlier?.values() ?? []) count -= earlier
    return count
  }

  countEarlier(lastFence: number, change: number): void {
    const count = (this.earlier?.get(lastFence) ?? 0) + change
    if (count > 0) (this.earlier ??= new Map()).set(lastFence, count)
    else this.earlier?.delete(lastFence)
  }
}
