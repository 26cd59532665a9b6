// The routes for the parts of workflows that wait for a person: work items and incidents.
import { z } from 'zod'
import { fieldsOf } from '../../../api/operations.js'
import { nameSchema } from '../../../api/protocol.js'
import { countSchema, flag } from '../input.js'
import { operationRoute } from '../operation-route.js'
import { pagingSchema, readList } from '../paging.js'
import { route } from '../route.js'
import { resultFields, textOf, writesOf } from '../values.js'
import { streamWorklist } from '../worklist-stream.js'

const by = nameSchema.describe('The person, as the history is to name them.')
const page = pagingSchema.extend({ after: countSchema.default(0).describe('The last id of the page before.') })

const claiming = (type: 'claim' | 'unclaim', summary: string) =>
  operationRoute(type, {
    name: `${type}Item`,
    method: 'POST',
    path: `/v1/runs/{run}/tasks/{task}/${type}`,
    summary,
    body: () => z.strictObject({ by }),
    request: ({ params, body }) => ({ ...params, ...body }),
  })

const { cause } = fieldsOf('resolve-incident')

const resolving = (as: 'retry' | 'skip' | 'fail', summary: string) =>
  operationRoute('resolve-incident', {
    name: `${as}Incident`,
    method: 'POST',
    path: `/v1/incidents/{incident}/${as}`,
    summary,
    body: () => z.strictObject({ by: by.optional(), cause }),
    request: ({ params, body }) => ({ ...params, as, ...body }),
  })

export const PEOPLE_ROUTES = [
  route({
    name: 'getWorklist',
    method: 'GET',
    path: '/v1/worklists/{role}',
    summary: "Up to 256 of a role's items, claimed or not, oldest first.",
    query: page,
    answer: 'Worklist',
    handle: (call) => readList(call, { type: 'worklist', role: call.params.role, after: call.query.after }),
  }),
  route({
    name: 'watchWorklist',
    method: 'GET',
    path: '/v1/worklists/{role}/events',
    summary: 'Server-sent events: `items`, with the first page of the worklist, now and after each change.',
    query: z.strictObject({
      changes: flag('After the first `items`, sends `changes` with only the items that have changed.'),
    }),
    answer: { writes: 'text/event-stream' },
    handle: ({ params, query, context, response }) =>
      streamWorklist(context, params.role, query.changes === 'true', response),
  }),
  claiming('claim', 'Claims an item, or renews the claim. One that another has claimed gets FORBIDDEN.'),
  claiming('unclaim', 'Gives a claim back.'),
  operationRoute('reassign', {
    name: 'reassignItem',
    method: 'POST',
    path: '/v1/runs/{run}/tasks/{task}/reassign',
    summary: "Gives the claim on an item to the person `to`, whoever has it now. It needs an admin's token.",
    body: ({ to }) => z.strictObject({ to, by: by.optional() }),
    request: ({ params, body }) => ({ ...params, ...body }),
  }),
  operationRoute('complete', {
    name: 'completeItem',
    method: 'POST',
    path: '/v1/runs/{run}/tasks/{task}/complete',
    summary: 'Completes an item with its filled-in form as `output`. Without a standing claim it gets REVOKED.',
    body: () => z.strictObject({ by, ...resultFields }),
    opaque: ['output', 'data'],
    request: ({ params, body }) => ({
      ...params,
      by: body.by,
      output: textOf(body.output, 'the output'),
      writes: writesOf(body.data),
    }),
  }),
  route({
    name: 'listIncidents',
    method: 'GET',
    path: '/v1/incidents',
    summary: 'Up to 256 open incidents, oldest first.',
    query: page.extend({ runId: nameSchema.optional() }),
    answer: 'Incidents',
    handle: (call) => readList(call, { type: 'incidents', after: call.query.after, runId: call.query.runId }),
  }),
  resolving('retry', 'Runs the task with all its attempts, without evaluating its condition again.'),
  resolving('skip', 'Skips a task whose condition could not be evaluated, as if the condition were false.'),
  resolving('fail', 'Ends the run as failed.'),
  operationRoute('resolve-incident', {
    name: 'completeIncident',
    method: 'POST',
    path: '/v1/incidents/{incident}/complete',
    summary: "Supplies the task's output by hand.",
    body: () => z.strictObject({ by: by.optional(), cause, output: resultFields.output }),
    opaque: ['output'],
    request: ({ params, body }) => ({
      ...params,
      as: 'complete' as const,
      by: body.by,
      cause: body.cause,
      output: textOf(body.output, 'the output'),
    }),
  }),
]
