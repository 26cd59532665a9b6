// Resolves the names that a protocol uses to the places that stand for them.
import { quote } from '../api/errors.js'
import type { Params } from '../api/protocol.js'
import { type Path, DefinitionError } from './definition-error.js'
import { unknownName } from './spelling.js'
import { listOf } from './values.js'

export type Counter = 'tokens' | 'running' | 'count'

/** Holds the names that a protocol declares: its params, and the place behind each of its counters. */
export type DeclaredNames = Record<Counter, Map<string, number>> & { params: Params }

const KINDS = { tokens: 'place', running: 'action', count: 'role' }

export function lookUp(declared: Map<string, number>, counter: Counter, name: string, path: Path): number {
  const place = declared.get(name)
  if (place !== undefined) return place
  const typed = counter === 'tokens' ? [...declared.keys()].find((known) => known.startsWith(`${name}.`)) : undefined
  if (typed !== undefined)
    throw new DefinitionError(path, `${quote(name)} has typed tokens; name a type, as in ${quote(typed)}`)
  throw new DefinitionError(path, unknownName(KINDS[counter], name, declared.keys()))
}

export function checkNames(
  scope: DeclaredNames,
  counter: Counter,
  names: string | string[] | undefined,
  path: Path,
): void {
  listOf(names).forEach((name, at) =>
    lookUp(scope[counter], counter, name, Array.isArray(names) ? [...path, at] : path),
  )
}
