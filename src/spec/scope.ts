import { quote } from '../wire/errors.js'
import type { Params } from '../wire/protocol.js'
import { type Path, Problem, unknownName } from './problem.js'
import { listOf } from './values.js'

export type Counter = 'tokens' | 'running' | 'count'

/** The names that a protocol declares: the place behind each counter, and the params. */
export type Scope = Record<Counter, Map<string, number>> & { params: Params }

const KINDS = { tokens: 'place', running: 'action', count: 'role' }

export function lookUp(declared: Map<string, number>, counter: Counter, name: string, path: Path): number {
  const place = declared.get(name)
  if (place !== undefined) return place
  const typed = counter === 'tokens' ? [...declared.keys()].find((known) => known.startsWith(`${name}.`)) : undefined
  if (typed !== undefined)
    throw new Problem(path, `${quote(name)} has typed tokens; name a type, as in ${quote(typed)}`)
  throw new Problem(path, unknownName(KINDS[counter], name, declared.keys()))
}

export function checkNames(scope: Scope, counter: Counter, names: string | string[] | undefined, path: Path): void {
  listOf(names).forEach((name, at) =>
    lookUp(scope[counter], counter, name, Array.isArray(names) ? [...path, at] : path),
  )
}
