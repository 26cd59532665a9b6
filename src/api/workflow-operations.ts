// The operations of workflows. They join those of commands.ts.
import { z } from 'zod'
import { LIMITS } from './limits.js'
import { counter } from './messaging.js'
import { nameSchema as name } from './protocol.js'

/** JSON, as text. */
const value = z.string().max(LIMITS.valueBytes)
const cause = z.string().max(LIMITS.causeLength)
const writes = z.array(z.strictObject({ name, value })).max(LIMITS.dataObjects).optional()

/** The numbers of its run and of its task, and its fence. */
const attempt = z.tuple([counter, counter, counter])
/** A secret that lasts as long as the worker's journal. With it, a worker speaks of attempts from an earlier lease. */
const identity = z.string().min(16).max(64)
const item = { run: name, task: name, by: name }

export const workflowOperations = [
  // The reply has the version. `validated` is set by the node that proposes the operation, whatever the client sent.
  z.strictObject({
    type: z.literal('deploy'),
    definition: z.string().max(LIMITS.protocolBytes),
    validated: z.literal(true).optional(),
  }),
  z.strictObject({ type: z.literal('retire'), workflow: name }),
  // The reply has the run's number.
  z.strictObject({ type: z.literal('start-run'), workflow: name, id: name, input: value }),
  z.strictObject({ type: z.literal('cancel-run'), id: name, by: name.optional(), cause: cause.optional() }),
  z.strictObject({ type: z.literal('remove-run'), id: name }),
  // Removes some ended runs with numbers above `after`. The reply has their count, and the `after` with which to go on.
  z.strictObject({
    type: z.literal('remove-runs'),
    workflow: name.optional(),
    status: z.enum(['done', 'failed', 'cancelled']).optional(),
    olderThanMs: counter.optional(),
    after: counter.optional(),
  }),
  z.strictObject({
    type: z.literal('resolve-incident'),
    incident: counter,
    as: z.enum(['retry', 'complete', 'skip', 'fail']),
    output: value.optional(),
    by: name.optional(),
  }),

  // It takes the place of an earlier worker of its identity, whose jobs go back unless it `has` them.
  z.strictObject({
    type: z.literal('work'),
    identity,
    name,
    tasks: z.array(name).min(1).max(LIMITS.handlers),
    workflow: name.optional(),
    concurrency: z.int().min(1).max(LIMITS.concurrency),
    has: z.array(z.strictObject({ attempt, position: counter })).max(LIMITS.concurrency),
  }),
  // It gets no more jobs. Those above the position `seen` go back.
  z.strictObject({ type: z.literal('stop-work'), worker: counter, seen: counter }),
  // These four are safe to repeat, under any lease.
  z.strictObject({ type: z.literal('save-progress'), identity, attempt, progress: value }),
  z.strictObject({ type: z.literal('task-done'), identity, attempt, output: value, writes }),
  z.strictObject({
    type: z.literal('task-failed'),
    identity,
    attempt,
    cause,
    final: z.literal(true).optional(),
    progress: value.optional(),
  }),
  // With a cause, the commit or the rollback has failed.
  z.strictObject({ type: z.literal('confirm'), identity, attempt, cause: cause.optional() }),
  // Confirms the recall of a job.
  z.strictObject({ type: z.literal('relinquish'), position: counter }),

  z.strictObject({ type: z.literal('claim'), ...item }),
  z.strictObject({ type: z.literal('unclaim'), ...item }),
  z.strictObject({ type: z.literal('complete'), ...item, output: value, writes }),
] as const

export type WorkflowOperation = z.infer<(typeof workflowOperations)[number]>
export type AttemptId = z.infer<typeof attempt>
export type Writes = NonNullable<z.infer<typeof writes>>

/**
 * After `commit` or `rollback` the worker carries out that decision, and confirms it. After `refused` it rolls back by
 * itself. `forgotten`: the run has gone, so the attempt may or may not have been the one that committed.
 */
export const VERDICTS = ['accepted', 'refused', 'forgotten', 'commit', 'rollback'] as const
export type Verdict = (typeof VERDICTS)[number]

const TYPES = new Set<string>(workflowOperations.map(({ shape }) => shape.type.value))

export const isWorkflowOperation = (operation: { type: string }): operation is WorkflowOperation =>
  TYPES.has(operation.type)
