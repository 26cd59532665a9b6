// The views of schedules.
import { z } from 'zod'
import { ERROR_CODES } from '../errors.js'
import { RUN_STATUSES } from '../runs.js'
import { OVERLAP_POLICIES } from '../schedules.js'
import { boolean, integer, object, text, timestamp } from './fields.js'

export const scheduleSummarySchema = object({
  name: text,
  workflow: text,
  cron: text.nullable(),
  timezone: text.nullable(),
  /** The time between two ticks, in milliseconds. */
  every: integer.nullable(),
  overlap: z.enum(OVERLAP_POLICIES),
  catchUp: integer,
  /** A schedule is `waiting` while a due tick waits for the previous run, and `failing` while a tick cannot start. */
  state: z.enum(['active', 'paused', 'waiting', 'failing']),
  /** The first tick that has yet to be handled. It is in the past while the schedule is waiting or failing. */
  nextTick: timestamp.nullable(),
  /** `tick` is null if the run was triggered by hand, and `status` is null once the run has been removed. */
  lastRun: object({ id: text, tick: timestamp.nullable(), status: z.enum(RUN_STATUSES).nullable() }).nullable(),
  /** How many ticks have started a run. */
  started: integer,
  /** How many ticks started nothing because the previous run was still running. */
  skipped: integer,
  lastSkipped: timestamp.nullable(),
  /** How many ticks started nothing because they were too late. */
  missed: integer,
  /** This is false if a gap had too many ticks to count, so that `missed` is a lower bound. */
  missedIsExact: boolean,
  /** The latest gap. The ticks from `from` until just before `until` were missed. */
  lastMissed: object({ from: timestamp, until: timestamp }).nullable(),
  /** The latest reason why a tick could not start. It stays after the schedule has recovered. */
  lastError: object({ code: z.enum(ERROR_CODES), message: text, at: timestamp }).nullable(),
})

export const scheduleViewSchema = object({ ...scheduleSummarySchema.shape, input: z.unknown() })

export type ScheduleSummary = z.infer<typeof scheduleSummarySchema>
export type ScheduleView = z.infer<typeof scheduleViewSchema>
