// Pauses and resumes runs. README.md in this folder explains the rules.
import { checkCovered } from '../../../api/admin.js'
import type { OperationOf } from '../../../api/commands.js'
import { PetrelError, quote } from '../../../api/errors.js'
import type { AuthToken } from '../../core/auth-tokens.js'
import type { WorkflowComponents } from '../components.js'
import type { Job, Run } from '../run.js'
import { deliver } from '../waiting/signals.js'

/** Returns the run, provided that the token covers it and that it has neither ended nor been stopped. */
export function findOperable({ runs }: WorkflowComponents, id: string, token: AuthToken | undefined): Run {
  const run = runs.find(id)
  checkCovered(token?.scope ?? null, run.row.workflow)
  checkGoingForward(run)
  return run
}

export function checkGoingForward({ isGoingForward, isLive, row }: Run): void {
  if (isGoingForward) return
  const standing = isLive ? 'has been stopped, and is being undone' : `has already ended as ${row.status}`
  throw new PetrelError('CLOSED', `the run ${quote(row.id)} ${standing}`)
}

export function pauseRun(
  components: WorkflowComponents,
  { id, by, cause }: OperationOf<'pause-run'>,
  token: AuthToken | undefined,
): void {
  const { runs, runGrants, work } = components
  const run = findOperable(components, id, token)
  if (run.isPaused) return
  run.row.paused = true
  runs.recordRunEvent(run, { type: 'paused', by, token: token?.name, cause })
  work.spend(run.jobs.length)
  for (const job of run.jobs) withdraw(components, job)
  runs.passDown(run)
  runGrants.leaveQueue(run)
}

export function resumeRun(
  components: WorkflowComponents,
  { id, by }: OperationOf<'resume-run'>,
  token: AuthToken | undefined,
): void {
  const { runs, jobs, runGrants, interpreter, work } = components
  // The first copy of a repeated call may have let the run end, so a run that is done counts as resumed.
  const known = runs.find(id)
  checkCovered(token?.scope ?? null, known.row.workflow)
  if (known.row.status === 'done') return
  const run = findOperable(components, id, token)
  if (!run.isPaused) return
  delete run.row.paused
  runs.recordRunEvent(run, { type: 'resumed', by, token: token?.name })
  work.spend(run.jobs.length)
  for (const job of run.jobs) if (job.row.isTimerHeld) jobs.change(job, { isTimerHeld: false })
  runGrants.rejoinQueue(run)
  // A signal goes before a timeout, because the timers that have been held take effect only in the next entry.
  for (const job of run.jobs) if (job.row.state === 'listening') deliver(components, job)
  interpreter.proceed(run)
}

/** Whether the job is an attempt that waits for a worker or for its grant. */
export const waitsToBegin = ({ row: { duty, state } }: Job): boolean =>
  duty === 'run' && (state === 'queued' || state === 'blocked')

/**
 * Takes a job that waits to begin out of its queues, and gives back its request or its unused grant. The job keeps its
 * id, and so its place among the jobs of its task queue.
 */
export function withdraw({ jobs, taskGrants }: WorkflowComponents, job: Job): void {
  if (!waitsToBegin(job)) return
  taskGrants.release(job, 'unused')
  jobs.change(job, { state: 'barred', due: null })
}

/** Whether a job's due timer must wait for its run to be resumed. The timers of workers' attempts never do. */
export const mustHoldTimer = ({ run, row: { duty, state } }: Job): boolean =>
  run.isPaused && duty === 'run' && state !== 'running' && state !== 'revoked' && state !== 'lost'
