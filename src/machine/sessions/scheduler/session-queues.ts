import { getOrAdd } from '../../../base/collections.js'
import { SmallMap } from '../../../base/small-map.js'
import type { Marking } from '../../../petri/net.js'
import type { CompiledProtocol } from '../../../spec/compile.js'
import type { Settings } from '../../core/settings.js'
import type { QueueSummary, Session } from '../session.js'
import { ActionBucket } from './action-bucket.js'
import type { DemandStep } from './demand.js'
import { demandKeyOf, SharedDemand, weakerThan } from './shared-demand.js'
import type { Waiter, WaitQueue } from './wait-queue.js'

/**
 * The number of queues that the rules consider in one session. Replicas must agree on this figure and the next, so
 * changing either needs a new cluster version.
 */
const LOOK_AHEAD = 16
const MIN_LOOK_AHEAD_PER_BUCKET = 4

/**
 * The scheduler's indexes for one session: its buckets, its shared demands and its forecast. A session has this object
 * only while some queue names the session.
 */
export class SessionQueues implements QueueSummary {
  /** The number of queues that name the session. */
  size = 0
  /** The number of those queues whose demand in this session has `preempts`. */
  preempting = 0
  readonly buckets = new SmallMap<string, ActionBucket<Waiter>>()
  /** The queues that held back other waiters in this session when it was last reviewed. Their patience is running. */
  holdingBack: Set<WaitQueue> | undefined
  /**
   * The leases that have taken over an owner's grant in this session since the scheduler last ran. Their waits may now
   * pass reservations as holders.
   */
  newHolders: number[] | undefined
  /** Whether the session has stopped being crowded since the scheduler last ran. */
  stoppedBeingCrowded = false
  private lastForecast: { marking: Marking; protocol: CompiledProtocol; isGranting: boolean } | undefined
  private readonly demands = new SmallMap<string, SharedDemand>()

  constructor(
    private readonly session: Session,
    private readonly settings: Settings,
  ) {}

  /**
   * The number of queues that the rules on reserving, passing and patience consider. Those rules relate waiters to each
   * other, so without a bound one command would cost as much as there are waiters. Cluster version 1 has no bound.
   */
  get lookAhead(): number {
    return this.settings.version >= 2 ? LOOK_AHEAD : Infinity
  }

  /** Whether a waiter reserves only the places that it lacks. At cluster version 1 it reserves whole demands. */
  get reservesByPlace(): boolean {
    return this.settings.version >= 2
  }

  /**
   * The look-ahead within one bucket. The buckets of a crowded session share the session's look-ahead, but each keeps a
   * minimum, so that the waiters for one action cannot hide the waiters for another.
   */
  get lookAheadPerBucket(): number {
    const { lookAhead, buckets } = this
    return this.isCrowded ? Math.max(MIN_LOOK_AHEAD_PER_BUCKET, Math.ceil(lookAhead / buckets.size)) : lookAhead
  }

  /**
   * Returns the marking that the session will have once its running actions have finished. The same array is returned
   * for as long as the forecast is unchanged, so callers can cache results by its identity.
   */
  forecast(): Marking {
    const { session, lastForecast } = this
    const [marking, { protocol, isGranting }] = [session.markingAfterRunning(), session]
    const isSame = lastForecast?.protocol === protocol && lastForecast.isGranting === isGranting
    if (isSame && marking.every((tokens, place) => tokens === lastForecast.marking[place])) return lastForecast.marking
    this.lastForecast = { marking, protocol, isGranting }
    return marking
  }

  /**
   * Whether the session has more queues than the look-ahead covers. The patience of waiters in other sessions never
   * depends on a crowded session, because any number of sessions would then have to be reviewed after each of its
   * changes.
   */
  get isCrowded(): boolean {
    return this.size > this.lookAhead
  }

  /** Whether the first action of every bucket is disabled, so that none of the session's queues can start. */
  get isStalled(): boolean {
    return !this.buckets.values().some(({ rootDemand }) => rootDemand.isEnabled())
  }

  /** Registers a new queue, and returns the demand and the bucket that it has in this session. */
  join(steps: DemandStep[], asGroup: boolean, edition: number): { demand: SharedDemand; bucket: ActionBucket<Waiter> } {
    const demand = this.demandFor(steps, asGroup, edition)
    for (let one: SharedDemand | undefined = demand; one; one = one.parent) one.users++
    const key = bucketKeyOf(demand)
    const bucket = getOrAdd(this.buckets, key, () => new ActionBucket<Waiter>(key, demand.root, steps.length > 1))
    if (demand.preempts.length > 0) for (const counts of [this, bucket]) counts.preempting++
    this.size++
    this.session.hadQueues = true
    return { demand, bucket }
  }

  /** Unregisters a queue that has become empty, and drops the demands and the bucket that no other queue uses. */
  leave(demand: SharedDemand, bucket: ActionBucket<Waiter>): void {
    for (let one: SharedDemand | undefined = demand; one; one = one.parent) {
      if (--one.users === 0) this.demands.delete(one.key)
    }
    if (demand.preempts.length > 0) for (const counts of [this, bucket]) counts.preempting--
    if (bucket.heads.isEmpty) this.buckets.delete(bucket.key)
    if (--this.size === this.lookAhead) this.stoppedBeingCrowded = true
    if (this.size === 0) this.session.queues = undefined
  }

  /**
   * Returns the sessions that the first few queues of each bucket name. That covers every queue unless the session is
   * crowded.
   */
  neighbours(): Session[] {
    const heads = this.buckets.values().flatMap(({ heads }) => heads.first(this.lookAhead))
    return heads.flatMap(({ queue }) => queue.demands.map(({ session }) => session))
  }

  private demandFor(steps: DemandStep[], asGroup: boolean, edition: number): SharedDemand {
    const key = demandKeyOf(steps, edition)
    return getOrAdd(this.demands, key, () => {
      const weaker = weakerThan(steps)
      const own = steps.map(({ action, count }) => ({ action, count }))
      return new SharedDemand(
        this.session,
        own,
        asGroup,
        edition,
        key,
        weaker && this.demandFor(weaker, false, edition),
      )
    })
  }
}

/** Returns the scheduler's indexes for a session, or undefined if no queue names the session. */
export function queuesOf({ queues }: Session): SessionQueues | undefined {
  return queues instanceof SessionQueues ? queues : undefined
}

/** Returns a key that is equal for demands with the same first action, if both or neither have further actions. */
function bucketKeyOf({ steps, firstStep, edition }: SharedDemand): string {
  return `${edition}${steps.length > 1 ? '+' : '='}${firstStep.action}`
}
