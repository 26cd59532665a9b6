// Reads the times that bound a query of history, for the library and for HTTP.
import { lacksUnit, toWaitMs } from '../base/duration.js'
import { PetrelError, quote } from './errors.js'
import { typeTagOf } from './plain-json.js'

const ISO_TIME = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d))?$/

/** `Date.parse` reads 30 February as a day in March, so the day is checked by writing it out again. */
function parseIsoTime(text: string): number {
  const day = ISO_TIME.exec(text)?.[1]
  return day !== undefined && new Date(day).toJSON()?.startsWith(day) ? Date.parse(text) : NaN
}

/** Converts a `Date`, an ISO 8601 time or an age such as `2h` to milliseconds since 1970. */
export function toHistoryTime(given: unknown, subject: string, now: number): number | undefined {
  if (given === undefined) return undefined
  let time = typeTagOf(given) === 'Date' ? (given as Date).getTime() : NaN
  if (typeof given === 'string' && !lacksUnit(given)) {
    const age = toWaitMs(given)
    time = age === undefined ? parseIsoTime(given) : now - age
  }
  if (!Number.isNaN(time)) return Math.max(0, time)
  const forms = 'an age with a unit, such as 2h, or a time with its zone, such as 2030-01-31T09:00Z'
  const shown = typeof given === 'string' ? quote(given) : typeof given === 'number' ? given : 'this value'
  const hasLostPlus = typeof given === 'string' && /T[\d:.]+ \d\d:\d\d$/.test(given)
  const advice = hasLostPlus ? '. In a URL, write the + of a zone as %2B' : ''
  throw new PetrelError('INVALID', `${subject}: expected ${forms}, not ${shown}${advice}`)
}

export function toHistoryPeriod(
  given: { since?: unknown; until?: unknown },
  now: number,
): { since?: number; until?: number } {
  const [since, until] = [toHistoryTime(given.since, 'since', now), toHistoryTime(given.until, 'until', now)]
  if ((since ?? 0) > (until ?? Infinity)) throw new PetrelError('INVALID', '"since" is later than "until"')
  return { since, until }
}
