import { getOrAdd } from '../../base/collections.js'
import type { Marking } from '../../petri/net.js'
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

/** What others assume of one session, by kind and key. */
interface Assumed extends Record<Assumption['kind'], Map<string, Dependency>> {
  /** The forecast against which `reserves` was last checked. */
  forecast?: Marking
}

function keyOf(assumption: Assumption): string {
  if (assumption.kind === 'unchanged') return ''
  return assumption.kind === 'enabled' ? `${assumption.isEnabled} ${assumption.demand.key}` : assumption.demand.key
}

const dependentsOf = (all: Iterable<Dependency>): Session[] => [...all].flatMap(({ dependents }) => [...dependents])

/**
 * Which sessions must be looked at again when another changes, because they share a waiter. Thousands of tenants can
 * share one semaphore, so the dependents of a busy session name the one fact that they rely on, and are told only when
 * it stops being true. Telling a session without need changes nothing, so replicas need not agree on these records.
 */
export class Dependencies {
  private readonly on = new Map<Session, Assumed>()
  private readonly of = new Map<Session, Set<Dependency>>()

  add(dependent: Session, on: Session, assumption: Assumption): void {
    if (on === dependent) return
    const key = keyOf(assumption)
    const assumed = getOrAdd(this.on, on, (): Assumed => ({
      unchanged: new Map(),
      reserves: new Map(),
      enabled: new Map(),
    }))
    const dependency = getOrAdd(assumed[assumption.kind], key, () => ({
      ...assumption,
      on,
      key,
      dependents: new Set<Session>(),
    }))
    dependency.dependents.add(dependent)
    getOrAdd(this.of, dependent, () => new Set<Dependency>()).add(dependency)
  }

  /** Forgets what the session assumed, since its conclusions are about to be drawn again. */
  clear(dependent: Session): void {
    for (const { on, kind, key, dependents } of this.of.get(dependent) ?? []) {
      dependents.delete(dependent)
      const assumed = dependents.size === 0 ? this.on.get(on) : undefined
      if (!assumed?.[kind].delete(key)) continue
      if (assumed.unchanged.size + assumed.reserves.size + assumed.enabled.size === 0) this.on.delete(on)
    }
    this.of.delete(dependent)
  }

  /** The sessions in which the change of this one may let a waiter go. `newHolders` are leases that may now pass others. */
  affectedBy(changed: Session, order: Order, newHolders: number[]): Session[] {
    const assumed = this.on.get(changed)
    if (!assumed) return []
    const { unchanged, reserves } = assumed
    const affected = dependentsOf(unchanged.values())
    const before = assumed.forecast
    assumed.forecast = reserves.size > 0 ? order.forecastOf(changed) : undefined
    if (assumed.forecast === before && newHolders.length === 0) return affected
    for (const dependency of reserves.values()) {
      const hasLapsed = dependency.kind === 'reserves' && !order.wouldBeEnabled(dependency.demand)
      for (const dependent of hasLapsed || newHolders.length > 0 ? dependency.dependents : []) {
        if (hasLapsed || newHolders.some((lease) => dependent.waitsBy.has(lease))) affected.push(dependent)
      }
    }
    return affected
  }

  /** Call only once all that can be granted has been: tokens that are freed and at once taken again change nothing. */
  affectedByMarkingOf(changed: Session): Session[] {
    const all = [...(this.on.get(changed)?.enabled.values() ?? [])]
    return dependentsOf(all.filter((one) => one.kind === 'enabled' && one.demand.isEnabled() !== one.isEnabled))
  }
}
