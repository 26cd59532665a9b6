// The routes with which a worker receives jobs and reports on its attempts.
import { hash } from 'node:crypto'
import { z } from 'zod'
import { leaseLost, PetrelError } from '../../../api/errors.js'
import { fieldsOf, type ReplyOf } from '../../../api/operations.js'
import type { Assignment } from '../../../api/views/workflows.js'
import { countSchema, cursorSchema, pollSchema } from '../input.js'
import { operationRoute } from '../operation-route.js'
import { leaseIdSchema, ok, PATH_PARAMS, route } from '../route.js'
import { resultFields, textOf, writesOf } from '../values.js'
import { parseRequestId, requestIdOf } from './requests.js'

const work = fieldsOf('work')

/** The fields with which a worker identifies itself. */
const workerFields = {
  lease: leaseIdSchema,
  identity: work.identity
    .optional()
    .describe("A secret that lasts as long as the worker's journal. Without one, the worker cannot outlast its lease."),
}

const charges = fieldsOf('task-done').charges.describe(
  "What the attempt has really cost the task's rates, in place of each `cost`.",
)

const identityOf = ({ lease, identity }: { lease: string; identity?: string }): string =>
  identity ?? hash('sha256', lease)

const verdictOf = ({ verdict, reason }: ReplyOf<'task-done' | 'task-failed'>) => ({ verdict, reason })

export const WORKER_ROUTES = [
  route({
    name: 'startWorker',
    method: 'POST',
    path: '/v1/workers',
    summary: 'Makes a worker for as long as the lease lasts. One that returns reports its finished attempts first.',
    body: z.strictObject({
      ...workerFields,
      tasks: work.tasks,
      name: work.name.default('worker'),
      workflow: work.workflow,
      versions: work.versions.describe('Limits the worker to the runs of these versions of `workflow`.'),
      concurrency: work.concurrency.default(1),
      has: z
        .array(z.strictObject({ id: PATH_PARAMS.attempt, position: z.int().min(0) }))
        .default([])
        .describe('The jobs from an earlier lease that it is still running. The rest go back.'),
    }),
    answer: 'Worker',
    async handle({ body, context }) {
      const { tasks, name, workflow, versions, concurrency } = body
      const [lease, identity] = [context.parseLease(body.lease), identityOf(body)]
      const has = body.has.map(({ id: attempt, position }) => ({ attempt, position }))
      const items = context.node.replica.machine.settings.version >= 2 || undefined
      const { number, reply } = await context.call(
        { type: 'work', identity, name, tasks, workflow, versions, concurrency, items, has },
        { lease },
      )
      return { id: requestIdOf(lease, number), unwanted: reply.unwanted }
    },
  }),
  route({
    name: 'receiveJobs',
    method: 'POST',
    path: '/v1/workers/{worker}/receive',
    summary: 'Answers with the attempts to run, and the decisions to carry out.',
    noIdempotencyKey: true,
    access: 'vital',
    body: z.strictObject({
      ack: cursorSchema,
      wait: pollSchema.prefault(0).describe('How long the node may hold the answer back while there is nothing new.'),
    }),
    answer: 'Jobs',
    async handle({ params, body: { ack, wait }, context }) {
      const { lease, seq } = parseRequestId(context, params.worker, 'a worker')
      const check = (): void => {
        const { machine } = context.node.replica
        if (!machine.hasLease(lease.client, lease.number)) throw leaseLost()
        if (!machine.workflows.views.isWorking(lease.number, seq))
          throw new PetrelError('CLOSED', 'the worker has stopped')
      }
      await context.readBarrier()
      const address = { lease: lease.number, inbox: { seq } }
      const found = await context.frontend.inboxPollers.poll(
        context,
        { client: lease.client, address, after: ack, waitMs: wait },
        check,
      )
      const jobs = found.flatMap((one) => {
        if (!('head' in one)) return []
        const assignment = JSON.parse(one.parts.join('')) as Assignment
        return { ...assignment, id: assignment.id.join('-'), fence: assignment.id[2], position: one.head.position ?? 0 }
      })
      return { jobs, cursor: jobs.at(-1)?.position ?? ack }
    },
  }),
  route({
    name: 'stopWorker',
    method: 'DELETE',
    path: '/v1/workers/{worker}',
    summary: 'It gets no more jobs, and may still report on those that it has.',
    access: 'vital',
    query: z.strictObject({ seen: countSchema.describe('The last `cursor`. Jobs above it go to other workers.') }),
    answer: 'Ok',
    handle({ params, query: { seen }, context }) {
      const { lease, seq } = parseRequestId(context, params.worker, 'a worker')
      return context.call({ type: 'stop-work', worker: seq, seen }, { lease }).then(ok)
    },
  }),
  operationRoute('task-done', {
    name: 'finishAttempt',
    method: 'POST',
    path: '/v1/attempts/{attempt}/done',
    summary: 'Reports a result, or for a transaction that it is prepared. It is safe to repeat under any lease.',
    access: 'vital',
    body: () => z.strictObject({ ...workerFields, ...resultFields, charges }),
    opaque: ['output', 'data'],
    request: ({ params: { attempt }, body }) => ({
      identity: identityOf(body),
      attempt,
      output: textOf(body.output, 'the output'),
      writes: writesOf(body.data),
      charges: body.charges,
    }),
    lease: ({ body }) => body.lease,
    answer: 'Verdict',
    respond: verdictOf,
  }),
  operationRoute('task-failed', {
    name: 'failAttempt',
    method: 'POST',
    path: '/v1/attempts/{attempt}/failed',
    summary: 'Reports a failure. It also confirms the recall of an attempt.',
    access: 'vital',
    body: ({ cause }) =>
      z.strictObject({
        ...workerFields,
        cause,
        final: z.boolean().optional().describe('Spends the remaining attempts.'),
        unsure: z.boolean().optional().describe('The attempt of an `undoable` task may have had its effect.'),
        charges,
      }),
    request: ({ params: { attempt }, body }) => ({
      identity: identityOf(body),
      attempt,
      cause: body.cause,
      final: body.final || undefined,
      unsure: body.unsure || undefined,
      charges: body.charges,
    }),
    lease: ({ body }) => body.lease,
    answer: 'Verdict',
    respond: verdictOf,
  }),
  operationRoute('save-progress', {
    name: 'saveProgress',
    method: 'POST',
    path: '/v1/attempts/{attempt}/progress',
    summary: 'Stores a value for the next attempt.',
    body: () => z.strictObject({ ...workerFields, progress: z.unknown() }),
    opaque: ['progress'],
    request: ({ params: { attempt }, body }) => ({
      identity: identityOf(body),
      attempt,
      progress: textOf(body.progress, 'the progress'),
    }),
    lease: ({ body }) => body.lease,
  }),
  operationRoute('confirm', {
    name: 'confirmDecision',
    method: 'POST',
    path: '/v1/attempts/{attempt}/confirm',
    summary: 'Confirms a commit or a rollback. With a `cause` it has failed, and is delivered again.',
    access: 'vital',
    body: ({ cause }) => z.strictObject({ ...workerFields, cause }),
    request: ({ params: { attempt }, body }) => ({ identity: identityOf(body), attempt, cause: body.cause }),
    lease: ({ body }) => body.lease,
  }),
]
