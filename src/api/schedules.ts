// The settings of a schedule, the operations on schedules, and the command with which the leader advances them.
import { z } from 'zod'
import { MAX_PERIOD_MS } from '../base/duration.js'
import { defineOperation } from './define.js'
import { type Failure, PetrelError } from './errors.js'
import { LIMITS } from './limits.js'
import { nameSchema } from './protocol.js'
import { clientsOnly } from './scope-rules.js'

export const SCHEDULE_LIMITS = {
  schedules: 100_000,
  /** A schedule's name is shorter than other names, because the ids of its runs begin with it. */
  nameLength: 256,
  cronLength: 256,
  catchUp: 100,
} as const

/** What a tick does while the schedule's previous run is still running. */
export const OVERLAP_POLICIES = ['skip', 'wait', 'allow'] as const
export type OverlapPolicy = (typeof OVERLAP_POLICIES)[number]

export const scheduleNameSchema = nameSchema.max(
  SCHEDULE_LIMITS.nameLength,
  `a schedule's name has at most ${SCHEDULE_LIMITS.nameLength} characters`,
)

/** The fields that say when a schedule's ticks are. `checkTiming` says which of them go together. */
export const timingFields = {
  cron: z.string().max(SCHEDULE_LIMITS.cronLength).optional(),
  timezone: z.string().max(64).optional(),
  every: z.int().min(1000, 'expected at least 1s, as in 30s or 12h').max(MAX_PERIOD_MS).optional(),
}

export type Timing = z.infer<z.ZodObject<typeof timingFields>>

export function checkTiming({ cron, timezone, every }: Timing): void {
  if ((cron === undefined) === (every === undefined))
    throw new PetrelError('INVALID', 'a schedule needs either "cron" or "every", and cannot have both')
  if (every !== undefined && timezone !== undefined)
    throw new PetrelError('INVALID', '"timezone" applies only to "cron", because "every" is the same in all zones')
}

const onOneSchedule = { scope: clientsOnly, needsLease: false, persistent: false, since: 2 } as const
const name = scheduleNameSchema

// The handlers check that the token covers both the schedule's name and its workflow.
export const scheduleOperations = [
  // Creates a schedule, or replaces its settings. Only a node can read a cron line, so callers first send the query
  // `next-tick`. If a caller does not, and the line is bad, then the schedule shows the error and starts nothing.
  defineOperation({
    ...onOneSchedule,
    type: 'create-schedule',
    request: () => ({
      name,
      workflow: nameSchema,
      input: z.string().max(LIMITS.valueBytes),
      ...timingFields,
      overlap: z.enum(OVERLAP_POLICIES).optional(),
      catchUp: z.int().min(0).max(SCHEDULE_LIMITS.catchUp).optional(),
    }),
    reply: ['ok'],
    resources: 'allocates',
    newNames: (request) => [request.name],
    history: 'if-changed',
  }),
  defineOperation({
    ...onOneSchedule,
    type: 'pause-schedule',
    request: () => ({ name }),
    reply: ['ok'],
    resources: 'releases',
  }),
  defineOperation({
    ...onOneSchedule,
    type: 'resume-schedule',
    request: () => ({ name }),
    reply: ['ok'],
    resources: 'neutral',
  }),
  // Starts a run with this id now, and replies with the run's number.
  defineOperation({
    ...onOneSchedule,
    type: 'trigger-schedule',
    request: () => ({ name, id: nameSchema }),
    reply: ['stored'],
    resources: 'allocates',
  }),
  defineOperation({
    ...onOneSchedule,
    type: 'delete-schedule',
    request: () => ({ name }),
    reply: ['ok'],
    resources: 'releases',
  }),
] as const

/** The ticks from `from` until just before `until` were missed. `isExact` is false if there were more than `count`. */
export interface MissedTicks {
  from: number
  until: number
  count: number
  isExact: boolean
}

/** What the leader has worked out for one schedule. All times are wall-clock times, in milliseconds since 1970. */
export interface ScheduleStep {
  name: string
  /** The revision of the schedule that the leader saw. The machine ignores the step if the schedule has changed since. */
  revision: number
  /** The first tick that remains to be handled. It is null if the leader cannot work it out. */
  next: number | null
  missed?: MissedTicks
  /** This is set if `next` is due. It has the id for that tick's run, and the tick that follows. */
  due?: { runId: string; following: number }
  /** Why the leader cannot work out the schedule's ticks. */
  error?: Failure
}

/** Only the leader proposes this command. `wall` is the reading of its clock on which the steps are based. */
export interface AdvanceSchedules {
  type: 'advance-schedules'
  wall: number
  steps: ScheduleStep[]
}
