// Compiles a protocol's actions and `together` groups into the transitions of its net.
import { quote } from '../api/errors.js'
import { LIMITS } from '../api/limits.js'
import type { ActionDefinition, Arcs, GroupDefinition, Params } from '../api/protocol.js'
import { type Arc, negate, sumArcs, type Transition } from '../petri/net.js'
import { type Action, type TogetherGroup, type ConflictKey, type Return, together } from './action.js'
import { compileDelays, toReturning } from './compile-delays.js'
import { checkNames, lookUp, type DeclaredNames } from './declared-names.js'
import { type Path, DefinitionError } from './definition-error.js'
import { compileCondition } from './expression.js'
import { unknownName } from './spelling.js'
import { countOf, listOf, spanOf } from './values.js'

export const ARC_KEYS = ['take', 'give', 'hold', 'spend', 'need', 'unless'] as const

export function compileArcs(arcs: Arcs | undefined, places: Map<string, number>, path: Path): Arc[] {
  if (typeof arcs === 'string') return [{ place: lookUp(places, 'tokens', arcs, path), weight: 1 }]
  if (Array.isArray(arcs)) return arcs.flatMap((name, at) => compileArcs(name, places, [...path, at]))
  return Object.entries(arcs ?? {}).map(([name, weight]) => ({
    place: lookUp(places, 'tokens', name, [...path, name]),
    weight,
  }))
}

/** Returns the places whose tokens the action spends or lets cool down. */
export function delayedPlacesOf(name: string, action: ActionDefinition, places: Map<string, number>): number[] {
  const keys = action.cooldown === undefined ? (['spend'] as const) : (['spend', 'hold'] as const)
  return keys.flatMap((key) => compileArcs(action[key], places, ['actions', name, key]).map(({ place }) => place))
}

export function compileAction(
  name: string,
  action: ActionDefinition,
  scope: DeclaredNames,
  returns: Map<number, Return>,
): Action {
  const path = ['actions', name]
  const arcs = (key: (typeof ARC_KEYS)[number]): Arc[] => compileArcs(action[key], scope.tokens, [...path, key])
  checkNames(scope, 'count', action.role, [...path, 'role'])
  checkNames(scope, 'running', action.preempts, [...path, 'preempts'])
  const instant = action.instant ?? false
  if (instant && action.maxHold !== undefined)
    throw new DefinitionError([...path, 'maxHold'], 'an instant action is never held')
  const [take, held, spent] = [arcs('take'), sumArcs(arcs('hold')), sumArcs(arcs('spend'))]
  const { spend, cooldown } = compileDelays(action, { spent, held }, scope.params, path)
  const taken = sumArcs(take, held, spent)
  const released = cooldown ? toReturning(held, returns) : held
  const given = sumArcs(arcs('give'), released)
  const running = [{ place: lookUp(scope.running, 'running', name, path), weight: 1 }]
  const below = arcs('unless')
  const guard = action.when === undefined ? undefined : compileCondition(action.when, scope, [...path, 'when'])
  const unconditional = (effect: Arc[]): Transition => ({ atLeast: running, below: [], effect })
  const placesOf = (list: Arc[]): number[] => list.map(({ place }) => place)
  const conflictKeys = (tokens: Arc[], counts: number[]): ConflictKey[] => [
    ...tokens.map(({ place }): ConflictKey => `tokens ${place}`),
    ...[...new Set(counts)].map((place): ConflictKey => `count ${place}`),
  ]
  // The action does not remove the tokens that it needs, so they must be there in addition to those that it takes.
  const needed = sumArcs(arcs('need'))
  const atLeast = sumArcs(taken, needed)
  const effect = [...negate(taken), ...running, ...toReturning(spent, returns)]
  return {
    name,
    roles: action.role === undefined ? undefined : listOf(action.role),
    priority: action.priority ?? 0,
    instant,
    roundRobin: action.turns === 'round-robin',
    preempts: [...new Set(listOf(action.preempts))],
    onAbort: action.onAbort ?? 'rollback',
    maxHoldMs: spanOf(action.maxHold, [...path, 'maxHold']),
    start: { atLeast, below, guard, effect },
    finish: unconditional([...given, ...negate(running)]),
    rollback: unconditional([...sumArcs(take, released), ...negate(running)]),
    spend,
    cooldown,
    taken,
    needed,
    group: undefined,
    readSet: conflictKeys(atLeast, [...placesOf(below), ...(guard?.reads ?? [])]),
    writeSet: conflictKeys(taken, placesOf(instant ? sumArcs(negate(taken), given) : [...taken, ...given, ...running])),
  }
}

export function checkPreempts({ name, preempts }: Action, actions: Map<string, Action>): void {
  for (const victim of preempts) {
    const refuse = (reason: string): never => {
      throw new DefinitionError(['actions', name, 'preempts'], `${quote(victim)} ${reason}`)
    }
    if (victim === name) refuse('cannot preempt itself, or each waiter would revoke the last')
    if (actions.get(victim)?.instant) refuse('is instant, so it has no grants to revoke')
    if (actions.get(victim)?.onAbort === 'park') refuse('parks when it aborts, so revoking it would free nothing')
  }
}

/**
 * Compiles one `together` group. An action may be in only one group, because otherwise its request could be waiting in
 * one group while only the other could start.
 */
export function compileGroup(
  definition: GroupDefinition,
  actions: Map<string, Action>,
  params: Params,
  at: number,
): TogetherGroup {
  const listed = Array.isArray(definition)
    ? definition.map((name, position) => ({ name, count: 1, key: position }))
    : Object.entries(definition).map(([name, count]) => ({ name, count, key: name }))
  if (listed.length === 0) throw new DefinitionError(['together', at], 'a group needs at least one action')
  const counts = new Map<Action, number>()
  for (const { name, count, key } of listed) {
    const path = ['together', at, key]
    const action = actions.get(name)
    if (!action) throw new DefinitionError(path, unknownName('action', name, actions.keys()))
    if (action.group)
      throw new DefinitionError(path, `${quote(name)} is already in the group ${quote(action.group.name)}`)
    if (action.roundRobin) throw new DefinitionError(path, `${quote(name)} takes turns, so it cannot be in a group`)
    counts.set(action, (counts.get(action) ?? 0) + countOf(count, params, [1, LIMITS.parties], path))
  }
  const group = together([...counts].map(([action, count]) => ({ action, count })))
  for (const action of counts.keys()) action.group = group
  return group
}
