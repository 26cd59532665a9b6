// Works out when a schedule's ticks are. This is the only file that reads cron lines and knows about time zones.
import { Cron } from 'croner'
import { PetrelError, printable, quote } from '../../api/errors.js'
import { checkTiming, type Timing } from '../../api/schedules.js'

/** The ticks of one timing. All times are in milliseconds since 1970. */
export interface Calendar {
  /** Returns the first tick that is later than `time`. */
  after(time: number): number
  /** Returns the earliest of the last `count` ticks that are not later than `time`. */
  countBack(time: number, count: number): number
}

const MAX_CACHED_CALENDARS = 256
const MAX_CACHED_TICKS = 128
const CRON_EXAMPLE = 'five fields, as in "30 2 * * MON-FRI", or six with the seconds first'

const wholeSeconds = (time: number): number => Math.floor(time / 1000) * 1000

const intervalCalendar = (every: number): Calendar => ({
  after: (time) => (Math.floor(time / every) + 1) * every,
  countBack: (time, count) => (Math.floor(time / every) + 1 - count) * every,
})

function canonicalZone(timeZone: string): string {
  try {
    return new Intl.DateTimeFormat('en-US', { timeZone }).resolvedOptions().timeZone
  } catch {
    throw new PetrelError('INVALID', `the time zone ${quote(timeZone)} is unknown; use a name such as "Europe/Berlin"`)
  }
}

function parseCron(line: string, timezone: string): Cron {
  const refuse = (reason: string): PetrelError =>
    new PetrelError('INVALID', `the cron line ${quote(line)} is not valid: ${reason}`)
  // Croner takes a text with a colon for a single date.
  if (line.includes(':') || !/^(@\w+|\S+(\s+\S+){4,5})$/.test(line.trim())) throw refuse(`expected ${CRON_EXAMPLE}`)
  try {
    // With "no-wildcard", a line such as "30 2,14 * * *" fires once for each of its times when the clocks change.
    return new Cron(line.trim(), { timezone, mode: '5-or-6-parts', fixedTimeRule: 'no-wildcard' })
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

/** The answers are cached, because thousands of schedules often have the same line and ask the same questions. */
function cronCalendar(line: string, timezone: string): Calendar {
  const cron = parseCron(line, canonicalZone(timezone))
  const answers = new Map<string, number>()
  const next = (second: number): number => {
    const tick = cron.nextRun(new Date(second))
    if (tick) return tick.getTime()
    throw new PetrelError('INVALID', `the cron line ${quote(line)} never fires, because no date matches it`)
  }
  const countBack = (second: number, count: number): number => {
    const ticks = cron.previousRuns(count, new Date(second + 1000))
    return ticks.at(-1)?.getTime() ?? second + 1000
  }
  const answer = (key: string, compute: () => number): number => cached(answers, MAX_CACHED_TICKS, key, compute)
  return {
    after: (time) => answer(`${wholeSeconds(time)}`, () => next(wholeSeconds(time))),
    countBack: (time, count) => answer(`${wholeSeconds(time)}/${count}`, () => countBack(wholeSeconds(time), count)),
  }
}

const calendars = new Map<string, Calendar>()

/** Throws INVALID if the timing is not valid. A cron line that never fires is found only by `after`. */
export function calendarOf(timing: Timing): Calendar {
  checkTiming(timing)
  const { cron = '', timezone = 'UTC', every } = timing
  if (every !== undefined) return intervalCalendar(every)
  return cached(calendars, MAX_CACHED_CALENDARS, JSON.stringify([cron, timezone]), () => cronCalendar(cron, timezone))
}
