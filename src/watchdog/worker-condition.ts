import type { Client } from '../client/index.js'
import type { StartCondition } from './on-demand.js'

/** How long a worker gets to finish after SIGTERM. It is stopped only when it has no task, or the watchdog stops. */
const GRACE_MS = 60_000

/** Returns the start condition for a worker of these tasks. */
export function workerCondition(client: Client, tasks: string[]): StartCondition {
  return {
    env: { PETREL_TASKS: tasks.join(',') },
    graceMs: GRACE_MS,
    async poll(hasDied) {
      const lines = await client.backlog(tasks)
      if (lines.some(({ waiting }) => waiting > 0)) return 'needed'
      // A dead worker's tasks count as running until its lease ends, and its journal may have their results.
      return lines.length === 0 ? 'idle' : hasDied ? 'needed' : 'busy'
    },
  }
}
