import { getOrAdd } from '../../base/collections.js'
import { SmallMap } from '../../base/small-map.js'
import type { Marking } from '../../petri/net.js'
import type { CompiledProtocol } from '../../spec/compile.js'
import type { Settings } from '../settings.js'
import type { Step } from './demand.js'
import { Lane } from './lane.js'
import type { Queue } from './queue.js'
import type { Session } from './session.js'
import { demandKeyOf, SharedDemand, weakerThan } from './shared-demand.js'

/** Replicas must agree on these figures, so changing one needs a new cluster version. */
const LOOK_AHEAD = 16
const LEAST_LOOK_AHEAD_IN_A_LANE = 4

/** The queues that name one session. A session has this index only while it has a queue. */
export class SessionQueues {
  size = 0
  readonly lanes = new SmallMap<string, Lane>()
  /** The queues that held back others here when the session was last reviewed. */
  holdingBack: Set<Queue> | undefined
  /** The leases that have taken over an owner's grant here since the scheduler last looked. They may now pass as holders. */
  newHolders: number[] | undefined
  /** Since the scheduler last looked, the session has stopped being crowded. */
  hasThinnedOut = false
  private lastForecast: { marking: Marking; protocol: CompiledProtocol; started: boolean } | undefined
  private readonly demands = new SmallMap<string, SharedDemand>()

  constructor(
    private readonly session: Session,
    private readonly settings: Settings,
  ) {}

  /**
   * How many queues the rules on reserving, passing and patience consider. Those rules relate waiters to each
   * other, so without a bound one command would cost as much as there are waiters. Cluster version 1 has none.
   */
  get lookAhead(): number {
    return this.settings.version >= 2 ? LOOK_AHEAD : Infinity
  }

  /** The lanes of a crowded session share its look-ahead, and each keeps a few, so that no action hides another's waiters. */
  get lookAheadInALane(): number {
    const { lookAhead, lanes } = this
    return this.isCrowded ? Math.max(LEAST_LOOK_AHEAD_IN_A_LANE, Math.ceil(lookAhead / lanes.size)) : lookAhead
  }

  /** The marking once the running actions have finished. It is the same object for as long as it has the same value. */
  forecast(): Marking {
    const { session, lastForecast } = this
    const [marking, { protocol }, { started }] = [session.settledMarking(), session, session.row]
    const isSame = lastForecast?.protocol === protocol && lastForecast.started === started
    if (isSame && marking.every((tokens, place) => tokens === lastForecast.marking[place])) return lastForecast.marking
    this.lastForecast = { marking, protocol, started }
    return marking
  }

  /** The patience of waiters in other sessions does not depend on a crowded session, since there could be any number. */
  get isCrowded(): boolean {
    return this.size > this.lookAhead
  }

  /** Whether the session's marking lets none of its queues start. */
  get isStalled(): boolean {
    return !this.lanes.values().some(({ first }) => first.isEnabled())
  }

  /** Counts a new queue, and returns its demand and its lane. */
  join(steps: Step[], asGroup: boolean): { demand: SharedDemand; lane: Lane } {
    const demand = this.demandFor(steps, asGroup)
    for (let one: SharedDemand | undefined = demand; one; one = one.parent) one.users++
    const key = `${steps.length > 1 ? '+' : '='}${demand.firstStep.action}`
    const lane = getOrAdd(this.lanes, key, () => new Lane(key, demand.root, steps.length > 1))
    if (demand.preempts.length > 0) lane.preempting++
    this.size++
    this.session.hadQueues = true
    return { demand, lane }
  }

  /** Call once the queue is empty. */
  leave(demand: SharedDemand, lane: Lane): void {
    for (let one: SharedDemand | undefined = demand; one; one = one.parent) {
      if (--one.users === 0) this.demands.delete(one.key)
    }
    if (demand.preempts.length > 0) lane.preempting--
    if (lane.heads.isEmpty) this.lanes.delete(lane.key)
    if (--this.size === this.lookAhead) this.hasThinnedOut = true
    if (this.size === 0) this.session.queues = undefined
  }

  /** The sessions that its first few queues name, which is all of them unless it is crowded. */
  neighbours(): Session[] {
    const heads = this.lanes.values().flatMap(({ heads }) => heads.first(this.lookAhead))
    return heads.flatMap(({ queue }) => queue.demands.map(({ session }) => session))
  }

  private demandFor(steps: Step[], asGroup: boolean): SharedDemand {
    const key = demandKeyOf(steps)
    return getOrAdd(this.demands, key, () => {
      const weaker = weakerThan(steps)
      const own = steps.map(({ action, count }) => ({ action, count }))
      return new SharedDemand(this.session, own, asGroup, key, weaker && this.demandFor(weaker, false))
    })
  }
}
