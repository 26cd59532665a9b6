// The record of the tokens that are on their way back to a session's places, because an action has spent them or lets
// them cool down. Each such token is in a returning place of the marking, and in exactly one slice of this record.
import { assertDefined } from '../../base/assert.js'
import { fire } from '../../petri/net.js'
import type { Delay } from '../../spec/action.js'
import type { SessionRow, Slice } from './rows.js'
import type { Session } from './session.js'

/**
 * A delay is divided into this many slices, and the tokens of one slice come back together. The record's size therefore
 * does not depend on the number of tokens, and a token is late by less than one hundredth of its delay.
 */
const SLICES_PER_DELAY = 100

/** Returns the log time at which tokens come back if their delay begins now. It is never before the delay has passed. */
export function dueAfter(now: number, delayMs: number, sliceMs = sliceOf(delayMs)): number {
  return Math.ceil((now + delayMs) / sliceMs) * sliceMs
}

export const sliceOf = (delayMs: number): number => Math.max(1, Math.floor(delayMs / SLICES_PER_DELAY))

/** Returns the slices of one place, the earliest first. */
export function slicesOf({ row }: Session, place: number): Slice[] {
  return assertDefined(row.returns?.[place], "the place's slices")
}

export function sliceCount({ returns }: SessionRow): number {
  let count = 0
  if (returns) for (const slices of Object.values(returns)) count += slices.length
  return count
}

/** Returns the position of the first slice that is due at this time or later. */
function positionOf(slices: Slice[], due: number): number {
  let [low, high] = [0, slices.length]
  while (low < high) {
    const middle = (low + high) >>> 1
    if ((slices[middle]?.[0] ?? Infinity) < due) low = middle + 1
    else high = middle
  }
  return low
}

/** Records when tokens come back. The caller has already put them into the returning place. */
export function addSlice(session: Session, place: number, due: number, tokens: number): void {
  const slices = slicesOf(session, place)
  const at = positionOf(slices, due)
  const slice = slices[at]
  if (slice?.[0] === due) slice[1] += tokens
  else slices.splice(at, 0, [due, tokens])
}

/** Records the tokens that an action has just delayed, `count` times over. */
export function scheduleReturn(session: Session, { arcs, ms }: Delay, count: number, now: number): void {
  const due = dueAfter(now, ms)
  for (const { place, weight } of arcs) addSlice(session, place, due, weight * count)
}

/** Moves tokens from their returning place back to the place, or the other way if the number is negative. */
export function moveBack({ protocol, row }: Session, place: number, tokens: number): void {
  fire(assertDefined(protocol.returns.get(place), "the place's return").transition, row.marking, tokens)
}

/** Returns tokens of one slice at once. If the slice has come back already, nothing is left to return. */
export function returnEarly(session: Session, place: number, due: number, tokens: number): void {
  const slices = slicesOf(session, place)
  const at = positionOf(slices, due)
  const slice = slices[at]
  if (slice?.[0] !== due) return
  const returned = Math.min(tokens, slice[1])
  slice[1] -= returned
  if (slice[1] === 0) slices.splice(at, 1)
  moveBack(session, place, returned)
}

/** Returns all the tokens that are due to their places. The result is the number of slices that they were in. */
export function returnDue(session: Session, now: number): number {
  let count = 0
  for (const place of session.protocol.returns.keys()) {
    const slices = slicesOf(session, place)
    for (const [, tokens] of slices.splice(0, positionOf(slices, now + 1))) {
      moveBack(session, place, tokens)
      count++
    }
  }
  return count
}

/** Returns the log time by which this many tokens will have come back to the place, or undefined if fewer are due. */
export function timeOfReturn({ row }: Session, place: number, tokens: number): number | undefined {
  for (const [due, inSlice] of row.returns?.[place] ?? []) if ((tokens -= inSlice) <= 0) return due
  return undefined
}
