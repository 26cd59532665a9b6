// Works out when a schedule's ticks are. This is the only file that reads cron lines and knows about time zones.
import { Cron } from 'croner'
import { PetrelError, printable, quote } from '../../api/errors.js'
import { checkTiming, type Timing } from '../../api/schedules.js'

/** The ticks of one timing. All times are in milliseconds since 1970. */
export interface Calendar {
  /** Returns the first tick that is later than `time`. */
  after(time: number): number
  /** Returns the earliest of the last `count` ticks up to `time`. The search has no bound, so those ticks must exist. */
  countBack(time: number, count: number): number
}

const MAX_CACHED_CALENDARS = 256
const MAX_CACHED_TICKS = 128
/** The search for a tick ends after this many years. The 29th of February can be eight years away. */
const HORIZON_YEARS = 10
const MINUTE_MS = 60_000

const wholeMinutes = (time: number): number => Math.floor(time / MINUTE_MS) * MINUTE_MS

const intervalCalendar = (every: number): Calendar => ({
  after: (time) => (Math.floor(time / every) + 1) * every,
  countBack: (time, count) => (Math.floor(time / every) + 1 - count) * every,
})

function canonicalZone(timeZone: string): string {
  // Intl accepts some abbreviations, but may read them as another zone than was meant. For example, BST is Bangladesh.
  if (/^(?!UTC|GMT)[a-z]{3}$/i.test(timeZone))
    throw new PetrelError(
      'INVALID',
      `the time zone ${quote(timeZone)} is an abbreviation, which is ambiguous; use a name such as "Europe/London"`,
    )
  try {
    return new Intl.DateTimeFormat('en-US', { timeZone }).resolvedOptions().timeZone
  } catch {
    throw new PetrelError('INVALID', `the time zone ${quote(timeZone)} is unknown; use a name such as "Europe/Berlin"`)
  }
}

/**
 * `years` limits the search, which Croner would otherwise continue until the year 9999. A field for seconds is not
 * accepted, because Croner would try each second of the hour that daylight saving time leaves out.
 */
function parseCron(line: string, timezone: string, years: string): Cron {
  const refuse = (reason: string): PetrelError =>
    new PetrelError('INVALID', `the cron line ${quote(line)} is not valid: ${reason}`)
  const text = line.trim()
  // Croner takes a text with a colon for a single date.
  if (text.includes(':') || !/^(@\w+|\S+(\s+\S+){4})$/.test(text))
    throw refuse('expected five fields, as in "30 2 * * MON-FRI"; for ticks less than a minute apart, use "every"')
  try {
    // With "no-wildcard", a line such as "30 2,14 * * *" fires once for each of its times when the clocks change.
    return new Cron(text.startsWith('@') ? text : `0 ${text} ${years}`, { timezone, fixedTimeRule: 'no-wildcard' })
  } catch (error) {
    throw refuse(printable((error as Error).message.replace(/^CronPattern: /, '')))
  }
}

/** Returns the cached value, or computes it. A full cache drops its oldest value. */
function cached<Value>(cache: Map<string, Value>, capacity: number, key: string, compute: () => Value): Value {
  const value = cache.get(key) ?? compute()
  const [oldest = key] = cache.set(key, value).keys()
  if (cache.size > capacity) cache.delete(oldest)
  return value
}

/**
 * The answers are cached, because thousands of schedules often have the same line and ask the same questions. The parsed
 * line is not kept, because it takes about 80 KB.
 */
function cronCalendar(line: string, timezone: string): Calendar {
  const zone = canonicalZone(timezone)
  const answers = new Map<string, number>()
  const next = (minute: number): number => {
    // The local year may still be the one before the year in UTC.
    const year = new Date(minute).getUTCFullYear()
    const tick = parseCron(line, zone, `${year - 1}-${year + HORIZON_YEARS}`).nextRun(new Date(minute))
    if (tick) return tick.getTime()
    const reason = `no time in the next ${HORIZON_YEARS} years matches it`
    throw new PetrelError('INVALID', `the cron line ${quote(line)} never fires: ${reason}`)
  }
  const countBack = (minute: number, count: number): number => {
    const ticks = parseCron(line, zone, '*').previousRuns(count, new Date(minute + 1000))
    return ticks.at(-1)?.getTime() ?? minute
  }
  const answer = (key: string, compute: () => number): number => cached(answers, MAX_CACHED_TICKS, key, compute)
  return {
    after: (time) => answer(`${wholeMinutes(time)}`, () => next(wholeMinutes(time))),
    countBack: (time, count) => answer(`${wholeMinutes(time)}/${count}`, () => countBack(wholeMinutes(time), count)),
  }
}

const calendars = new Map<string, Calendar>()

/** Throws INVALID if the timing is not valid. A fault in a cron line is found only by `after`. */
export function calendarOf(timing: Timing): Calendar {
  checkTiming(timing)
  const { cron = '', timezone = 'UTC', every } = timing
  if (every !== undefined) return intervalCalendar(every)
  return cached(calendars, MAX_CACHED_CALENDARS, JSON.stringify([cron, timezone]), () => cronCalendar(cron, timezone))
}
