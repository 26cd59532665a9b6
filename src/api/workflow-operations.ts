// The operations of workflows. Most name only a run or an attempt, whose workflow only the machine knows. The rules
// here therefore check just the kind of token, and the handlers check that the token covers the workflow.
import { z } from 'zod'
import { defineOperation } from './define.js'
import { LIMITS } from './limits.js'
import { counter } from './messaging.js'
import { operatingOperations } from './operating-operations.js'
import { nameSchema as name } from './protocol.js'
import { chargeSchema } from './rates.js'
import { adminOnly, clientsOnly } from './scope-rules.js'
import { TRACEPARENT_FEATURE, traceparentSchema } from './traceparent.js'

const MAX_WORKER_VERSIONS = 100

/** A value is JSON, carried as text. */
const value = z.string().max(LIMITS.valueBytes)
const cause = z.string().max(LIMITS.causeLength)
const writes = z.array(z.strictObject({ name, value })).max(LIMITS.dataObjects).optional()
/** The true costs of an attempt's rates. A charge for a rate that the task does not use has no effect. */
const charges = z.array(chargeSchema).max(LIMITS.targets).optional()

/** An attempt is identified by the number of its run, the number of its task (see `taskNumberOf`), and its fence. */
const attempt = z.tuple([counter, counter, counter])
/** A secret that lasts as long as the worker's journal, so that the worker can report attempts from an earlier lease. */
const identity = z.string().min(16).max(64)
/** A human task, and the person who acts on it. */
const item = { run: name, task: name, by: name }

export type AttemptId = z.infer<typeof attempt>
export type Writes = NonNullable<z.infer<typeof writes>>

