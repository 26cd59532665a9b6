import type { Marking } from '../../../petri/net.js'
import type { Session } from '../session.js'
import { Demand, type DemandStep } from './demand.js'

/** The parent of a count has its lowest non-zero digit in this base cleared, so each demand has few direct children. */
const COUNT_BASE = 8
/** A request for more actions than this in one session shares only its first few with other requests. */
const MAX_SHARED_PREFIX = 3

/** A node of the `WaiterTree`, as a demand sees it. */
export interface Sleeper {
  /** Makes the search consider the node again. */
  wake(): void
}

export function demandKeyOf(steps: DemandStep[], edition: number): string {
  let key = `${edition}:`
  for (const { action, count } of steps) key += `${count} ${action.length} ${action},`
  return key
}

/**
 * Returns weaker steps, which are enabled whenever the given steps are: fewer actions, or a count that is rounded down.
 * A single action with a count of 1 has nothing weaker.
 */
export function weakerThan(steps: DemandStep[]): DemandStep[] | undefined {
  if (steps.length > 1) return steps.slice(0, Math.min(steps.length - 1, MAX_SHARED_PREFIX))
  const [step] = steps
  if (!step || step.count === 1) return undefined
  let digit = COUNT_BASE
  while (step.count % digit === 0) digit *= COUNT_BASE
  return [{ action: step.action, count: Math.max(1, step.count - (step.count % digit)) }]
}

/**
 * A demand that is one object for all the waiters that need the same of a session, so that it is tested once for them
 * all.
 *
 * Each demand has a weaker `parent`, so the demands of a session form trees. For example, the parent of 1,234 permits
 * is 1,232, whose parent is 1,216, and so on down to 1. When a demand is not enabled, no demand beneath it is enabled,
 * so a few tests rule out thousands of different counts.
 */
export class SharedDemand extends Demand {
  /** The number of queues that have this demand or a demand beneath it. */
  users = 0
  /** The nodes of the `WaiterTree` that the search skips until this demand is enabled. */
  sleepers: Set<Sleeper> | undefined
  /**
   * The child demands that may have sleepers, or that have descendants with sleepers. Waking visits only these
   * children.
   */
  awaitedChildren: Set<SharedDemand> | undefined
  private lastForecast: Marking | undefined
  private wasEnabledInForecast = false

  constructor(
    session: Session,
    steps: DemandStep[],
    asGroup: boolean,
    edition: number,
    readonly key: string,
    readonly parent: SharedDemand | undefined,
  ) {
    super(session, steps, asGroup, edition)
  }

  /**
   * Whether the demand is enabled in a forecast, which the caller must never modify. The answer is cached, because a
   * forecast seldom differs from the previous one and a guard is slow to evaluate.
   */
  isEnabledInForecast(forecast: Marking): boolean {
    if (forecast !== this.lastForecast) this.wasEnabledInForecast = this.isEnabled((this.lastForecast = forecast))
    return this.wasEnabledInForecast
  }

  /** The demands on the path from the weakest ancestor down to this demand. */
  get lineage(): SharedDemand[] {
    return this.parent ? [...this.parent.lineage, this] : [this]
  }

  /** The weakest ancestor: the first action alone, with a count of 1. */
  get root(): SharedDemand {
    return this.parent?.root ?? this
  }
}
