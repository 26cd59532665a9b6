import { type Duration, toMilliseconds } from '../base/duration.js'
import { type Arc, negate, type Net, sumArcs, type Transition } from '../petri/net.js'
import { quote } from '../wire/errors.js'
import { LIMITS } from '../wire/limits.js'
import type {
  ActionDefinition,
  Arcs,
  ChannelDefinition,
  Expression,
  GroupDefinition,
  Params,
  Protocol,
  RoleDefinition,
} from '../wire/protocol.js'
import { compileRanges } from './address-ranges.js'
import { compileCondition, type Condition, type Counter, type Scope } from './expression.js'
import { type Action, type Group, type Stake, together } from './move.js'
import { type Path, Problem, unknownName } from './problem.js'

const DEFAULT_PATIENCE_MS = 10_000

export interface Role {
  name: string
  /** The place that counts its participants. */
  place: number
  min: number
  max: number
  admits: (address: string) => boolean
  enroll: Condition | undefined
  leave: Condition | undefined
}

/**
 * A protocol as one net. First come the declared places, one for each token type (`ready.red`). Then comes one that
 * counts each running action (`running.ask`), and one for each role (`count.student`).
 */
export interface CompiledProtocol {
  definition: Protocol
  net: Net
  declaredPlaces: Map<string, number>
  actions: Map<string, Action>
  groups: Group[]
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
  const scope: Scope = {
    tokens: addPlaces([...places.keys()], '', (name) => places.get(name) ?? 0),
    running: addPlaces(Object.keys(actions), 'running.', () => 0),
    count: addPlaces(Object.keys(roles), 'count.', () => 0),
    params,
  }
  const compiledRoles = new Map(Object.entries(roles).map(([name, role]) => [name, compileRole(name, role, scope)]))
  const compiledActions = new Map(
    Object.entries(actions).map(([name, action]) => [name, compileAction(name, action, scope)]),
  )
  for (const action of compiledActions.values()) checkPreempts(action, compiledActions)
  for (const [name, channel] of Object.entries(channels)) checkChannel(channel, scope, ['channels', name])
  return {
    definition,
    net,
    declaredPlaces: scope.tokens,
    roles: compiledRoles,
    actions: compiledActions,
    groups: (definition.together ?? []).map((group, at) => compileGroup(group, compiledActions, params, at)),
    invariants: listOf(definition.invariants).map((text, at) => compileCondition(text, scope, ['invariants', at])),
    final: definition.final === undefined ? undefined : compileCondition(definition.final, scope, ['final']),
    patienceMs: spanOf(definition.patience, ['patience']) ?? DEFAULT_PATIENCE_MS,
  }
}

function spanOf(duration: Duration | undefined, path: Path): number | undefined {
  const ms = toMilliseconds(duration)
  if (ms === 0) throw new Problem(path, 'must be at least 1ms')
  return ms
}

function listOf<T>(value: T | T[] | undefined): T[] {
  return value === undefined ? [] : Array.isArray(value) ? value : [value]
}

/** Each place's first count, with a typed place as one place for each type. */
function flattenPlaces({ places = {}, params = {} }: Protocol): Map<string, number> {
  const counts = new Map<string, number>()
  const add = (path: string[], count: number | string): void => {
    const name = path.join('.')
    if (counts.has(name)) throw new Problem(['places', ...path], `there are two places named ${quote(name)}`)
    if (counts.size === LIMITS.protocolItems) {
      throw new Problem(['places'], `at most ${LIMITS.protocolItems} places are allowed, counting each token type`)
    }
    counts.set(name, countOf(count, params, [0, LIMITS.initialTokens], ['places', ...path]))
  }
  for (const [name, place] of Object.entries(places)) {
    if (typeof place !== 'object') add([name], place)
    else if (Object.keys(place).length === 0) throw new Problem(['places', name], 'has no token types; write 0')
    else for (const [type, count] of Object.entries(place)) add([name, type], count)
  }
  return counts
}

function countOf(count: number | string, params: Params, [least, most]: [number, number], path: Path): number {
  if (typeof count === 'number') return count
  if (!Object.hasOwn(params, count)) {
    const quoted = /^\d+$/.test(count)
    throw new Problem(
      path,
      quoted ? 'write the number without quotes' : unknownName('param', count, Object.keys(params)),
    )
  }
  const value = params[count]
  if (typeof value === 'number' && value >= least && value <= most) return value
  const found = typeof value === 'string' ? `the text ${quote(value)}` : value
  throw new Problem(path, `the param ${quote(count)} must be a whole number from ${least} to ${most}, not ${found}`)
}

const KINDS = { tokens: 'place', running: 'action', count: 'role' }

function lookUp(scope: Scope, counter: Counter, name: string, path: Path): number {
  const place = scope[counter].get(name)
  if (place === undefined) throw new Problem(path, unknownName(KINDS[counter], name, scope[counter].keys()))
  return place
}

function checkNames(scope: Scope, counter: Counter, names: string | string[] | undefined, path: Path): void {
  listOf(names).forEach((name, at) => lookUp(scope, counter, name, Array.isArray(names) ? [...path, at] : path))
}