export const workflowOperations = [
  // Stores a version of a workflow, and replies with the version's number. The node that proposes the operation sets
  // `validated`, whatever the client sent.
  defineOperation({
    type: 'deploy',
    request: () => ({ definition: z.string().max(LIMITS.protocolBytes), validated: z.literal(true).optional() }),
    reply: ['stored'],
    scope: clientsOnly,
    needsLease: false,
    resources: 'allocates',
    persistent: false,
    since: 1,
    history: 'if-changed',
  }),
  defineOperation({
    type: 'retire',
    request: () => ({ workflow: name }),
    reply: ['ok'],
    scope: clientsOnly,
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 1,
  }),
  // Starts a run, and replies with the run's number.
  defineOperation({
    type: 'start-run',
    request: () => ({ workflow: name, id: name, input: value, traceparent: traceparentSchema.optional() }),
    reply: ['stored'],
    scope: clientsOnly,
    needsLease: false,
    resources: 'allocates',
    persistent: false,
    since: 1,
    history: 'never',
    laterFeatures: [TRACEPARENT_FEATURE],
    newNames: ({ id }) => [id],
  }),
  defineOperation({
    type: 'cancel-run',
    request: () => ({ id: name, by: name.optional(), cause: cause.optional() }),
    reply: ['ok'],
    scope: clientsOnly,
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 1,
  }),
  // Sends a signal to a run. The reply counts 0 if the run has had a signal with this name and id before, and else 1.
  defineOperation({
    type: 'signal-run',
    request: () => ({ run: name, name, body: value, id: name.optional() }),
    reply: ['counted'],
    scope: clientsOnly,
    needsLease: false,
    resources: 'neutral',
    persistent: false,
    since: 2,
    history: 'never',
  }),
  ...operatingOperations,
  defineOperation({
    type: 'restart-run',
    request: () => ({ id: name, by: name.optional() }),
    reply: ['ok'],
    scope: clientsOnly,
    needsLease: false,
    resources: 'allocates',
    persistent: false,
    since: 2,
  }),
  defineOperation({
    type: 'remove-run',
    request: () => ({ id: name }),
    reply: ['ok'],
    scope: clientsOnly,
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 2,
  }),
  // Removes some of the ended runs whose numbers are above `after`. The reply says where to continue.
  defineOperation({
    type: 'remove-runs',
    request: () => ({
      workflow: name.optional(),
      status: z.enum(['done', 'failed', 'cancelled']).optional(),
      olderThanMs: counter.optional(),
      after: counter.optional(),
    }),
    reply: ['counted'],
    scope: clientsOnly,
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 2,
  }),
  defineOperation({
    type: 'resolve-incident',
    request: () => ({
      incident: counter,
      as: z.enum(['retry', 'complete', 'skip', 'fail']),
      output: value.optional(),
      by: name.optional(),
      cause: cause.optional(),
    }),
    reply: ['ok'],
    scope: clientsOnly,
    needsLease: false,
    resources: 'neutral',
    persistent: false,
    since: 1,
    laterFeatures: [
      { name: 'skipping a task', since: 2, isUsed: ({ as }) => as === 'skip' },
      { name: 'a cause for resolving an incident', since: 2, isUsed: ({ cause }) => cause !== undefined },
    ],
  }),
  // Registers a worker, which replaces any earlier worker with the same identity. The earlier worker's jobs are taken
  // back, except those that the new one lists in `has`.
  defineOperation({
    type: 'work',
    request: () => ({
      identity,
      name,
      tasks: z.array(name).min(1).max(LIMITS.handlers),
      workflow: name.optional(),
      versions: z.array(z.int().min(1)).min(1).max(MAX_WORKER_VERSIONS).optional(),
      concurrency: z.int().min(1).max(LIMITS.concurrency),
      // This has the effect of `accept-items` from the start.
      items: z.literal(true).optional(),
      has: z.array(z.strictObject({ attempt, position: counter })).max(LIMITS.concurrency),
    }),
    reply: ['working'],
    scope: clientsOnly,
    needsLease: true,
    resources: 'allocates',
    persistent: false,
    since: 1,
    laterFeatures: [
      { name: 'the option "versions"', since: 2, isUsed: ({ versions }) => versions !== undefined },
      { name: 'a worker for items', since: 2, isUsed: ({ items }) => items !== undefined },
    ],
  }),
  // Says that a worker can run the items of a task with `forEach`. The library of release 0.1.0 would call the handler
  // without its item, so a worker gets no items until it has said this.
  defineOperation({
    type: 'accept-items',
    request: () => ({ worker: counter }),
    reply: ['ok'],
    scope: clientsOnly,
    needsLease: true,
    resources: 'neutral',
    persistent: true,
    since: 2,
  }),
  // Stops giving jobs to a worker, and takes back those above the position `seen`.
  defineOperation({
    type: 'stop-work',
    request: () => ({ worker: counter, seen: counter }),
    reply: ['ok'],
    scope: clientsOnly,
    needsLease: true,
    resources: 'releases',
    persistent: true,
    since: 1,
  }),
  // This operation and the next three are safe to repeat, under any lease.
  defineOperation({
    type: 'save-progress',
    request: () => ({ identity, attempt, progress: value }),
    reply: ['ok'],
    scope: clientsOnly,
    needsLease: false,
    resources: 'neutral',
    persistent: false,
    since: 1,
    history: 'never',
  }),
  defineOperation({
    type: 'task-done',
    request: () => ({ identity, attempt, output: value, writes, charges }),
    reply: ['judged'],
    scope: clientsOnly,
    needsLease: true,
    resources: 'neutral',
    persistent: true,
    since: 1,
    laterFeatures: [{ name: 'a charge', since: 2, isUsed: ({ charges }) => charges !== undefined }],
  }),
  // `unsure` says that the attempt may have had its effect although it has failed, as when it was interrupted.
  defineOperation({
    type: 'task-failed',
    request: () => ({
      identity,
      attempt,
      cause,
      final: z.literal(true).optional(),
      unsure: z.literal(true).optional(),
      progress: value.optional(),
      charges,
    }),
    reply: ['judged'],
    scope: clientsOnly,
    needsLease: true,
    resources: 'neutral',
    persistent: true,
    since: 1,
    laterFeatures: [
      { name: 'a charge', since: 2, isUsed: ({ charges }) => charges !== undefined },
      { name: 'an unsure failure', since: 2, isUsed: ({ unsure }) => unsure !== undefined },
    ],
  }),
  // Reports that the worker has carried out a commit or a rollback, or with `cause` that doing so has failed.
  defineOperation({
    type: 'confirm',
    request: () => ({ identity, attempt, cause: cause.optional() }),
    reply: ['ok'],
    scope: clientsOnly,
    needsLease: false,
    resources: 'neutral',
    persistent: true,
    since: 1,
    history: 'never',
  }),
  // Confirms the recall of a job.
  defineOperation({
    type: 'relinquish',
    request: () => ({ position: counter }),
    reply: ['ok'],
    scope: clientsOnly,
    needsLease: true,
    resources: 'releases',
    persistent: true,
    since: 1,
  }),
  defineOperation({
    type: 'claim',
    request: () => ({ ...item }),
    reply: ['ok'],
    scope: clientsOnly,
    needsLease: false,
    resources: 'neutral',
    persistent: false,
    since: 1,
    history: 'never',
  }),
  // Gives the claim on a work item to the person `to`. `by` names the admin in the run's history.
  defineOperation({
    type: 'reassign',
    request: () => ({ ...item, to: name, by: name.optional() }),
    reply: ['ok'],
    scope: adminOnly,
    needsLease: false,
    resources: 'neutral',
    persistent: false,
    since: 2,
  }),
  defineOperation({
    type: 'unclaim',
    request: () => ({ ...item }),
    reply: ['ok'],
    scope: clientsOnly,
    needsLease: false,
    resources: 'neutral',
    persistent: false,
    since: 1,
    history: 'never',
  }),
  defineOperation({
    type: 'complete',
    request: () => ({ ...item, output: value, writes }),
    reply: ['ok'],
    scope: clientsOnly,
    needsLease: false,
    resources: 'neutral',
    persistent: false,
    since: 1,
    history: 'never',
  }),
] as const

const TYPES = new Set<string>(workflowOperations.map(({ type }) => type))

/** A node adds its wall clock to a command that has such an operation, to date the events in a run's history. */
export const isWorkflowOperation = (operation: { type: string }): boolean => TYPES.has(operation.type)
