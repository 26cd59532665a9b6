// Compiles a protocol that has passed its schema into a Petri net with its actions, roles and conditions.
import { quote } from '../api/errors.js'
import { LIMITS } from '../api/limits.js'
import type { Expression, Protocol, RoleDefinition } from '../api/protocol.js'
import type { Net } from '../petri/net.js'
import type { Action, Return, TogetherGroup } from './action.js'
import { compileRanges } from './address-ranges.js'
import { checkChannel } from './channel.js'
import { checkPreempts, compileAction, compileGroup, delayedPlacesOf } from './compile-action.js'
import { addReturns } from './compile-delays.js'
import { lookUp, type DeclaredNames } from './declared-names.js'
import { DefinitionError } from './definition-error.js'
import { compileCondition, type Condition } from './expression.js'
import { countOf, listOf, spanOf } from './values.js'

const DEFAULT_PATIENCE_MS = 10_000

export interface Role {
  name: string
  /** The place that counts the role's participants. */
  place: number
  min: number
  max: number
  admits: (address: string) => boolean
  enroll: Condition | undefined
  leave: Condition | undefined
}

/**
 * A compiled protocol has one net. The declared places come first, with one for each token type (`ready.red`). Then
 * come a place that counts each running action (`running.ask`), and one that counts each role (`count.student`).
 * Last come the places in which spent or cooling tokens wait (`returning.slots`).
 */
export interface CompiledProtocol {
  definition: Protocol
  net: Net
  declaredPlaces: Map<string, number>
  actions: Map<string, Action>
  groups: TogetherGroup[]
  /** How tokens come back to each place that an action spends or lets cool down, by that place and in its order. */
  returns: Map<number, Return>
  roles: Map<string, Role>
  invariants: Condition[]
  final: Condition | undefined
  patienceMs: number
}

export function compileProtocol(definition: Protocol): CompiledProtocol {
  const places = flattenPlaces(definition)
  const { actions = {}, roles = {}, channels = {}, params = {} } = definition
  const net: Net = { places: [], initial: [] }
  const addPlaces = (names: string[], prefix: string, tokens: (name: string) => number): Map<string, number> => {
    net.initial.push(...names.map(tokens))
    return new Map(names.map((name) => [name, net.places.push(prefix + name) - 1]))
  }
  const scope: DeclaredNames = {
    tokens: addPlaces([...places.keys()], '', (name) => places.get(name) ?? 0),
    running: addPlaces(Object.keys(actions), 'running.', () => 0),
    count: addPlaces(Object.keys(roles), 'count.', () => 0),
    params,
  }
  const compiledRoles = new Map(Object.entries(roles).map(([name, role]) => [name, compileRole(name, role, scope)]))
  const delayed = Object.entries(actions).flatMap(([name, action]) => delayedPlacesOf(name, action, scope.tokens))
  const returns = addReturns(net, delayed)
  const compiledActions = new Map(
    Object.entries(actions).map(([name, action]) => [name, compileAction(name, action, scope, returns)]),
  )
  for (const action of compiledActions.values()) checkPreempts(action, compiledActions)
  for (const [name, channel] of Object.entries(channels)) checkChannel(channel, scope, ['channels', name])
  return {
    definition,
    net,
    declaredPlaces: scope.tokens,
    roles: compiledRoles,
    actions: compiledActions,
    returns,
    groups: (definition.together ?? []).map((group, at) => compileGroup(group, compiledActions, params, at)),
    invariants: listOf(definition.invariants).map((text, at) => compileCondition(text, scope, ['invariants', at])),
    final: definition.final === undefined ? undefined : compileCondition(definition.final, scope, ['final']),
    patienceMs: spanOf(definition.patience, ['patience']) ?? defaultPatienceOf(compiledActions),
  }
}

/**
 * A large request may have to hold back small ones for a whole delay while its tokens come back, so the default patience
 * outlasts the longest delay.
 */
function defaultPatienceOf(actions: Map<string, Action>): number {
  const delays = [...actions.values()].map(({ spend, cooldown }) => Math.max(spend?.ms ?? 0, cooldown?.ms ?? 0))
  return DEFAULT_PATIENCE_MS + 2 * Math.max(0, ...delays)
}

/**
 * Returns the declared places in order, each with its initial count as it is written, which may be the name of a param.
 * A place with typed tokens becomes one place for each type.
 */
export function writtenCountsOf({ places = {} }: Protocol): { path: string[]; count: number | string }[] {
  return Object.entries(places).flatMap(([name, place]) => {
    if (typeof place !== 'object') return { path: [name], count: place }
    if (Object.keys(place).length === 0) throw new DefinitionError(['places', name], 'has no token types; write 0')
    return Object.entries(place).map(([type, count]) => ({ path: [name, type], count }))
  })
}

/** Returns the initial count of each place, by the place's full name. */
function flattenPlaces(definition: Protocol): Map<string, number> {
  const counts = new Map<string, number>()
  for (const { path, count } of writtenCountsOf(definition)) {
    const name = path.join('.')
    if (counts.has(name)) throw new DefinitionError(['places', ...path], `there are two places named ${quote(name)}`)
    if (counts.size === LIMITS.protocolItems) {
      throw new DefinitionError(
        ['places'],
        `at most ${LIMITS.protocolItems} places are allowed, counting each token type`,
      )
    }
    counts.set(name, countOf(count, definition.params ?? {}, [0, LIMITS.initialTokens], ['places', ...path]))
  }
  return counts
}

function compileRole(name: string, role: RoleDefinition, scope: DeclaredNames): Role {
  const path = ['roles', name]
  const { min = 0, max = Infinity } = role
  if (min > max) throw new DefinitionError([...path, 'min'], `min (${min}) is above max (${max})`)
  const rule = (source: Expression | undefined, key: string): Condition | undefined =>
    source === undefined ? undefined : compileCondition(source, scope, [...path, key], true)
  return {
    name,
    place: lookUp(scope.count, 'count', name, path),
    min,
    max,
    admits: role.from === undefined ? () => true : compileRanges(listOf(role.from), [...path, 'from']),
    enroll: rule(role.enroll, 'enroll'),
    leave: rule(role.leave, 'leave'),
  }
}
