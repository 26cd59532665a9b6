// The routes for schedules.
import { randomUUID } from 'node:crypto'
import { z } from 'zod'
import { fieldsOf, validateOperation } from '../../../api/operations.js'
import { nameSchema } from '../../../api/protocol.js'
import { rethrowAs } from '../errors.js'
import { period } from '../input.js'
import { operationRoute } from '../operation-route.js'
import { pagingSchema, readList } from '../paging.js'
import { ok, route } from '../route.js'
import { textOf } from '../values.js'

const { workflow, cron, timezone, overlap, catchUp } = fieldsOf('create-schedule')

export const SCHEDULE_ROUTES = [
  route({
    name: 'listSchedules',
    method: 'GET',
    path: '/v1/schedules',
    summary: 'The schedules that the token covers, by name.',
    query: pagingSchema.extend({ workflow: nameSchema.optional() }),
    answer: 'Schedules',
    handle: (call) => readList(call, { type: 'schedules', workflow: call.query.workflow }),
  }),
  route({
    name: 'createSchedule',
    method: 'PUT',
    path: '/v1/schedules/{schedule}',
    summary: 'Creates a schedule, or replaces its settings. Repeating the same settings changes nothing.',
    body: z.strictObject({
      workflow,
      input: z.unknown().optional(),
      cron: cron.describe('A cron line of five fields. Give either this or `every`.'),
      timezone: timezone.describe('The zone in which `cron` is read. The default is UTC.'),
      every: period.optional().describe('The time between two ticks, such as 15m.'),
      overlap: overlap.describe('What a tick does while the previous run is running.'),
      catchUp: catchUp.describe('How many of the latest ticks still start when they are over a minute late.'),
    }),
    opaque: ['input'],
    answer: 'Ok',
    async handle({ params, body: { input = {}, ...settings }, context }) {
      const fields = { ...settings, name: params.schedule, input: textOf(input, 'the input') }
      const check = async () => {
        const operation = validateOperation({ ...fields, type: 'create-schedule' }, 'the body')
        await context.query({ type: 'next-tick', cron: fields.cron, timezone: fields.timezone, every: fields.every })
        return operation
      }
      await context.call(await check().catch((error) => rethrowAs(400, 'INVALID', error)))
      return ok()
    },
  }),
  route({
    name: 'getSchedule',
    method: 'GET',
    path: '/v1/schedules/{schedule}',
    summary: 'Its settings, next tick, last run, skipped and missed ticks, and last error.',
    answer: 'Schedule',
    handle: ({ params, context }) => context.query({ type: 'schedule', name: params.schedule }),
  }),
  operationRoute('pause-schedule', {
    name: 'pauseSchedule',
    method: 'POST',
    path: '/v1/schedules/{schedule}/pause',
    summary: 'Stops its ticks until it is resumed.',
    request: ({ params }) => ({ name: params.schedule }),
  }),
  operationRoute('resume-schedule', {
    name: 'resumeSchedule',
    method: 'POST',
    path: '/v1/schedules/{schedule}/resume',
    summary: 'Continues with the first tick from now on.',
    request: ({ params }) => ({ name: params.schedule }),
  }),
  route({
    name: 'triggerSchedule',
    method: 'POST',
    path: '/v1/schedules/{schedule}/trigger',
    summary: 'Starts a run now. The same id starts it once.',
    body: z.strictObject({ id: nameSchema.optional() }),
    answer: 'Started',
    async handle({ params: { schedule: name }, body: { id = `${name}@${randomUUID()}` }, context }) {
      const { memo } = await context.call({ type: 'trigger-schedule', name, id }, { memo: id })
      return { id: memo }
    },
  }),
  operationRoute('delete-schedule', {
    name: 'deleteSchedule',
    method: 'DELETE',
    path: '/v1/schedules/{schedule}',
    summary: 'Removes a schedule. The runs that it has started continue.',
    request: ({ params }) => ({ name: params.schedule }),
  }),
]
