import type { WorkflowFile } from '../../../src/client/index.js'
import type { Run } from '../../../src/machine/workflows/run.js'
import { check } from '../violation.js'
import type { Workload, WorkloadContext } from './workload.js'

const POLL_INTERVAL_MS = 50

const NAP: WorkflowFile = {
  workflow: 'nap',
  retention: 1000,
  tasks: {
    duration: { sleep: { cel: 'input.ms' } },
    time: { sleep: { until: { cel: 'input.until' } } },
    last: { after: ['duration', 'time'], sleep: 0 },
  },
}

/** Clients start runs that sleep for a duration and until a time, and cancel some of them. */
export function sleeps({ reference, wallClock }: WorkloadContext): Workload {
  const naps = (): Run[] => reference.workflows.views.allRuns().filter(({ row }) => row.workflow === NAP.workflow)
  /** The log time of the entry that started each run. */
  const starts = new Map<number, number>()
  let count = 0

  return {
    protocols: {},
    mayRunTogether: () => true,

    checkEntry() {
      const now = reference.time ?? 0
      for (const run of naps()) {
        const { id, number, input } = run.row
        if (!starts.has(number)) starts.set(number, now)
        const { ms, until } = JSON.parse(input) as { ms: number; until: string }
        const woken = run.outputsOf(run.taskPlans)
        const sleptMs = now - (starts.get(number) ?? now)
        check(!('duration' in woken) || sleptMs >= ms, 'no sleep ends early', () => `${id}: ${sleptMs} of ${ms} ms`)
        check(!('time' in woken) || wallClock() >= Date.parse(until), 'no sleep ends early', () => `${id}: ${until}`)
      }
    },

    checkEnd() {
      check(naps().length === 0, 'every sleep ends', () => `${naps().length} runs are left`)
      return 0
    },

    async step(user) {
      const { client, prng } = user
      if (reference.settings.version < 2) return (await user.call('list workflows', client.listWorkflows())).ok
      // A node that has yet to apply the upgrade refuses the definition.
      if (!(await user.call('deploy', client.deployWorkflow(NAP), ['INVALID'])).ok) return false
      const id = `nap-${++count}`
      const input = {
        ms: Math.ceil(prng.scale(1, 800)),
        until: new Date(wallClock() + prng.scale(1, 800)).toISOString(),
      }
      const started = await user.call(`start ${id}`, client.startRun(NAP.workflow, { id, input }))
      if (!started.ok) return false
      if (prng.chance(0.2)) return (await user.call(`cancel ${id}`, started.value.cancel(), ['CLOSED', 'NOT_FOUND'])).ok
      const isAsleep = (): boolean => reference.workflows.views.getRun(id)?.isLive === true
      while (isAsleep() && !user.isStranded) await user.sleep(POLL_INTERVAL_MS)
      return !isAsleep()
    },
  }
}
