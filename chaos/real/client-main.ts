// The entry point of a client process. It takes its plan as a JSON argument, prints READY, and then prints its part of
// the history.
import { setTimeout as sleep } from 'node:timers/promises'
import { assertDefined } from '../../src/base/assert.js'
import { stopSignal } from '../../src/cli/signals.js'
import { type Client, connect, PetrelError } from '../../src/client/index.js'
import { since } from '../history/events.js'
import { printUnbuffered } from '../process/print.js'
import { seededRandom } from '../random.js'
import { Caller, type HistorySink } from './caller.js'
import { type ClientPlan, READY, RETRY_FOR_MS, TTL_MS } from './client-plan.js'
import { HttpClient } from './http-client.js'
import { WORKLOADS } from './workloads/index.js'
import { KEY_EPOCH_MS, type StepContext, type Workload } from './workloads/workload.js'

const MAX_REST_MS = 80

type StepDeps = Pick<StepContext, 'client' | 'http' | 'caller'>

const plan = JSON.parse(process.argv[2] ?? '') as ClientPlan
const stop = stopSignal()
const seeds = seededRandom(plan.seed)
let calls = 0

const sink: HistorySink = {
  process: plan.process,
  now: () => since(plan.origin),
  nextId: () => `${plan.process}/${++calls}`,
  write: (event) => printUnbuffered(JSON.stringify(event)),
}
const epochNow = (): number => Math.floor(sink.now() / KEY_EPOCH_MS)

async function connectAtLast(): Promise<Client | undefined> {
  const { endpoints, discover } = plan
  while (!stop.aborted) {
    try {
      return await connect({ endpoints, discover, ttl: TTL_MS, retryFor: RETRY_FOR_MS })
    } catch (error) {
      if (!(error instanceof PetrelError && error.code === 'UNAVAILABLE')) throw error
    }
  }
}

async function repeat(task: Workload['tasks'][number], deps: StepDeps): Promise<void> {
  const random = seededRandom(seeds() * 2 ** 32)
  while (!stop.aborted) {
    await task({ ...deps, random, epoch: epochNow() })
    await sleep(random() * MAX_REST_MS)
  }
}

async function verify(workload: Workload, deps: StepDeps): Promise<void> {
  for (let epoch = epochNow(); epoch >= 0; epoch--) {
    while (!(await workload.verify({ ...deps, random: seeds, epoch }))) await sleep(MAX_REST_MS)
  }
}

printUnbuffered(READY)
const client = await connectAtLast()
if (client) {
  const http = new HttpClient(plan.endpoints, seededRandom(plan.seed))
  await Promise.all(
    plan.workloads.flatMap((name) => {
      const workload = assertDefined(WORKLOADS.get(name), `the workload ${name}`)
      const deps = { client, http, caller: new Caller(client, name, sink) }
      return plan.verifies ? [verify(workload, deps)] : workload.tasks.map((task) => repeat(task, deps))
    }),
  )
  await client.close()
}
