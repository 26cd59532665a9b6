// Decides what one schedule should do at a given reading of the leader's clock.
import { PetrelError, toFailure } from '../../api/errors.js'
import type { MissedTicks, ScheduleStep } from '../../api/schedules.js'
import type { ScheduleRow } from '../../machine/schedules/rows.js'
import { calendarOf } from './calendar.js'

/**
 * A tick that is at most this late is never missed, so that a change of leader costs none. A clock that is at most this
 * far behind the previous reading does not count as having been set back.
 */
const GRACE_MS = 60_000
/** A tick that is held back is tried again after as long as it has waited so far, within these bounds. */
const RETRY_MS = { least: 1000, most: 60_000 }
/** The missed ticks of a cron line are counted one by one, so the count stops here. */
const MAX_COUNTED_TICKS = 100

const wasClockSetBack = ({ advancedAt }: ScheduleRow, now: number): boolean =>
  advancedAt !== null && now < advancedAt - GRACE_MS

/** Returns the time at which the schedule needs its next step. This is cheap, because it uses no calendar. */
export function nextStepAt(row: ScheduleRow, now: number, isBlocked: boolean): number {
  const { next, advancedAt, heldBy } = row
  if (row.isPaused) return Infinity
  if (advancedAt === null || wasClockSetBack(row, now)) return now
  if (next === null) return advancedAt + RETRY_MS.most
  if (heldBy === null || (heldBy === 'overlap' && !isBlocked)) return next
  return advancedAt + Math.min(Math.max(advancedAt - next, RETRY_MS.least), RETRY_MS.most)
}

/** Returns the first tick later than `time` that the schedule has not handled. */
export function openTickAfter(row: ScheduleRow, time: number): number {
  const calendar = calendarOf(row.timing)
  let tick = calendar.after(time)
  for (const [from, until] of row.handled) if (tick >= from && tick < until) tick = calendar.after(until - 1)
  return tick
}

function countMissed(row: ScheduleRow, from: number, until: number): MissedTicks {
  if (row.timing.every !== undefined) {
    let length = until - from
    for (const [start, end] of row.handled) length -= Math.max(0, Math.min(end, until) - Math.max(start, from))
    return { from, until, count: length / row.timing.every, isExact: true }
  }
  let count = 0
  let tick = from
  for (; tick < until && count < MAX_COUNTED_TICKS; count++) tick = openTickAfter(row, tick)
  return { from, until, count, isExact: tick >= until }
}

/** Returns the earliest tick that may still start: the recent ones may, and so may the last `catchUp`. */
function firstAllowedTick(row: ScheduleRow, expected: number, now: number): number {
  const recent = now - GRACE_MS
  if (expected >= recent) return expected
  const calendar = calendarOf(row.timing)
  let tick = expected
  for (let count = 0; count < row.catchUp && tick <= now; count++) tick = calendar.after(tick)
  // No more than `catchUp` ticks are due, so all of them may start.
  if (tick > now) return expected
  const earliest = row.catchUp === 0 ? recent : Math.min(recent, calendar.countBack(now, row.catchUp))
  return expected >= earliest ? expected : openTickAfter(row, earliest - 1)
}

/** `activeForMs` is the log time that has passed since the row's `activeSince`. */
export function planStep(row: ScheduleRow, now: number, activeForMs: number): ScheduleStep {
  const { name, revision } = row
  try {
    let expected = row.next ?? openTickAfter(row, now - activeForMs)
    // A step that failed may have recorded the corrected clock without being able to act on it.
    if (wasClockSetBack(row, now) || (row.heldBy && expected > now + GRACE_MS))
      expected = Math.min(expected, openTickAfter(row, now))
    const next = firstAllowedTick(row, expected, now)
    const step: ScheduleStep = { name, revision, next }
    if (next > expected) step.missed = countMissed(row, expected, next)
    if (next <= now) step.due = { runId: `${name}@${isoTime(next)}`, following: openTickAfter(row, next) }
    return step
  } catch (error) {
    // One schedule that this node cannot read, such as one in a zone that it lacks, must not stop the node.
    const refusal = error instanceof PetrelError ? error : new PetrelError('INVALID', String(error))
    return { name, revision, next: row.next, error: toFailure(refusal) }
  }
}

const isoTime = (time: number): string => new Date(time).toISOString().replace('.000Z', 'Z')
