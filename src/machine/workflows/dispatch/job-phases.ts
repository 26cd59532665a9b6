// Times how long attempts at tasks wait and run, for the metrics. Nothing here is stored or affects what the machine does.
import type { ChangeFeed, TaskTiming } from '../../change-feed.js'
import type { JobRow } from '../rows.js'
import type { Job } from '../run.js'

type Phase = TaskTiming['phase'] | undefined

/** A job counts as queued while it waits for a worker or for the grant of what its task uses. */
export function phaseOf({ duty, state }: JobRow): Phase {
  if (duty !== 'run') return undefined
  if (state === 'running') return 'running'
  return state === 'queued' || state === 'blocked' ? 'queued' : undefined
}

/** Reports the phase that a job leaves. A wait is reported only if it ends with the start of an attempt. */
export function notePhase(feed: ChangeFeed, job: Job, from: Phase, to: Phase, logTime: number): void {
  if (from === to) return
  const { phaseSince, run, taskPlan } = job
  job.phaseSince = logTime
  if (from === undefined || phaseSince === undefined || (from === 'queued' && to !== 'running')) return
  feed.taskTimed({ workflow: run.row.workflow, task: taskPlan.name, phase: from, ms: logTime - phaseSince })
}
