// Tells which effects a task may have had, and so whether its undo task has anything to do.
import type { TaskPlan } from '../../../spec/workflow/plan.js'
import { type Job, type Run, timeoutDueOf } from '../run.js'
import type { Runs } from '../runs.js'

/** `done`: the task has had its effect. `unknown`: an attempt began, and nobody has said how it ended. */
export type Effect = 'done' | 'unknown' | 'none'

/**
 * Whether an attempt at the task can leave an effect for an undo task without reporting it. A transaction cannot,
 * because an attempt that is not chosen is rolled back.
 */
export const canLeaveEffect = ({ undoneBy, kind, task }: TaskPlan): boolean =>
  undoneBy !== undefined && kind === 'worker' && task.transactional !== true

/** Whether a stopped run lets this attempt go on. Interrupting the attempt would leave its outcome unknown. */
export const mayFinish = ({ taskPlan, row: { state } }: Job): boolean =>
  canLeaveEffect(taskPlan) && (state === 'running' || state === 'lost')

/**
 * How long a stopped run waits for an attempt that has no timeout. Without a limit, a handler that hangs would hold up
 * the undoing for ever, and no incident would say so. Replicas must agree on this value.
 */
export const STOPPED_ATTEMPT_MS = 3_600_000

/** Returns the log time at which a worker's attempt times out, if the time is counted from `now`. */
export function attemptDueOf({ run, taskPlan, row }: Job, now: number): number | null {
  const isStopped = row.duty === 'run' && run.hasStopped(taskPlan)
  return timeoutDueOf(taskPlan, now) ?? (isStopped ? now + STOPPED_ATTEMPT_MS : null)
}

/** Counts an attempt that begins or, with a `change` of -1, one that is now known to have had no effect. */
export function countDoubt(runs: Runs, { run, taskPlan }: Job, change: 1 | -1): void {
  if (canLeaveEffect(taskPlan))
    runs.change(run, taskPlan, { doubts: Math.max(0, (run.taskOf(taskPlan).doubts ?? 0) + change) })
}

/** Returns the effect that an undo task has to compensate for, and the task or alternate that has had it. */
export function effectFor(run: Run, undo: TaskPlan): { effect: Effect; source: TaskPlan } {
  const undone = undo.original.undoes ?? undo
  if (undone.fanOut) {
    const [fanOut, { item }] = [run.fanOutOf(undone), run]
    if (!fanOut || !item) return { effect: fanOut?.hasEffect ? 'done' : 'none', source: undone }
    return { effect: fanOut.isDoubtful(item.index) ? 'unknown' : 'done', source: fanOut.supplierOf(item.index) }
  }
  const chain = undone.fallbackChain
  // The original of a chain is marked as done whichever task has supplied the result, so the last one is the supplier.
  const supplier = chain.findLast((one) => run.stateOf(one) === 'done')
  if (supplier?.undoneBy === undo.original) return { effect: 'done', source: supplier }
  const covered = chain.filter(({ undoneBy }) => undoneBy === undo.original)
  const repeated = covered.findLast(({ index }) => run.tasks[index]?.repeat?.previous)
  if (repeated) return { effect: 'done', source: repeated }
  const doubtful = covered.find(({ index }) => run.tasks[index]?.doubts)
  return doubtful ? { effect: 'unknown', source: doubtful } : { effect: 'none', source: undone }
}

/** Whether the task is done, and its undo task has since compensated for it. */
export function isUndone(run: Run, taskPlan: TaskPlan): boolean {
  if (run.stateOf(taskPlan) !== 'done') return false
  const undo = taskPlan.fallbackChain.findLast((one) => run.stateOf(one) === 'done')?.undoneBy
  return undo !== undefined && run.stateOf(undo) === 'done'
}

/** Returns the names of the tasks whose undoing has been given up. */
export const notUndoneOf = (run: Run): string[] =>
  run.taskPlans.flatMap((one) => (one.undoes && run.stateOf(one) === 'failed' ? one.undoes.name : []))
