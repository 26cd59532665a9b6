import { Ranked, RankedGroups } from '../../base/ranked.js'
import type { Demand } from './demand.js'
import type { Queue, Waiter } from './queue.js'
import type { Actor } from './session.js'

/**
 * The queues that need the same of one session, at one priority. While it is short, none of them is looked at.
 * Each index is by arrival. `watching`, `awake` and `asleep` only save work: a restore files queues differently in
 * them, so no outcome may depend on how they are filed.
 */
export class Lane {
  readonly queues = new Ranked<Queue>()
  /** Those that reserve here even when they are not short here. */
  readonly insisting = new Ranked<Queue>()
  /** Those that were last stopped here. A queue is in one such list, since it cannot go before that session changes. */
  readonly watching = new Ranked<Queue>()
  /** Those not known to be short in another session, which alone can wear out a waiter's patience. */
  readonly awake = new Ranked<Queue>()
  /** Those found short here, and so awake nowhere. */
  readonly asleep = new Set<Queue>()
  readonly byActor = new RankedGroups<Actor, Waiter>()
  /** Waiters that span sessions and have not been passed in this one. */
  readonly unpassed = new Ranked<Waiter>()

  constructor(
    readonly key: string,
    readonly demand: Demand,
  ) {}
}
