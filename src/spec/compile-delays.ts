// Compiles `spend` and `cooldown`, with which an action's tokens come back only after a delay. Such tokens wait in a
// place of their own, such as `returning.slots`, from which one transition moves them back.
import { quote } from '../api/errors.js'
import type { ActionDefinition, Params } from '../api/protocol.js'
import { assertDefined } from '../base/assert.js'
import { MAX_PERIOD_MS, PERIOD_FORMS, toPeriodMs } from '../base/duration.js'
import type { Arc, Net } from '../petri/net.js'
import type { Delay, Return } from './action.js'
import { DefinitionError, type Path } from './definition-error.js'

/** Adds a returning place to the net for each of the given places, and returns them by the place that they refill. */
export function addReturns(net: Net, places: number[]): Map<number, Return> {
  const returns = new Map<number, Return>()
  for (const place of [...new Set(places)].sort((a, b) => a - b)) {
    const returning = net.places.push(`returning.${net.places[place] ?? ''}`) - 1
    net.initial.push(0)
    const effect = [
      { place: returning, weight: -1 },
      { place, weight: 1 },
    ]
    returns.set(place, {
      place,
      returning,
      transition: { atLeast: [{ place: returning, weight: 1 }], below: [], effect },
    })
  }
  return returns
}

/** Returns the arcs that put these tokens into their returning places. */
export function toReturning(arcs: Arc[], returns: Map<number, Return>): Arc[] {
  return arcs.map(({ place, weight }) => ({
    place: assertDefined(returns.get(place), 'the returning place').returning,
    weight,
  }))
}

export function compileDelays(
  { spend, per, cooldown }: ActionDefinition,
  { spent, held }: Record<'spent' | 'held', Arc[]>,
  params: Params,
  path: Path,
): Record<'spend' | 'cooldown', Delay | undefined> {
  if (spend !== undefined && per === undefined)
    throw new DefinitionError([...path, 'spend'], 'needs "per", which says when the tokens come back, as in per: 1s')
  if (per !== undefined && spent.length === 0)
    throw new DefinitionError([...path, 'per'], 'needs "spend", which names the tokens that come back after this time')
  if (cooldown !== undefined && held.length === 0)
    throw new DefinitionError([...path, 'cooldown'], 'needs "hold", which names the tokens that cool down')
  return {
    spend: per === undefined ? undefined : { arcs: spent, ms: delayOf(per, params, [...path, 'per']) },
    cooldown: cooldown === undefined ? undefined : { arcs: held, ms: delayOf(cooldown, params, [...path, 'cooldown']) },
  }
}

/** Returns a delay that is written as a duration, or as the name of a param whose value is a duration. */
function delayOf(written: number | string, params: Params, path: Path): number {
  const isParam = typeof written === 'string' && Object.hasOwn(params, written)
  const value = isParam ? params[written] : written
  const ms = toPeriodMs(value)
  if (ms !== undefined) return ms
  const found = typeof value === 'string' ? quote(value) : String(value)
  if (!isParam) throw new DefinitionError(path, `expected a param's name or a duration (${PERIOD_FORMS}), not ${found}`)
  const expected =
    typeof value === 'number' ? `from 1 to ${MAX_PERIOD_MS} milliseconds` : `a duration (${PERIOD_FORMS})`
  throw new DefinitionError(path, `the param ${quote(written)} must be ${expected}, not ${found}`)
}
