import { getOrAdd } from '../../../base/collections.js'
import { MultiMap } from '../../../base/multi-map.js'
import type { Marking } from '../../../petri/net.js'
import type { Session } from '../session.js'
import type { ReservationRules } from './reservation-rules.js'
import type { SharedDemand } from './shared-demand.js'

/** A fact about one session on which a conclusion about another session relies. */
type Assumption =
  /** The session does not change at all. */
  | { kind: 'unchanged' }
  /** The session's forecast enables the demand, so the demand's queue reserves. */
  | { kind: 'reserves'; demand: SharedDemand }
  /** The demand for a rate stays enabled, so its queue reserves in sessions that are not rates. */
  | { kind: 'affordable'; demand: SharedDemand }
  /** The demand stays enabled, or stays disabled. */
  | { kind: 'enabled'; demand: SharedDemand; isEnabled: boolean }

/** An assumption about the session `on`, with all the sessions that rely on it. */
type Dependency = Assumption & { on: Session; key: string; dependents: Set<Session> }

/** Everything that other sessions assume of one session, by the kind and the key of the assumption. */
interface Assumed extends Record<Assumption['kind'], Map<string, Dependency>> {
  /** The forecast against which the `reserves` assumptions were last checked. */
  forecast?: Marking
}

function keyOf(assumption: Assumption): string {
  if (assumption.kind === 'unchanged') return ''
  return assumption.kind === 'enabled' ? `${assumption.isEnabled} ${assumption.demand.key}` : assumption.demand.key
}

const dependentsOf = (all: Iterable<Dependency>): Session[] => [...all].flatMap(({ dependents }) => [...dependents])

/**
 * Records which sessions must be reviewed when another session changes, because a waiter names them both.
 *
 * Thousands of tenants can share one semaphore. The dependents of such a busy session therefore record the one fact
 * that they rely on, and are reviewed only when that fact stops being true. A needless review changes nothing, so
 * replicas need not agree on these records.
 */
export class Dependencies {
  /** The assumptions, by the session that they are about. */
  private readonly on = new Map<Session, Assumed>()
  /** The same assumptions, by the session that relies on them. */
  private readonly of = new MultiMap<Session, Dependency>()

  add(dependent: Session, on: Session, assumption: Assumption): void {
    if (on === dependent) return
    const key = keyOf(assumption)
    const assumed = getOrAdd(this.on, on, (): Assumed => ({
      unchanged: new Map(),
      reserves: new Map(),
      affordable: new Map(),
      enabled: new Map(),
    }))
    const dependency = getOrAdd(assumed[assumption.kind], key, () => ({
      ...assumption,
      on,
      key,
      dependents: new Set<Session>(),
    }))
    dependency.dependents.add(dependent)
    this.of.add(dependent, dependency)
  }

  /** Forgets what the session assumed of others, because its conclusions are about to be drawn again. */
  clear(dependent: Session): void {
    for (const { on, kind, key, dependents } of this.of.get(dependent)) {
      dependents.delete(dependent)
      const assumed = dependents.size === 0 ? this.on.get(on) : undefined
      if (!assumed?.[kind].delete(key)) continue
      const { unchanged, reserves, affordable, enabled } = assumed
      if (unchanged.size + reserves.size + affordable.size + enabled.size === 0) this.on.delete(on)
    }
    this.of.deleteAll(dependent)
  }

  /**
   * Returns the sessions in which a waiter may no longer be held back because this session has changed. `newHolders`
   * are the leases that have just become holders in this session, and so may pass reservations.
   */
  affectedBy(changed: Session, rules: ReservationRules, newHolders: number[]): Session[] {
    const assumed = this.on.get(changed)
    if (!assumed) return []
    const { unchanged, reserves, affordable } = assumed
    const affected = dependentsOf(unchanged.values())
    for (const one of affordable.values())
      if (one.kind === 'affordable' && !one.demand.isEnabled()) for (const other of one.dependents) affected.push(other)
    const before = assumed.forecast
    assumed.forecast = reserves.size > 0 ? rules.forecastOf(changed) : undefined
    if (assumed.forecast === before && newHolders.length === 0) return affected
    for (const dependency of reserves.values()) {
      const hasLapsed = dependency.kind === 'reserves' && !rules.wouldBeEnabled(dependency.demand)
      for (const dependent of hasLapsed || newHolders.length > 0 ? dependency.dependents : []) {
        if (hasLapsed || newHolders.some((lease) => dependent.waitsBy.has(lease))) affected.push(dependent)
      }
    }
    return affected
  }

  /**
   * Returns the sessions that assumed a demand to be enabled, or disabled, and are now wrong. Call it only after the
   * round of granting, so that tokens which are freed and at once taken again cause no review.
   */
  affectedByMarkingOf(changed: Session): Session[] {
    const assumed = this.on.get(changed)
    if (!assumed) return []
    const all = [...assumed.enabled.values()]
    return dependentsOf(all.filter((one) => one.kind === 'enabled' && one.demand.isEnabled() !== one.isEnabled))
  }
}
