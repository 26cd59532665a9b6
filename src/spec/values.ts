import { quote } from '../api/errors.js'
import type { Params } from '../api/protocol.js'
import { type Duration, toMilliseconds } from '../base/duration.js'
import { type Path, DefinitionError, unknownName } from './definition-error.js'

export function spanOf(duration: Duration | undefined, path: Path): number | undefined {
  const ms = toMilliseconds(duration)
  if (ms === 0) throw new DefinitionError(path, 'must be at least 1ms')
  return ms
}

export function listOf<T>(value: T | T[] | undefined): T[] {
  return value === undefined ? [] : Array.isArray(value) ? value : [value]
}

/** A number, or the value of the param that it names. */
export function countOf(count: number | string, params: Params, [least, most]: [number, number], path: Path): number {
  if (typeof count === 'number') return count
  if (!Object.hasOwn(params, count)) {
    const quoted = /^\d+$/.test(count)
    throw new DefinitionError(
      path,
      quoted ? 'write the number without quotes' : unknownName('param', count, Object.keys(params)),
    )
  }
  const value = params[count]
  if (typeof value === 'number' && value >= least && value <= most) return value
  const found = typeof value === 'string' ? `the text ${quote(value)}` : value
  throw new DefinitionError(
    path,
    `the param ${quote(count)} must be a whole number from ${least} to ${most}, not ${found}`,
  )
}