function compileArcs(arcs: Arcs | undefined, scope: Scope, path: Path): Arc[] {
  if (typeof arcs === 'string') return [{ place: lookUp(scope, 'tokens', arcs, path), weight: 1 }]
  if (Array.isArray(arcs)) return arcs.flatMap((name, at) => compileArcs(name, scope, [...path, at]))
  return Object.entries(arcs ?? {}).map(([name, weight]) => ({
    place: lookUp(scope, 'tokens', name, [...path, name]),
    weight,
  }))
}

function compileAction(name: string, action: ActionDefinition, scope: Scope): Action {
  const path = ['actions', name]
  const arcs = (key: 'take' | 'give' | 'hold' | 'need' | 'unless'): Arc[] =>
    compileArcs(action[key], scope, [...path, key])
  checkNames(scope, 'count', action.role, [...path, 'role'])
  checkNames(scope, 'running', action.preempts, [...path, 'preempts'])
  const instant = action.instant ?? false
  if (instant && action.maxHold !== undefined)
    throw new Problem([...path, 'maxHold'], 'an instant action is never held')
  const taken = sumArcs(arcs('take'), arcs('hold'))
  const given = sumArcs(arcs('give'), arcs('hold'))
  const running = [{ place: lookUp(scope, 'running', name, path), weight: 1 }]
  const below = arcs('unless')
  const guard = action.when === undefined ? undefined : compileCondition(action.when, scope, [...path, 'when'])
  const unconditional = (effect: Arc[]): Transition => ({ atLeast: running, below: [], effect })
  const placesOf = (list: Arc[]): number[] => list.map(({ place }) => place)
  const stakes = (tokens: Arc[], counts: number[]): Stake[] => [
    ...tokens.map(({ place }): Stake => `tokens ${place}`),
    ...[...new Set(counts)].map((place): Stake => `count ${place}`),
  ]
  // Needed tokens stay, so they must be there beside those taken.
  const needed = sumArcs(arcs('need'))
  const atLeast = sumArcs(taken, needed)
  return {
    name,
    roles: action.role === undefined ? undefined : listOf(action.role),
    priority: action.priority ?? 0,
    instant,
    roundRobin: action.turns === 'round-robin',
    preempts: [...new Set(listOf(action.preempts))],
    onAbort: action.onAbort ?? 'rollback',
    maxHoldMs: spanOf(action.maxHold, [...path, 'maxHold']),
    start: { atLeast, below, guard, effect: [...negate(taken), ...running] },
    finish: unconditional([...given, ...negate(running)]),
    rollback: unconditional([...taken, ...negate(running)]),
    taken,
    needed,
    group: undefined,
    claims: stakes(atLeast, [...placesOf(below), ...(guard?.reads ?? [])]),
    threatens: stakes(taken, placesOf(instant ? sumArcs(negate(taken), given) : [...taken, ...given, ...running])),
  }
}

function checkPreempts({ name, preempts }: Action, actions: Map<string, Action>): void {
  for (const victim of preempts) {
    const refuse = (reason: string): never => {
      throw new Problem(['actions', name, 'preempts'], `${quote(victim)} ${reason}`)
    }
    if (victim === name) refuse('cannot preempt itself, or each waiter would revoke the last')
    if (actions.get(victim)?.instant) refuse('is instant, so it has no grants to revoke')
    if (actions.get(victim)?.onAbort === 'park') refuse('parks when it aborts, so revoking it would free nothing')
  }
}

/** An action may be in one group only. In two, it could be waiting in one while only the other could start. */
function compileGroup(definition: GroupDefinition, actions: Map<string, Action>, params: Params, at: number): Group {
  const listed = Array.isArray(definition)
    ? definition.map((name, position) => ({ name, count: 1, key: position }))
    : Object.entries(definition).map(([name, count]) => ({ name, count, key: name }))
  if (listed.length === 0) throw new Problem(['together', at], 'a group needs at least one action')
  const counts = new Map<Action, number>()
  for (const { name, count, key } of listed) {
    const path = ['together', at, key]
    const action = actions.get(name)
    if (!action) throw new Problem(path, unknownName('action', name, actions.keys()))
    if (action.group) throw new Problem(path, `${quote(name)} is already in the group ${quote(action.group.name)}`)
    if (action.roundRobin) throw new Problem(path, `${quote(name)} takes turns, so it cannot be in a group`)
    counts.set(action, (counts.get(action) ?? 0) + countOf(count, params, [1, LIMITS.parties], path))
  }
  const group = together([...counts].map(([action, count]) => ({ action, count })))
  for (const action of counts.keys()) action.group = group
  return group
}

function compileRole(name: string, role: RoleDefinition, scope: Scope): Role {
  const path = ['roles', name]
  const { min = 0, max = Infinity } = role
  if (min > max) throw new Problem([...path, 'min'], `min (${min}) is above max (${max})`)
  const rule = (source: Expression | undefined, key: string): Condition | undefined =>
    source === undefined ? undefined : compileCondition(source, scope, [...path, key], true)
  return {
    name,
    place: lookUp(scope, 'count', name, path),
    min,
    max,
    admits: role.from === undefined ? () => true : compileRanges(listOf(role.from), [...path, 'from']),
    enroll: rule(role.enroll, 'enroll'),
    leave: rule(role.leave, 'leave'),
  }
}

function checkChannel(channel: ChannelDefinition, scope: Scope, path: Path): void {
  checkNames(scope, 'count', channel.send, [...path, 'send'])
  checkNames(scope, 'count', channel.receive, [...path, 'receive'])
  checkNames(scope, 'running', channel.during, [...path, 'during'])
}
