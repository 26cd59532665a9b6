import { getOrAdd } from '../../../src/base/collections.js'
import type { Handler, TaskContext, WorkflowFile } from '../../../src/client/index.js'
import type { Run } from '../../../src/machine/workflows/run.js'
import type { SimUser } from '../user.js'
import { check } from '../violation.js'
import type { Workload, WorkloadContext } from './workload.js'

const POLL_INTERVAL_MS = 100
const MAX_RESTARTS = 2

const SAGA: WorkflowFile = {
  workflow: 'saga',
  retention: 2000,
  uses: { lock: { cel: '"saga-" + input.customer' } },
  tasks: {
    reserve: { undo: 'unreserve', retry: { attempts: 2, backoff: 0 } },
    charge: { after: 'reserve', undo: 'refund', timeout: 600, retry: 1 },
    ship: { after: 'charge', retry: 1 },
    unreserve: { retry: { backoff: 0 } },
    refund: { retry: { backoff: 0 } },
  },
}

/** Runs that hold a customer's lock are cancelled, failed and restarted, while their workers come and go. */
export function sagas({ reference }: WorkloadContext): Workload {
  const all = (): Run[] => reference.workflows.views.allRuns().filter(({ row }) => row.workflow === SAGA.workflow)
  /** For each run, the effects that have not been undone, as the task's name by its idempotency key. */
  const effects = new Map<string, Map<string, string>>()
  const effectsOf = (id: string) => getOrAdd(effects, id, () => new Map<string, string>())
  const undoneKeys = new Set<string>()
  let count = 0

  function handlersOf(user: SimUser): Record<string, Handler> {
    const pause = () => user.sleep(user.prng.chance(0.3) ? user.prng.scale(1, 1000) : 1)
    /** A handler whose signal has been aborted no longer works under the run's lock, and must have no effect. */
    const begin = ({ signal, runFence, key }: TaskContext): void => {
      signal.throwIfAborted()
      check(runFence !== undefined, "a task begins only under its run's grant", () => key)
      if (user.prng.chance(0.2)) throw new Error('for now')
    }
    const act = async (context: TaskContext): Promise<void> => {
      const { runId, key, task } = context
      begin(context)
      check(!undoneKeys.has(key), 'a task that runs again has a new key', () => key)
      effectsOf(runId).set(key, task)
      await pause()
    }
    const undo = async (context: TaskContext): Promise<void> => {
      const { runId, undoes, key } = context
      begin(context)
      const isEarly = undoes?.task === 'reserve' && [...effectsOf(runId).values()].includes('charge')
      check(!isEarly, 'tasks are undone in reverse order', () => key)
      effectsOf(runId).delete(undoes?.key ?? '')
      undoneKeys.add(undoes?.key ?? '')
      await pause()
    }
    const ship = async (): Promise<void> => {
      await pause()
      if (user.prng.chance(0.4)) throw new Error('out of stock')
    }
    return { reserve: act, charge: act, ship, unreserve: undo, refund: undo }
  }

  /** Fails the run at an ordinary task's incident, and runs the undo task at any other. */
  async function resolveIncidents(user: SimUser, runId: string): Promise<void> {
    const incidents = await user.call(`list the incidents of ${runId}`, user.client.incidents({ runId }))
    for (const incident of incidents.ok ? incidents.value : []) {
      const isOrdinary = ['reserve', 'charge', 'ship'].includes(incident.task ?? '')
      await user.call(`resolve ${incident.id}`, isOrdinary ? incident.fail() : incident.retry(), ['NOT_FOUND'])
    }
  }

  async function operate(user: SimUser, { row, isLive }: Run): Promise<void> {
    const { client, prng } = user
    if (isLive) await resolveIncidents(user, row.id)
    const mayRestart = row.status === 'failed' && (row.restarts ?? 0) < MAX_RESTARTS
    if (!prng.chance(isLive ? 0.15 : mayRestart ? 0.5 : 0)) return
    const run = await user.call(`get ${row.id}`, client.getRun(row.id), ['NOT_FOUND'])
    if (!run.ok) return
    if (isLive) await user.call(`cancel ${row.id}`, run.value.cancel(), ['NOT_FOUND', 'CLOSED'])
    else await user.call(`restart ${row.id}`, run.value.restart(), ['NOT_FOUND', 'INVALID'])
  }

  return {
    protocols: {},
    mayRunTogether: () => true,

    checkEntry() {
      const working = new Set<string>()
      for (const { row, jobs } of all()) {
        const left = [...effectsOf(row.id).keys()]
        const isStopped = row.status === 'failed' || row.status === 'cancelled'
        check(!isStopped || left.length === 0, 'a stopped run leaves no effect', () => left.join(', '))
        if (!jobs.some(({ row: { state } }) => state === 'running' || state === 'revoked')) continue
        check(!working.has(row.input), "one of a customer's runs works at a time", () => row.id)
        working.add(row.input)
      }
    },

    checkEnd() {
      check(all().length === 0, 'nothing is left behind', () => `${all().length} runs`)
      return 0
    },

    async step(user) {
      const { client, prng } = user
      if (reference.settings.version < 2) return (await user.call('list workflows', client.listWorkflows())).ok
      // A node that has yet to apply the upgrade refuses the definition.
      if (!(await user.call('deploy', client.deployWorkflow(SAGA), ['INVALID'])).ok) return false
      const options = { workflow: SAGA.workflow, onError: (error: unknown) => user.rethrowViolation(error) }
      const worker = await user.call('work', client.work(handlersOf(user), options))
      if (!worker.ok) return false
      const [id, input] = [`saga-${++count}`, { customer: prng.pick(['ann', 'bob']) }]
      const started = await user.call(`start ${id}`, client.startRun(SAGA.workflow, { id, input }))
      // The client also serves the runs of crashed clients, so that every run ends.
      const mine = (): Run[] => all().filter(({ row }) => started.ok && row.number <= started.value.number)
      const isOpen = (): boolean => mine().some(({ isLive }) => isLive)
      while (!worker.value.signal.aborted && !user.isStranded && isOpen()) {
        await user.sleep(POLL_INTERVAL_MS)
        for (const run of mine()) await operate(user, run)
      }
      const isServed = started.ok && !isOpen()
      await worker.value.stop()
      return isServed
    },
  }
}
