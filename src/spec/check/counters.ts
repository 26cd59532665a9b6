import { assertDefined } from '../../base/assert.js'
import { type Guard, negate, sumArcs } from '../../petri/net.js'
import type { Action } from '../action.js'
import type { CompiledProtocol, Role } from '../compile.js'
import { readsSubject, thresholdsOf } from './thresholds.js'

/** The search follows a counter that has no limit and no threshold up to this far above its starting value. */
const CUTOFF = 8
/** A role with a `max` up to this is counted exactly. */
const MAX_EXACT_COUNT = 100

/**
 * Says how the search treats the `running` and `count` places, which can rise without any token moving. Following them
 * exactly would give an ordinary readers-writers protocol infinitely many states.
 */
export interface CounterPlan {
  /** The counters that the search keeps at their starting values, because nothing depends on them. */
  ignored: Set<number>
  /**
   * For some counters, a count that stands for all higher counts. A ceiling loses nothing, because no expression tells
   * the higher counts apart and they move no token.
   */
  ceilings: Map<number, number>
  /** For some counters, a count that the search does not go beyond. A search that reaches a cutoff is incomplete. */
  cutoffs: Map<number, number>
  /** The `enroll` rules that the search obeys. The search assumes that every other `enroll` rule is true. */
  entryRules: Map<Role, Guard>
}

/** Returns the place that counts the running grants of an action. */
export function runningPlace({ finish }: Action): number {
  return assertDefined(finish.atLeast[0], "an action's running place").place
}

/**
 * Whether the action takes or holds tokens. Spent tokens do not count: they come back while the action is still running,
 * so they do not limit how many run at once.
 */
function keepsTokens({ taken, spend }: Action): boolean {
  return sumArcs(taken, negate(spend?.arcs ?? [])).length > 0
}

export function planCounters({ actions, roles, invariants, final, net, definition }: CompiledProtocol): CounterPlan {
  const expressions: Guard[] = [...actions.values()].flatMap(({ start }) => start.guard ?? [])
  expressions.push(...invariants, ...(final ? [final] : []))
  const read = new Set(expressions.flatMap(({ reads }) => reads))
  const entryRules = new Map<Role, Guard>()
  const roleAt = new Map([...roles.values()].map((role) => [role.place, role]))
  // A rule may read another role's count. That count is added to `read`, so this same loop visits it later.
  for (const place of read) {
    const role = roleAt.get(place)
    if (!role?.enroll || readsSubject(role.enroll.text)) continue
    entryRules.set(role, role.enroll)
    for (const other of role.enroll.reads) read.add(other)
  }
  const texts = [...expressions, ...entryRules.values()].map(({ text }) => text)
  const thresholds = thresholdsOf(texts, definition.params ?? {})
  const thresholdOf = (place: number): number => thresholds.get(net.places[place] ?? '') ?? Infinity

  const counters: CounterPlan = { ignored: new Set(), ceilings: new Map(), cutoffs: new Map(), entryRules }
  for (const action of actions.values()) {
    if (action.instant || keepsTokens(action) || action.finish.effect.length > 1) continue
    const place = runningPlace(action)
    // An action's own guard, or the tokens that its group takes, may well limit how many run, so it then gets no
    // cutoff.
    const isLimited =
      action.start.guard?.reads.includes(place) || action.group?.members.some((member) => keepsTokens(member.action))
    if (!read.has(place)) counters.ignored.add(place)
    else if (thresholdOf(place) < Infinity) counters.ceilings.set(place, thresholdOf(place))
    else if (!isLimited) counters.cutoffs.set(place, CUTOFF)
  }
  for (const { place, min, max } of roles.values()) {
    const ceiling = Math.max(min, thresholdOf(place))
    if (!read.has(place)) counters.ignored.add(place)
    else if (max > MAX_EXACT_COUNT && ceiling < max) counters.ceilings.set(place, ceiling)
    else if (max === Infinity) counters.cutoffs.set(place, min + CUTOFF)
  }
  return counters
}
