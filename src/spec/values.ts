// Reads the small values that all kinds of definitions share: durations, maps, lists and counts.
import { quote } from '../api/errors.js'
import type { Params } from '../api/protocol.js'
import { type Duration, toMilliseconds } from '../base/duration.js'
import { type Path, DefinitionError } from './definition-error.js'
import { unknownName } from './spelling.js'

/** Returns a duration in milliseconds, and refuses a duration of zero. */
export function spanOf(duration: Duration | undefined, path: Path): number | undefined {
  const ms = toMilliseconds(duration)
  if (ms === 0) throw new DefinitionError(path, 'must be at least 1ms')
  return ms
}

export function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

export function listOf<T>(value: T | T[] | undefined): T[] {
  return value === undefined ? [] : Array.isArray(value) ? value : [value]
}

/** Returns a count that is written as a number or as the name of a param. A param's value must be within the range. */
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
