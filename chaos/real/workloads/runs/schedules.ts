// A schedule ticks every second, and clients trigger it by hand in between. Each tick must start exactly one run.
import { setTimeout as sleep } from 'node:timers/promises'
import type { WorkflowFile } from '../../../../src/client/index.js'
import type { Run } from '../../../history/history.js'
import { type Fields, type Finding, groupBy, numberIn, type Operation } from '../../../history/operation.js'
import type { StepContext, Workload } from '../workload.js'
import { demand, findingsOf, succeeded } from './run-record.js'
import { attempt, auditWhileServing, deploy, type Handlers, retry, serve } from './serving.js'

const SCHEDULE = 'every-second'
const PERIOD_MS = 1000
const TRIGGER_REST_MS = 400
const POLL_MS = 50

/** A run is removed as soon as it ends, so that its id cannot be what keeps a tick from starting again. */
const WORKFLOW: WorkflowFile = { workflow: 'scheduled', retention: 1, tasks: { tick: { retry } } }
const { workflow } = WORKFLOW

const HANDLERS: Handlers = {
  tick: (context, task) => attempt(context, task, task.schedule?.tick ? { tick: task.schedule.tick } : {}),
}

async function create(context: StepContext): Promise<boolean> {
  const settings = { name: SCHEDULE, workflow, every: PERIOD_MS, overlap: 'allow' } as const
  const { client, caller } = context
  return (await deploy(context, [WORKFLOW])) && caller.ensure(SCHEDULE, () => client.createSchedule(settings))
}

async function trigger(context: StepContext): Promise<void> {
  const start = async (): Promise<Fields> => ({ fence: (await context.client.triggerSchedule(SCHEDULE)).number })
  if (await create(context)) await context.caller.call(SCHEDULE, 'trigger', {}, start)
  await sleep(TRIGGER_REST_MS)
}

/** Pauses the schedule once it has ticked, lets its runs end, and records how many ticks it claims to have started. */
async function audit({ client }: StepContext): Promise<Fields> {
  while ((await client.getSchedule(SCHEDULE)).started === 0) await sleep(POLL_MS)
  await client.pauseSchedule(SCHEDULE)
  while ((await client.getWorkflow(workflow)).running > 0) await sleep(POLL_MS)
  return { started: (await client.getSchedule(SCHEDULE)).started }
}

const tickOf = ({ input }: Operation): number => numberIn(input, 'tick')

function check(operations: Operation[], run?: Run): Finding[] {
  const attempts = operations.filter(({ f, input }) => f === 'attempt' && 'tick' in input)
  const repeats = [...groupBy(attempts, (one) => String(tickOf(one))).values()].flatMap((ofTick) =>
    findingsOf(ofTick, () => {
      // The task of each run has an idempotency key of its own.
      for (const one of ofTick) demand(one.input.key === ofTick[0]?.input.key, one, 'a tick started two runs')
    }),
  )
  const [audited] = succeeded(operations, 'audit')
  if (!audited) return repeats
  // A schedule is right to leave ticks out when the leader's wall clock jumps, so gaps count only until the first jump.
  const jumpAt = Math.min(...(run?.faults ?? []).filter(({ name }) => name === 'clock-jump').map(({ at }) => at))
  const steady = attempts.filter(({ call }) => call < jumpAt).sort((a, b) => tickOf(a) - tickOf(b))
  const ticks = new Set(attempts.map(tickOf))
  const losses = findingsOf([], () => {
    for (const [at, one] of steady.entries()) {
      for (let tick = tickOf(steady[at - 1] ?? one); tick < tickOf(one); tick += PERIOD_MS)
        demand(ticks.has(tick), one, `the earlier tick ${tick} started no run`)
    }
    const { started } = audited.output
    demand(started === ticks.size, audited, `the schedule counts ${started} started ticks, and ${ticks.size} had a run`)
  })
  return [...repeats, ...losses]
}

export const schedules: Workload = {
  check,
  tasks: [trigger, (context) => serve(context, HANDLERS)],
  verify: (context) => auditWhileServing(context, HANDLERS, () => audit(context)),
}
