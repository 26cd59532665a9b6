// Makes a workload in which each client starts one run after another, and works on everybody's runs.
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { PetrelError, type Run, type WorkflowFile } from '../../../../src/client/index.js'
import type { Fields } from '../../../history/operation.js'
import type { StepContext, Workload } from '../workload.js'
import { checkRuns, type RunRules } from './run-record.js'
import { auditWhileServing, deploy, type Handlers, serve } from './serving.js'

const RESULT_WAIT_MS = 500
const REST_MS = 200

export interface RunPlan extends RunRules {
  /** The workflow that clients start, followed by the workflows of its child runs. */
  workflows: [WorkflowFile, ...WorkflowFile[]]
  handlers: Handlers
  drawInput?: (random: () => number) => Fields
  /** Does what the run needs from outside in order to end. It is called before each wait for the result. */
  advance?: (context: StepContext, run: Run) => Promise<unknown>
}

/**
 * Removes a run that has ended. The cluster rightly refuses while a worker has yet to confirm the end of an attempt that
 * another attempt has overtaken. `finishAll` removes such a run later.
 */
async function remove(run: Run): Promise<Fields> {
  try {
    await run.remove()
    return { removed: true }
  } catch (error) {
    if (error instanceof PetrelError && error.message.endsWith('a worker has yet to confirm')) return { removed: false }
    throw error
  }
}

/**
 * Waits a moment for the run's result, and resolves to whether it came. The run is then removed, so that a long test
 * does not fill the cluster.
 */
async function finish(context: StepContext, { advance }: RunPlan, run: Run): Promise<boolean> {
  const { caller } = context
  await advance?.(context, run)
  const result = await caller.call(run.id, 'result', {}, async () => {
    const { status, output } = await run.result({ timeout: RESULT_WAIT_MS })
    return { status, output: JSON.stringify(output) }
  })
  if (result) await caller.call(run.id, 'remove', {}, () => remove(run))
  return result !== undefined
}

async function start(context: StepContext, plan: RunPlan): Promise<Run | undefined> {
  const { client, caller, random } = context
  const [{ workflow }] = plan.workflows
  const [id, input] = [`${workflow}-${randomUUID()}`, plan.drawInput?.(random) ?? {}]
  await sleep(REST_MS)
  if (!(await deploy(context, plan.workflows))) return undefined
  let run: Run | undefined
  await caller.call(id, 'start', input, async () => {
    run = await client.startRun(workflow, { id, input })
    return { fence: run.number }
  })
  return run
}

/** Finishes the runs that their clients have left behind, until none is left. */
async function finishAll(context: StepContext, plan: RunPlan): Promise<Fields> {
  const { client } = context
  const list = () => client.listRuns({ workflow: plan.workflows[0].workflow, limit: 50 })
  for (let left = await list(); left.length > 0; left = await list()) {
    const runs = await Promise.all(left.map(({ id }) => client.getRun(id)))
    await Promise.all(runs.map((run) => finish(context, plan, run)))
  }
  return {}
}

export function runWorkload(plan: RunPlan): Required<Omit<Workload, 'model'>> {
  const { handlers } = plan
  /** A client process has one run at a time, so that no backlog can build up. */
  let current: Run | undefined
  async function step(context: StepContext): Promise<void> {
    current ??= await start(context, plan)
    if (current && (await finish(context, plan, current))) current = undefined
  }
  return {
    check: (operations) => checkRuns(operations, plan),
    tasks: [step, (context) => serve(context, handlers)],
    verify: (context) => auditWhileServing(context, handlers, () => finishAll(context, plan)),
  }
}
