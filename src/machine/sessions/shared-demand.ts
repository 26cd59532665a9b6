import type { Marking } from '../../petri/net.js'
import type { TreeNode } from './candidate-tree.js'
import { Demand, type Step } from './demand.js'
import type { Session } from './session.js'

/** A count is weakened by clearing its lowest digit in this base, so a demand has few direct children. */
const COUNT_BASE = 8
/** A request for more actions than this in one session shares only its first few with other requests. */
const LONGEST_SHARED_PREFIX = 3

export const demandKeyOf = (steps: Step[]): string =>
  steps.map(({ action, count }) => `${count} ${action.length} ${action}`).join()

/** Steps that are enabled whenever these are: fewer actions, or a rounder count. A single plain action has none. */
export function weakerThan(steps: Step[]): Step[] | undefined {
  if (steps.length > 1) return steps.slice(0, Math.min(steps.length - 1, LONGEST_SHARED_PREFIX))
  const [step] = steps
  if (!step || step.count === 1) return undefined
  let digit = COUNT_BASE
  while (step.count % digit === 0) digit *= COUNT_BASE
  return [{ action: step.action, count: Math.max(1, step.count - (step.count % digit)) }]
}

/**
 * The one object for all waiters that need the same of a session. Each has a weaker `parent`, so the demands of a session
 * form a tree: 1,234 permits need 1,232, which need 1,216, and so on down to 1. When a demand is not enabled, nothing
 * beneath it is, so thousands of different counts are ruled out by a few checks.
 */
export class SharedDemand extends Demand {
  /** How many queues have this demand or one beneath it. */
  users = 0
  /** The waiters that are not looked at again until this demand is enabled. */
  sleepers: Set<TreeNode> | undefined
  /** The children on which, or beneath which, some waiter may be sleeping. */
  awaitedChildren: Set<SharedDemand> | undefined
  private lastForecast: Marking | undefined
  private wasEnabledInForecast = false

  constructor(
    session: Session,
    steps: Step[],
    asGroup: boolean,
    readonly key: string,
    readonly parent: SharedDemand | undefined,
  ) {
    super(session, steps, asGroup)
  }

  /** For a marking that never changes. A forecast seldom differs from the last, and a guard is slow to evaluate. */
  isEnabledInForecast(forecast: Marking): boolean {
    if (forecast !== this.lastForecast) this.wasEnabledInForecast = this.isEnabled((this.lastForecast = forecast))
    return this.wasEnabledInForecast
  }

  /** From the weakest ancestor down to this demand. */
  get lineage(): SharedDemand[] {
    return this.parent ? [...this.parent.lineage, this] : [this]
  }

  /** The weakest ancestor: the first action alone, with a count of 1. */
  get root(): SharedDemand {
    return this.parent?.root ?? this
  }
}
