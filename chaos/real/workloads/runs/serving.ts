// The workers of the workflow workloads, which record every attempt in the history.
import { setTimeout as sleep } from 'node:timers/promises'
import type { Handler, TaskContext, WorkflowFile } from '../../../../src/client/index.js'
import type { Fields } from '../../../history/operation.js'
import type { StepContext } from '../workload.js'

const MAX_SERVING_MS = 1500
const MAX_ATTEMPT_MS = 40

/** The number of attempts is so high that no series of faults causes an incident. */
export const retry = { attempts: 1000, backoff: 1 }

/** Handlers by the names of their tasks. No two workloads have a task of the same name. */
export type Handlers = Record<string, (context: StepContext, task: TaskContext) => Promise<unknown>>

/**
 * Works for a moment, and records that as an attempt under `runId`, with the `details` that a check needs. Resolves to
 * a value that no other attempt gives.
 */
export async function attempt(
  { caller, random }: StepContext,
  { runId, task, index, iteration, key, fence }: TaskContext,
  details: Fields = {},
): Promise<unknown> {
  const input = { task, ...(index !== undefined && { index }), iteration, key, fence, ...details }
  const output = await caller.call(runId, 'attempt', input, (value) => sleep(random() * MAX_ATTEMPT_MS, { value }))
  return output?.value
}

/** Resolves to whether all the workflows are known to have been deployed. */
export async function deploy({ client, caller }: StepContext, workflows: WorkflowFile[]): Promise<boolean> {
  for (const file of workflows)
    if (!(await caller.ensure(file.workflow, () => client.deployWorkflow(file)))) return false
  return true
}

/** Runs a worker until `whileServing` resolves. */
export async function serve(
  context: StepContext,
  handlers: Handlers,
  whileServing: () => Promise<unknown> = () => sleep(context.random() * MAX_SERVING_MS),
): Promise<void> {
  const bound = Object.entries(handlers).map(([name, handle]): [string, Handler] => [
    name,
    (task) => handle(context, task),
  ])
  await context.caller.call('worker', 'serve', {}, async () => {
    const options = { stopOnSigterm: false, onError: () => undefined }
    const worker = await context.client.work(Object.fromEntries(bound), options)
    await whileServing().finally(() => worker.stop())
    return {}
  })
}

/**
 * Records `audit` as a call of that name while a worker runs, and resolves to whether it succeeded. These workloads have
 * no epochs, so the audit runs only for epoch 0, which is verified last.
 */
export async function auditWhileServing(
  context: StepContext,
  handlers: Handlers,
  audit: () => Promise<Fields>,
): Promise<boolean> {
  if (context.epoch > 0) return true
  let audited: Fields | undefined
  await serve(context, handlers, async () => (audited = await context.caller.call('all runs', 'audit', {}, audit)))
  return audited !== undefined
}
