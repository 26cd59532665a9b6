// Implements the client's calls for schedules.
import { validateOperation } from '../../api/operations.js'
import { periodSchema } from '../../api/rates.js'
import type { OverlapPolicy } from '../../api/schedules.js'
import { validate } from '../../api/validate.js'
import type { ScheduleSummary, ScheduleView } from '../../api/views/schedules.js'
import { type Duration, toPeriodMs } from '../../base/duration.js'
import { checkOptions } from '../arguments.js'
import type { ClientContext } from '../context.js'
import { checkLimit, readItems } from '../pages.js'
import { Run } from './run.js'
import { encodeValue } from './values.js'

/** The settings of `client.createSchedule`. Give either `cron` or `every`. */
export interface ScheduleOptions {
  /** The schedule's name. Creating a schedule with this name again replaces its settings. */
  name: string
  /** Each tick starts a run of the latest version of this workflow. */
  workflow: string
  /** The input of each run. The default is `{}`. */
  input?: unknown
  /** A cron line of five fields, such as `30 2 * * MON-FRI`. */
  cron?: string
  /** The time zone in which `cron` is read, such as `Europe/Berlin`. The default is UTC. */
  timezone?: string
  /** The time between two ticks, from 1 s to 366 days. The ticks are the multiples of it since 1970. */
  every?: Duration
  /** What a tick does while the previous run is running. The default is `skip`, or `wait` if `catchUp` is above 1. */
  overlap?: OverlapPolicy
  /** How many of the latest ticks still start when they are over a minute late, from 0 to 100. The default is 1. */
  catchUp?: number
}

/** The options of `client.listSchedules`. */
export interface ListSchedulesOptions {
  /** Lists only the schedules of this workflow. */
  workflow?: string
  /** Lists only the schedules whose names come later. To get the next page, pass the last name of this page. */
  after?: string
  /** The most schedules to list. The default is 1000. */
  limit?: number
}

const SCHEDULE_OPTIONS = ['name', 'workflow', 'input', 'cron', 'timezone', 'every', 'overlap', 'catchUp']

export async function createSchedule(context: ClientContext, options: ScheduleOptions): Promise<void> {
  checkOptions(options, SCHEDULE_OPTIONS, 'createSchedule')
  const { input = {} } = options
  const every = options.every === undefined ? undefined : toPeriodMs(validate(periodSchema, options.every, 'every'))
  const operation = validateOperation(
    { ...options, type: 'create-schedule', every, input: encodeValue(input, 'the input') },
    'createSchedule',
  )
  // A node refuses a bad cron line or time zone here, before anything is proposed.
  await context.query({ type: 'next-tick', cron: operation.cron, timezone: operation.timezone, every })
  await context.operate(operation)
}

export const getSchedule = async (context: ClientContext, name: string): Promise<ScheduleView> =>
  context.queryChecked({ type: 'schedule', name }, 'getSchedule')

export async function listSchedules(context: ClientContext, options: ListSchedulesOptions): Promise<ScheduleSummary[]> {
  checkOptions(options, ['workflow', 'after', 'limit'], 'listSchedules')
  const { limit, ...filter } = options
  return readItems(context, { ...filter, type: 'schedules' }, { subject: 'listSchedules', limit: checkLimit(limit) })
}

export async function controlSchedule(
  context: ClientContext,
  verb: 'pause' | 'resume' | 'delete',
  name: string,
): Promise<void> {
  await context.operate(validateOperation({ type: `${verb}-schedule`, name }, `${verb}Schedule`))
}

export async function triggerSchedule(
  context: ClientContext,
  name: string,
  options: { id?: string },
  key: string,
): Promise<Run> {
  checkOptions(options, ['id'], 'triggerSchedule')
  const { id = `${name}@${key}` } = options
  const reply = await context.operate(validateOperation({ type: 'trigger-schedule', name, id }, 'triggerSchedule'))
  return new Run(context, id, reply.id)
}
