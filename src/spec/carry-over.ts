// Carries the state of a session from one protocol over to another. Places, actions and roles are matched by name.
import { assertDefined } from '../base/assert.js'
import { type Arc, type Marking, negate, sumArcs, tokensIn } from '../petri/net.js'
import type { Action } from './action.js'
import type { CompiledProtocol } from './compile.js'
import { compileArcs } from './compile-action.js'
import { addReturns, toReturning } from './compile-delays.js'

/** What an action does when a grant of it ends, or is given back unused. */
export type EndRules = Pick<Action, 'finish' | 'rollback' | 'onAbort' | 'spend' | 'cooldown'>

export type NamedArc = [place: string, weight: number]

/** `EndRules` in a form that can be stored. It names its places, so it keeps its meaning under another protocol. */
export interface NamedEndRules {
  action: string
  take: NamedArc[]
  hold: NamedArc[]
  give: NamedArc[]
  spend: NamedArc[]
  perMs: number | null
  cooldownMs: number | null
  onAbort: Action['onAbort']
}

/** Returns the index of the place that counts an action's grants. These places follow the declared places. */
export function runningPlaceOf({ actions }: CompiledProtocol, action: string): number {
  return assertDefined(actions.get(action)?.finish.atLeast[0], "the action's running place").place
}

/**
 * Returns the marking that a session has once `after` has replaced `before`.
 *
 * - A place of both protocols changes by as much as its initial count does, so it can become negative.
 * - A new place has its initial count, and a removed place goes with all its tokens.
 * - The numbers of running grants and of participants stay.
 * - Spent and cooling tokens stay on their way back. If `after` has no returning place for them, they count as having
 *   come back. A running session avoids that with `withReturningPlaces`.
 */
export function carryMarking(before: CompiledProtocol, marking: Marking, after: CompiledProtocol): Marking {
  const result = [...after.net.initial]
  const add = (place: number, tokens: number): number => (result[place] = tokensIn(result, place) + tokens)
  for (const [name, place] of after.declaredPlaces) {
    const old = before.declaredPlaces.get(name)
    if (old === undefined) continue
    add(place, tokensIn(marking, old) - tokensIn(before.net.initial, old))
    const returning = before.returns.get(old)?.returning
    if (returning !== undefined) add(after.returns.get(place)?.returning ?? place, tokensIn(marking, returning))
  }
  for (const name of after.actions.keys()) {
    if (before.actions.has(name)) add(runningPlaceOf(after, name), tokensIn(marking, runningPlaceOf(before, name)))
  }
  for (const { name, place } of after.roles.values()) {
    const old = before.roles.get(name)
    if (old) add(place, tokensIn(marking, old.place))
  }
  return result
}

/**
 * Returns the protocol with a returning place for each of these declared places, so that tokens which earlier rules
 * have delayed can still come back. The new places come last, so all other places keep their indexes.
 */
export function withReturningPlaces(protocol: CompiledProtocol, names: string[]): CompiledProtocol {
  const missing = names.map((name) => placeOf(protocol, name)).filter((place) => !protocol.returns.has(place))
  if (missing.length === 0) return protocol
  const net = { places: [...protocol.net.places], initial: [...protocol.net.initial] }
  return { ...protocol, net, returns: new Map([...protocol.returns, ...addReturns(net, missing)]) }
}

export function nameEndRules(protocol: CompiledProtocol, action: string): NamedEndRules {
  const { definition, declaredPlaces, net, actions } = protocol
  const { spend, cooldown, onAbort } = assertDefined(actions.get(action), 'the action')
  const named = (key: 'take' | 'hold' | 'give' | 'spend'): NamedArc[] =>
    sumArcs(compileArcs(definition.actions?.[action]?.[key], declaredPlaces, []))
      .map(({ place, weight }): NamedArc => [assertDefined(net.places[place], 'the place'), weight])
      .sort(([a], [b]) => (a < b ? -1 : 1))
  const arcs = { take: named('take'), hold: named('hold'), give: named('give'), spend: named('spend') }
  return { action, ...arcs, perMs: spend?.ms ?? null, cooldownMs: cooldown?.ms ?? null, onAbort }
}

/** Returns the places whose tokens come back after a delay under these rules. */
export function delayedPlacesIn({ spend, hold, cooldownMs }: NamedEndRules): string[] {
  return [...spend, ...(cooldownMs === null ? [] : hold)].map(([place]) => place)
}

/**
 * Compiles stored rules for a protocol. The protocol must have their action and their places, and a returning place for
 * each of `delayedPlacesIn(rules)`.
 */
export function compileEndRules(rules: NamedEndRules, protocol: CompiledProtocol): EndRules {
  const arcsOf = (named: NamedArc[]): Arc[] =>
    named.map(([name, weight]) => ({ place: placeOf(protocol, name), weight }))
  const { perMs, cooldownMs, onAbort } = rules
  const held = arcsOf(rules.hold)
  const released = cooldownMs === null ? held : toReturning(held, protocol.returns)
  const running = [{ place: runningPlaceOf(protocol, rules.action), weight: 1 }]
  const ending = (arcs: NamedArc[]): Action['finish'] => ({
    atLeast: running,
    below: [],
    effect: [...sumArcs(arcsOf(arcs), released), ...negate(running)],
  })
  return {
    finish: ending(rules.give),
    rollback: ending(rules.take),
    onAbort,
    spend: perMs === null ? undefined : { arcs: arcsOf(rules.spend), ms: perMs },
    cooldown: cooldownMs === null ? undefined : { arcs: held, ms: cooldownMs },
  }
}

const placeOf = ({ declaredPlaces }: CompiledProtocol, name: string): number =>
  assertDefined(declaredPlaces.get(name), 'the place')
