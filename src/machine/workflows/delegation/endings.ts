// The steps that fan-outs and child runs have in common: ending a delegated job, and following the run above.
import type { WorkflowComponents } from '../components.js'
import { withdraw } from '../operating/pauses.js'
import type { Job, Run } from '../run.js'

export function endWithResult({ interpreter, revocation }: WorkflowComponents, job: Job, output: string): void {
  const { run, taskPlan, row } = job
  interpreter.recordResult(run, taskPlan, output, [], job)
  revocation.finish(job)
  interpreter.complete(run, taskPlan, { attempt: row.attempt })
}

/**
 * Removes the job and counts a failure. `isFault` says that the run's values or the cluster's limits are the cause.
 * Another attempt would then fail in the same way, and an alternate would hide the cause, so the task gets an incident.
 */
export function endWithFailure(
  { interpreter, taskGrants, jobs }: WorkflowComponents,
  job: Job,
  cause: string,
  { isFault = false } = {},
): void {
  const { run, taskPlan, row } = job
  taskGrants.release(job, row.state === 'delegated' ? 'abort' : 'unused')
  jobs.remove(job)
  // A person may have given an undo task up while its job was still stopping.
  if (run.stateOf(taskPlan) !== 'active') return
  const options = { isFinal: isFault || row.stopping?.isFinal, allowsAlternate: !isFault }
  interpreter.fail(run, taskPlan, { attempt: row.attempt || undefined, cause }, options)
}

/** Brings an item or a child run into line with a run above it that has stopped, paused, lost its grant or gone on. */
export function followParent(components: WorkflowComponents, run: Run): void {
  const { runs, jobs, interpreter, runGrants } = components
  const { item } = run
  const stopping = item?.fanOut.job?.row.stopping
  runs.noteChange(run)
  if (item && stopping) interpreter.stopTasks(item, item.fanOut.taskPlan.fallbackChain, stopping.cause)
  if (run.lacksGrant) return runGrants.takeJobsBack(run)
  if (item?.isPaused) return item.jobs.forEach((job) => withdraw(components, job))
  for (const job of item?.jobs ?? []) if (job.row.isTimerHeld) jobs.change(job, { isTimerHeld: false })
  interpreter.proceed(run)
}

/**
 * Whether a queued job of an item or a child run must not begin. A change in a run reaches its items and children over
 * several entries, and the dispatcher may come to a job first.
 */
export const isBlockedByParent = ({ run, row, taskPlan }: Job): boolean =>
  row.duty === 'run' && run.parent !== undefined && (run.mustWait || run.hasStopped(taskPlan))
