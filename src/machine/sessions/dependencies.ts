import { getOrAdd } from '../../base/collections.js'
import type { Order } from './order.js'
import type { Session } from './session.js'
import type { SharedDemand } from './shared-demand.js'

/** What a conclusion about one session assumed of another. */
type Assumption =
  /** Nothing there changes. */
  | { kind: 'unchanged' }
  /** The demand would be enabled once the running actions finish, so its queue reserves. */
  | { kind: 'reserves'; demand: SharedDemand }
  /** The demand stays enabled, or stays disabled. */
  | { kind: 'enabled'; demand: SharedDemand; isEnabled: boolean }

/** The sessions that share one assumption. */
type Dependency = Assumption & { on: Session; key: string; dependents: Set<Session> }

function keyOf(assumption: Assumption): string {
  if (assumption.kind === 'unchanged') return assumption.kind
  return `${assumption.kind === 'enabled' ? assumption.isEnabled : assumption.kind} ${assumption.demand.key}`
}

/**
 * Which sessions must be looked at again when another changes, because they share a waiter. Thousands of tenants can
 * share one semaphore, so the dependents of a busy session name the one fact that they rely on, and are told only when
 * it stops being true. Telling a session without need changes nothing, so replicas need not agree on these records.
 */
export class Dependencies {
  private readonly on = new Map<Session, Map<string, Dependency>>()
  private readonly of = new Map<Session, Set<Dependency>>()

  add(dependent: Session, on: Session, assumption: Assumption): void {
    if (on === dependent) return
    const key = keyOf(assumption)
    const all = getOrAdd(this.on, on, () => new Map<string, Dependency>())
    const dependency = getOrAdd(all, key, (): Dependency => ({ ...assumption, on, key, dependents: new Set() }))
    dependency.dependents.add(dependent)
    getOrAdd(this.of, dependent, () => new Set<Dependency>()).add(dependency)
  }

  /** Forgets what the session assumed, since its conclusions are about to be drawn again. */
  clear(dependent: Session): void {
    for (const { on, key, dependents } of this.of.get(dependent) ?? []) {
      dependents.delete(dependent)
      const all = dependents.size === 0 ? this.on.get(on) : undefined
      if (all?.delete(key) && all.size === 0) this.on.delete(on)
    }
    this.of.delete(dependent)
  }

  /** The sessions in which the change of this one may let a waiter go. With `all`, no assumption is trusted. */
  affectedBy(changed: Session, order: Order, all: boolean): Session[] {
    return this.dependentsWhere(
      changed,
      (one) => all || one.kind === 'unchanged' || (one.kind === 'reserves' && !order.wouldBeEnabled(one.demand)),
    )
  }

  /** Call only once all that can be granted has been: tokens that are freed and at once taken again change nothing. */
  affectedByMarkingOf(changed: Session): Session[] {
    return this.dependentsWhere(changed, (one) => one.kind === 'enabled' && one.demand.isEnabled() !== one.isEnabled)
  }

  private dependentsWhere(on: Session, isBroken: (assumption: Assumption) => boolean): Session[] {
    const all = this.on.get(on)
    return all ? [...all.values()].filter(isBroken).flatMap(({ dependents }) => [...dependents]) : []
  }
}
