import { toMilliseconds } from '../base/duration.js'
import { type Arc, negate, type Net, sumArcs, type Transition } from '../petri/net.js'
import { quote } from '../wire/errors.js'
import { LIMITS } from '../wire/limits.js'
import type {
  ActionDefinition,
  Arcs,
  ChannelDefinition,
  Expression,
  Protocol,
  RoleDefinition,
} from '../wire/protocol.js'
import { compileRanges } from './address-ranges.js'
import { compileCondition, type Condition, type Counter, type Scope } from './expression.js'
import { type Path, Problem, unknownName } from './problem.js'

const DEFAULT_PATIENCE_MS = 10_000

/** What a waiter can lose at a place: the tokens that it needs, or a count that its conditions read. */
export type Stake = `${'tokens' | 'count'} ${number}`

export interface Action {
  name: string
  /** Undefined when anyone may ask. */
  roles: string[] | undefined
  priority: number
  instant: boolean
  onAbort: 'rollback' | 'finish' | 'park'
  start: Transition
  finish: Transition
  rollback: Transition
  /** The places that it takes or holds. */
  takes: Set<number>
  /** An action competes with a waiter when it threatens a stake that the waiter claims. */
  claims: Stake[]
  threatens: Stake[]
}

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

/** A protocol as one net. After the declared places come one that counts each running action and one for each role. */
export interface CompiledProtocol {
  definition: Protocol
  net: Net
  declaredPlaces: Map<string, number>
  actions: Map<string, Action>
  roles: Map<string, Role>
  patienceMs: number
}

export function compileProtocol(definition: Protocol): CompiledProtocol {
  const { places = {}, actions = {}, roles = {}, channels = {}, params = {} } = definition
  const net: Net = { places: [], initial: [] }
  const addPlaces = (names: string[], prefix: string, tokens: (name: string) => number): Map<string, number> => {
    net.initial.push(...names.map(tokens))
    return new Map(names.map((name) => [name, net.places.push(prefix + name) - 1]))
  }
  const scope: Scope = {
    tokens: addPlaces(Object.keys(places), '', (name) => initialTokens(definition, name)),
    running: addPlaces(Object.keys(actions), 'running.', () => 0),
    count: addPlaces(Object.keys(roles), 'count.', () => 0),
    params,
  }
  const compiled = {
    definition,
    net,
    declaredPlaces: scope.tokens,
    roles: new Map(Object.entries(roles).map(([name, role]) => [name, compileRole(name, role, scope)])),
    actions: new Map(Object.entries(actions).map(([name, action]) => [name, compileAction(name, action, scope)])),
    patienceMs: toMilliseconds(definition.patience) ?? DEFAULT_PATIENCE_MS,
  }
  if (compiled.patienceMs === 0) throw new Problem(['patience'], 'must be at least 1ms')
  for (const [name, channel] of Object.entries(channels)) checkChannel(channel, scope, ['channels', name])
  listOf(definition.invariants).forEach((invariant, at) => compileCondition(invariant, scope, ['invariants', at]))
  if (definition.final !== undefined) compileCondition(definition.final, scope, ['final'])
  return compiled
}

function listOf<T>(value: T | T[] | undefined): T[] {
  return value === undefined ? [] : Array.isArray(value) ? value : [value]
}

function initialTokens({ places = {}, params = {} }: Protocol, place: string): number {
  const count = places[place] ?? 0
  if (typeof count === 'number') return count
  const path = ['places', place]
  if (!Object.hasOwn(params, count)) {
    const quoted = /^\d+$/.test(count)
    throw new Problem(
      path,
      quoted ? 'write the number without quotes' : unknownName('param', count, Object.keys(params)),
    )
  }
  const value = params[count]
  if (typeof value === 'number' && value >= 0 && value <= LIMITS.initialTokens) return value
  const found = typeof value === 'string' ? `the text ${quote(value)}` : value
  throw new Problem(
    path,
    `the param ${quote(count)} must be a whole number from 0 to ${LIMITS.initialTokens}, not ${found}`,
  )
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
  const instant = action.instant ?? false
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
  const atLeast = sumArcs(taken, arcs('need'))
  return {
    name,
    roles: action.role === undefined ? undefined : listOf(action.role),
    priority: action.priority ?? 0,
    instant,
    onAbort: action.onAbort ?? 'rollback',
    start: { atLeast, below, guard, effect: [...negate(taken), ...running] },
    finish: unconditional([...given, ...negate(running)]),
    rollback: unconditional([...taken, ...negate(running)]),
    takes: new Set(placesOf(taken)),
    claims: stakes(atLeast, [...placesOf(below), ...(guard?.reads ?? [])]),
    threatens: stakes(taken, placesOf(instant ? sumArcs(negate(taken), given) : [...taken, ...given, ...running])),
  }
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
