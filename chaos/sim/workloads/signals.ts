import { getOrAdd } from '../../../src/base/collections.js'
import type { TaskContext, TransactionalHandler, WorkflowFile } from '../../../src/client/index.js'
import type { Run } from '../../../src/machine/workflows/run.js'
import type { SimUser } from '../user.js'
import { check } from '../violation.js'
import { type Ending, TransactionalStore } from './transactional-store.js'
import type { Workload, WorkloadContext } from './workload.js'

const ROUNDS = 3
const POLL_INTERVAL_MS = 100

/** Both tasks count their iterations: the body of the nth signal is n, and the handler returns its `iteration`. */
const TALLY: WorkflowFile = {
  workflow: 'tally',
  retention: 2000,
  tasks: {
    collect: { waitFor: 'part', until: `output.collect >= ${ROUNDS}`, every: '30ms' },
    post: { transactional: true, until: `output.post >= ${ROUNDS}`, every: 0, retry: { attempts: 1000, backoff: 0 } },
  },
}

/** Clients race to send the same signals to runs, while workers that come and go repeat a transaction. */
export function signals({ reference }: WorkloadContext): Workload {
  const tallies = (): Run[] => reference.workflows.views.allRuns().filter(({ row }) => row.workflow === TALLY.workflow)
  const store = new TransactionalStore()
  const commits = new Map<string, Set<number>>()
  let count = 0

  function settle(context: TaskContext, as: Ending): void {
    store.end(context, as)
    if (as === 'committed') getOrAdd(commits, context.runId, () => new Set<number>()).add(context.iteration)
  }

  const handlerOf = (user: SimUser): TransactionalHandler => ({
    async prepare(context) {
      const { runId, iteration, key } = context
      const committed = commits.get(runId)?.size ?? 0
      check(committed >= iteration - 1, 'an iteration follows the commit of the one before', () => key)
      await user.sleep(user.prng.chance(0.2) ? user.prng.scale(1, 1000) : 1)
      if (user.prng.chance(0.1)) throw new Error('for now')
      if (store.stateOf(context) === 'rolled back') throw new Error('it has been rolled back already')
      check(!store.stateOf(context), 'each iteration has a key of its own', () => key)
      store.prepare(context)
      return iteration
    },
    commit: (context) => settle(context, 'committed'),
    rollback: (context) => settle(context, 'rolled back'),
  })

  /** Sends a run's signals in order, and stops at the first whose outcome is in doubt. */
  async function sendParts(user: SimUser, id: string): Promise<void> {
    for (let part = 1; part <= ROUNDS; part++) {
      for (let copies = user.prng.pick([1, 2]); copies > 0; copies--) {
        const sending = user.client.signalRun(id, 'part', part, { id: `part-${part}` })
        // The run may have ended and been removed. An ended run that is still there knows the id, and does not refuse.
        if (!(await user.call(`signal ${part} to ${id}`, sending, ['NOT_FOUND'])).ok) return
      }
      if (user.prng.chance(0.3)) await user.sleep(user.prng.scale(1, 200))
    }
  }

  return {
    protocols: {},
    mayRunTogether: () => true,

    checkEntry() {
      for (const run of tallies()) {
        for (const task of run.tasks) {
          if (!task?.repeat) continue
          const { iteration, previous } = task.repeat
          const counts = task.state === 'done' ? Number(task.output) === iteration : Number(previous) === iteration - 1
          check(counts, 'each iteration gets its own signal or result', () => `${run.row.id}: ${JSON.stringify(task)}`)
        }
      }
    },

    checkEnd() {
      check(tallies().length === 0, 'nothing is left behind', () => `${tallies().length} runs`)
      return 0
    },

    async step(user) {
      const { client, prng } = user
      if (reference.settings.version < 2) return (await user.call('list workflows', client.listWorkflows())).ok
      // A node that has yet to apply the upgrade refuses the definition.
      if (!(await user.call('deploy', client.deployWorkflow(TALLY), ['INVALID'])).ok) return false
      const options = { workflow: TALLY.workflow, onError: (error: unknown) => user.rethrowViolation(error) }
      const worker = await user.call('work', client.work({ post: handlerOf(user) }, options))
      if (!worker.ok) return false
      const id = `tally-${++count}`
      const started = await user.call(`start ${id}`, client.startRun(TALLY.workflow, { id }))
      // The client also serves the runs of crashed clients, so that every run ends.
      const open = (): Run[] =>
        tallies().filter((run) => started.ok && run.row.number <= started.value.number && (run.isLive || run.jobs[0]))
      while (!worker.value.signal.aborted && !user.isStranded && open().length > 0) {
        await sendParts(user, prng.pick(open()).row.id)
        await user.sleep(POLL_INTERVAL_MS)
      }
      const isServed = started.ok && open().length === 0
      await worker.value.stop()
      return isServed
    },
  }
}
