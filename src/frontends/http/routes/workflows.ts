// The routes for workflows and their runs.
import { randomUUID } from 'node:crypto'
import { z } from 'zod'
import { PetrelError } from '../../../api/errors.js'
import { validateQuery } from '../../../api/queries.js'
import { fieldsOf } from '../../../api/operations.js'
import { nameSchema } from '../../../api/protocol.js'
import { RUN_FILTERS } from '../../../api/runs.js'
import type { Workflow } from '../../../api/workflow.js'
import { asTooLarge } from '../errors.js'
import { ageSchema, countSchema, flag, pollSchema } from '../input.js'
import { operationRoute } from '../operation-route.js'
import { listsFlag, pagingSchema, readHead, readList, readSection } from '../paging.js'
import { route } from '../route.js'
import { traceparentOf } from '../trace-header.js'
import { textOf } from '../values.js'
import { withWorkflowWatch } from '../worklist-stream.js'

export const WORKFLOW_ROUTES = [
  route({
    name: 'listWorkflows',
    method: 'GET',
    path: '/v1/workflows',
    summary: 'The workflows that the token covers.',
    query: pagingSchema,
    answer: 'Workflows',
    handle: (call) => readList(call, { type: 'workflows' }),
  }),
  route({
    name: 'deployWorkflow',
    method: 'POST',
    path: '/v1/workflows',
    summary: 'Deploys the workflow that the body declares, in YAML or JSON. A change makes a new version.',
    takes: 'application/yaml',
    body: z.string(),
    answer: 'Deployed',
    async handle({ body: text, context }) {
      const query = { type: 'prepare', text, file: '<workflow>', workflow: true } as const
      const prepare = async (): Promise<string> => context.query(validateQuery(query, 'the workflow'))
      const definition = await prepare().catch(asTooLarge)
      const { reply } = await context.call({ type: 'deploy', definition, validated: true })
      return { name: (JSON.parse(definition) as Workflow).workflow, version: reply.id }
    },
  }),
  route({
    name: 'getWorkflow',
    method: 'GET',
    path: '/v1/workflows/{workflow}',
    summary: 'Its definition, and its counts of runs.',
    query: z.strictObject({ version: countSchema.optional().describe('The default is the latest.') }),
    answer: 'Workflow',
    handle: ({ params, query, context }) => context.query({ type: 'workflow', name: params.workflow, ...query }),
  }),
  operationRoute('retire', {
    name: 'retireWorkflow',
    method: 'DELETE',
    path: '/v1/workflows/{workflow}',
    summary: 'No more runs of it start until it is deployed again. It goes with its last run.',
    request: ({ params: { workflow } }) => ({ workflow }),
  }),
  route({
    name: 'startRun',
    method: 'POST',
    path: '/v1/runs',
    summary: 'Starts a run of the latest version. The same id and input start it once.',
    body: z.strictObject({ workflow: nameSchema, id: nameSchema.optional(), input: z.unknown().optional() }),
    opaque: ['input'],
    takesTrace: true,
    answer: 'Started',
    async handle({ body: { workflow, id = randomUUID(), input = {} }, context, request }) {
      const traceparent = traceparentOf(request, context)
      const { memo, reply } = await context.call(
        { type: 'start-run', workflow, id, input: textOf(input, 'the input'), traceparent },
        { memo: id },
      )
      return { id: memo, created: reply.created }
    },
  }),
  route({
    name: 'listRuns',
    method: 'GET',
    path: '/v1/runs',
    summary: 'Up to 256 runs, newest first.',
    query: pagingSchema.extend({
      workflow: nameSchema.optional(),
      status: z.enum(RUN_FILTERS).optional().describe('`incident` lists the runs that have an open incident.'),
      before: countSchema.optional().describe('The last number of the page before.'),
    }),
    answer: 'Runs',
    handle(call) {
      const { workflow, status, before } = call.query
      return readList(call, { type: 'runs', workflow, status, before })
    },
  }),
  route({
    name: 'getRun',
    method: 'GET',
    path: '/v1/runs/{run}',
    summary: 'Its status, output, tasks, data and history.',
    query: z.strictObject({
      wait: pollSchema.prefault(0).describe('How long the node may hold the answer back while the run goes on.'),
      lists: listsFlag('the history'),
    }),
    answer: 'Run',
    async handle(call) {
      const { params, query, context } = call
      const run = { type: 'run', id: params.run } as const
      const read = () => (query.lists === 'false' ? readHead(call, run) : context.query(run))
      const view = await read()
      if (view.status !== 'running' || query.wait === 0) return view
      await withWorkflowWatch(context, view.number, (news) => news(query.wait))
      return read()
    },
  }),
  route({
    name: 'listHistory',
    method: 'GET',
    path: '/v1/runs/{run}/history',
    summary: "One page of a run's history, oldest first.",
    query: pagingSchema,
    answer: 'History',
    handle: (call) => readSection(call, { type: 'run', id: call.params.run }, 'history'),
  }),
  route({
    name: 'listItems',
    method: 'GET',
    path: '/v1/runs/{run}/tasks/{task}/items',
    summary: 'Up to 256 items of a task with `forEach`, by index, with their states and results.',
    query: pagingSchema.extend({
      after: countSchema.optional().describe('The last index of the page before.'),
      open: flag('True lists only the items that are in progress or have an incident.'),
    }),
    answer: 'Items',
    handle(call) {
      const { params, query } = call
      const open = query.open === 'true'
      return readList(call, { type: 'items', runId: params.run, task: params.task, after: query.after, open })
    },
  }),
  operationRoute('cancel-run', {
    name: 'cancelRun',
    method: 'POST',
    path: '/v1/runs/{run}/cancel',
    summary: 'Ends a run, and tells its running tasks to stop.',
    body: ({ by, cause }) => z.strictObject({ by, cause }),
    request: ({ params, body }) => ({ id: params.run, ...body }),
  }),
  operationRoute('signal-run', {
    name: 'signalRun',
    method: 'POST',
    path: '/v1/runs/{run}/signals/{signal}',
    summary: 'Sends a signal, whose `body` becomes the output of a task that waits for it. The same `id` counts once.',
    body: ({ id }) => z.strictObject({ body: z.unknown().optional(), id }),
    opaque: ['body'],
    request: ({ params, body: { body, id } }) => ({
      run: params.run,
      name: params.signal,
      body: textOf(body, "the signal's body"),
      id,
    }),
    answer: 'Signalled',
    respond: ({ count }) => ({ duplicate: count === 0 }),
  }),
  operationRoute('restart-run', {
    name: 'restartRun',
    method: 'POST',
    path: '/v1/runs/{run}/restart',
    summary: 'Starts a failed run again from where it failed.',
    body: ({ by }) => z.strictObject({ by }),
    request: ({ params, body }) => ({ id: params.run, ...body }),
  }),
  operationRoute('remove-run', {
    name: 'removeRun',
    method: 'DELETE',
    path: '/v1/runs/{run}',
    summary: 'Removes a run that has ended, before its retention has passed.',
    request: ({ params }) => ({ id: params.run }),
  }),
  operationRoute('remove-runs', {
    name: 'removeRuns',
    method: 'DELETE',
    path: '/v1/runs',
    summary: 'Removes some of the ended runs that match, oldest first. Call it again until `next` is null.',
    query: z.strictObject({
      workflow: nameSchema.optional(),
      status: fieldsOf('remove-runs').status,
      olderThan: ageSchema
        .optional()
        .describe('Only runs that ended at least this long ago. It needs a unit, as in 7d.'),
      all: flag('Must be true if there is no filter, to confirm that every ended run is meant.'),
      after: countSchema.optional().describe('The `next` of the last answer.'),
    }),
    request({ query: { all, olderThan, ...filter } }) {
      if (all !== 'true' && (filter.workflow ?? filter.status ?? olderThan) === undefined)
        throw new PetrelError(
          'INVALID',
          'give any of workflow, status and olderThan, or all=true to remove every ended run',
        )
      return { ...filter, olderThanMs: olderThan ?? 0 }
    },
    answer: 'Removed',
    respond: ({ count, next }) => ({ count, next: next ?? null }),
  }),
  route({
    name: 'getBacklog',
    method: 'GET',
    path: '/v1/backlog',
    summary: 'For each task that has any, how many attempts wait for a worker and how many are running.',
    query: pagingSchema,
    answer: 'Backlog',
    handle: (call) => readList(call, { type: 'backlog' }),
  }),
]
