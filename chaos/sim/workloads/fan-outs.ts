import { getOrAdd } from '../../../src/base/collections.js'
import type { Handler, TaskContext, WorkflowFile } from '../../../src/client/index.js'
import type { Run } from '../../../src/machine/workflows/run.js'
import type { SimUser } from '../user.js'
import { check } from '../violation.js'
import type { Workload, WorkloadContext } from './workload.js'

const POLL_INTERVAL_MS = 100
const CONCURRENCY = 2
const RETRY = { attempts: 2, backoff: 0 }

const BATCH: WorkflowFile = {
  workflow: 'batch',
  retention: 2000,
  tasks: {
    pick: { forEach: 'input.list', concurrency: CONCURRENCY, timeout: 600, retry: RETRY, undo: 'unpick' },
    parcels: { after: 'pick', forEach: 'output.pick', concurrency: CONCURRENCY, run: 'parcel', input: 'item' },
    unpick: { retry: RETRY },
  },
}
const PARCEL: WorkflowFile = {
  workflow: 'parcel',
  retention: 500,
  tasks: { pack: { retry: RETRY, undo: 'unpack' }, label: { after: 'pack', retry: RETRY }, unpack: { retry: RETRY } },
}

/** Runs fan out to workers and then to child runs, and some are cancelled, while their workers come and go. */
export function fanOuts({ reference }: WorkloadContext): Workload {
  const runsOf = ({ workflow }: WorkflowFile): Run[] =>
    reference.workflows.views.allRuns().filter(({ row }) => row.workflow === workflow)
  /** For each run, the idempotency keys of the picks that have not been undone. */
  const picks = new Map<string, Set<string>>()
  const picksOf = (id: string) => getOrAdd(picks, id, () => new Set<string>())
  const indexByKey = new Map<string, number | undefined>()
  const childByItem = new Map<string, number>()
  let count = 0

  function handlersOf(user: SimUser): Record<string, Handler> {
    const withEffect = (effect: (context: TaskContext) => unknown) => async (context: TaskContext) => {
      context.signal.throwIfAborted()
      if (user.prng.chance(0.15)) throw new Error('for now')
      const result = effect(context)
      await user.sleep(user.prng.chance(0.2) ? user.prng.scale(1, 1000) : 1)
      return result
    }
    const pick = withEffect(({ runId, key, item, index, input }) => {
      const { list } = input as { list: number[] }
      check(item === list[index ?? -1], 'an item gets its own element', () => key)
      check(getOrAdd(indexByKey, key, () => index) === index, 'each item has a key of its own', () => key)
      picksOf(runId).add(key)
      return Number(item) + 1
    })
    const unpick = withEffect(({ runId, undoes }) => picksOf(runId).delete(undoes?.key ?? ''))
    const echo = withEffect(({ input }) => input)
    return { pick, unpick, pack: echo, label: echo, unpack: echo }
  }

  function checkBatch(run: Run): void {
    const { id, status, input } = run.row
    const isWithinLimit = [...(run.fanOuts?.values() ?? [])].every(({ items }) => items.size <= CONCURRENCY)
    check(isWithinLimit, 'no more items are open than concurrency allows', () => id)
    check(status !== 'cancelled' || picksOf(id).size === 0, 'a cancelled run undoes each item', () => id)
    if (status !== 'done') return
    const { list } = JSON.parse(input) as { list: number[] }
    const [expected, actual] = [
      JSON.stringify(list.map((element) => ({ pack: element + 1, label: element + 1 }))),
      JSON.stringify(run.outputsOf(run.taskPlans).parcels),
    ]
    check(actual === expected, 'the results are in the order of the list', () => `${id}: ${actual}`)
  }

  function checkParcel({ row, link, isLive }: Run): void {
    const { parentId = '', item } = link?.row ?? {}
    const first = getOrAdd(childByItem, `${parentId}/${item}`, () => row.number)
    check(first === row.number, 'an item starts one child', () => row.id)
    const parent = reference.workflows.views.getRun(parentId)
    check(!isLive || parent?.isLive === true, 'a parent ends only after its children', () => row.id)
  }

  async function operate(user: SimUser, { row: { id, workflow } }: Run): Promise<void> {
    const { client, prng } = user
    const incidents = await user.call(`list the incidents of ${id}`, client.incidents({ runId: id }))
    for (const incident of incidents.ok ? incidents.value : [])
      await user.call(`retry ${incident.id}`, incident.retry(), ['NOT_FOUND'])
    if (workflow !== BATCH.workflow || !prng.chance(0.08)) return
    const run = await user.call(`get ${id}`, client.getRun(id), ['NOT_FOUND'])
    if (run.ok) await user.call(`cancel ${id}`, run.value.cancel(), ['NOT_FOUND', 'CLOSED'])
  }

  return {
    protocols: {},
    mayRunTogether: () => true,

    checkEntry() {
      runsOf(BATCH).forEach(checkBatch)
      runsOf(PARCEL).forEach(checkParcel)
    },

    checkEnd() {
      const { length } = [...runsOf(BATCH), ...runsOf(PARCEL)]
      check(length === 0, 'nothing is left behind', () => `${length} runs`)
      return 0
    },

    async step(user) {
      const { client, prng } = user
      if (reference.settings.version < 2) return (await user.call('list workflows', client.listWorkflows())).ok
      // A node that has yet to apply the upgrade refuses the definitions.
      for (const workflow of [PARCEL, BATCH])
        if (!(await user.call('deploy', client.deployWorkflow(workflow), ['INVALID'])).ok) return false
      const options = { onError: (error: unknown) => user.rethrowViolation(error) }
      const worker = await user.call('work', client.work(handlersOf(user), options))
      if (!worker.ok) return false
      const id = `batch-${++count}`
      // With the padding, a worker has to read the input for itself.
      const input = { list: [10, 20, 30, 40].slice(prng.pick([0, 1, 4])), padding: '.'.repeat(prng.pick([0, 5000])) }
      const started = await user.call(`start ${id}`, client.startRun(BATCH.workflow, { id, input }))
      // The client also serves the runs of crashed clients, so that every run ends.
      const open = (): Run[] =>
        [...runsOf(BATCH), ...runsOf(PARCEL)].filter(
          ({ row, link, isLive }) => isLive && started.ok && (link?.row.root ?? row.number) <= started.value.number,
        )
      while (!worker.value.signal.aborted && !user.isStranded && open().length > 0) {
        await user.sleep(POLL_INTERVAL_MS)
        for (const run of open()) await operate(user, run)
      }
      const isServed = started.ok && open().length === 0
      await worker.value.stop()
      return isServed
    },
  }
}
