// Clients start workflow runs and work on them in turn. No run, and no result of a task, may be lost or repeated.
import { setTimeout as sleep } from 'node:timers/promises'
import type { TaskContext, WorkflowFile } from '../../../src/client/index.js'
import { atMoment, type Model } from '../../history/linearizability.js'
import type { Fields } from '../../history/operation.js'
import { type Counter, counterModel } from './counters.js'
import { retry } from './runs/serving.js'
import type { StepContext, Workload } from './workload.js'

const MAX_SERVING_MS = 1500
const STARTING_REST_MS = 300
const POLL_MS = 20

const definitionOf = (workflow: string): WorkflowFile => ({
  workflow,
  tasks: {
    left: { retry, writes: 'count', uses: { lock: workflow } },
    right: { retry, writes: 'count' },
    total: { retry, after: ['left', 'right'], reads: 'count', transactional: true },
  },
})

function increment({ data: { count } }: TaskContext): void {
  count?.set(Number(count.get() ?? 0) + 1)
}

const nothing = (): void => undefined
const HANDLERS = {
  left: increment,
  right: increment,
  total: { prepare: ({ data }: TaskContext) => data.count?.get(), commit: nothing, rollback: nothing },
}

/**
 * The number of runs behaves as a counter of the starts. In addition, every run that has ended must have counted to
 * two.
 */
const model: Model<Counter> = {
  ...counterModel,
  steps: (operations) => [
    ...counterModel.steps(operations),
    ...operations
      .filter(({ output }) => output.wrong)
      .map((read) =>
        atMoment<Counter>(read.return, read, () => `the run ${read.output.wrong} has lost or repeated a result`),
      ),
  ],
}

async function workflowOf({ client, caller, epoch }: StepContext): Promise<string | undefined> {
  const name = `workflow-${epoch}`
  return (await caller.ensure(name, () => client.deployWorkflow(definitionOf(name)))) ? name : undefined
}

async function start(context: StepContext): Promise<void> {
  const key = await workflowOf(context)
  if (key)
    await context.caller.call(key, 'add', {}, async () => ({ fence: (await context.client.startRun(key)).number }))
  await sleep(STARTING_REST_MS)
}

async function serve(
  context: StepContext,
  whileServing: () => Promise<unknown> = () => sleep(context.random() * MAX_SERVING_MS),
): Promise<void> {
  const key = await workflowOf(context)
  if (!key) return
  await context.caller.call(key, 'serve', {}, async () => {
    const worker = await context.client.work(HANDLERS, { workflow: key, stopOnSigterm: false, onError: nothing })
    await whileServing()
    await worker.stop()
    return {}
  })
}

async function read(context: StepContext): Promise<Fields | undefined> {
  const key = await workflowOf(context)
  if (!key) return undefined
  return context.caller.call(key, 'read', {}, async () => {
    const { running, ended } = await context.client.getWorkflow(key)
    return { value: running + ended, running }
  })
}

async function inspect(context: StepContext, workflow: string): Promise<boolean> {
  const inspected = await context.caller.call(workflow, 'inspect', {}, async (): Promise<Fields> => {
    for (const { id } of await context.client.listRuns({ workflow })) {
      const { status, output, data } = await context.client.getRun(id)
      if (status !== 'done' || output.total !== 2 || data.count?.version !== 2) return { wrong: id }
    }
    return {}
  })
  return inspected !== undefined
}

async function drain(context: StepContext): Promise<boolean> {
  if ((await read(context))?.running === 0) return inspect(context, `workflow-${context.epoch}`)
  await serve(context, async () => {
    while ((await read(context))?.running) await sleep(POLL_MS)
  })
  return false
}

export const workflow: Workload = { model, tasks: [start, serve, read], verify: drain }
