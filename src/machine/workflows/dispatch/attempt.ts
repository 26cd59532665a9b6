import { quote } from '../../../api/errors.js'
import { splitTaskNumber } from '../../../api/runs.js'
import type { AttemptId } from '../../../api/workflow-operations.js'
import type { TaskPlan } from '../../../spec/workflow/plan.js'
import { taskOfAttempt } from '../operating/attempt-ids.js'
import type { AdoptableAttempt, TaskRow } from '../rows.js'
import type { Job, Run } from '../run.js'
import type { Runs } from '../runs.js'

/** Everything that the cluster still knows about an attempt that a worker's report names. */
export interface Attempt {
  run: Run
  taskPlan: TaskPlan
  task: TaskRow
  fence: number
  /** The attempt's job, if it still exists. Another worker may have it by now, to carry out its commit or rollback. */
  job: Job | undefined
  /**
   * The record that allows the attempt's result to be accepted. It is set only for the worker that began the attempt.
   */
  adoptable: AdoptableAttempt | undefined
}

function placeOf(runs: Runs, [number, taskNumber, fence]: AttemptId) {
  const [owner, { task, item }] = [runs.byNumber.get(number), splitTaskNumber(taskNumber)]
  return { owner, taskPlan: owner && taskOfAttempt(owner, task, fence), item }
}

/** Tells whether an attempt supplied the result of an item that has closed, or returns undefined if that is not known. */
export function hasWonClosedItem(runs: Runs, id: AttemptId): boolean | undefined {
  const [{ owner, taskPlan, item }, [, , fence]] = [placeOf(runs, id), id]
  const fanOut = taskPlan && owner?.fanOutOf(taskPlan)
  return item === undefined || !fanOut || fence <= fanOut.row.since ? undefined : fanOut.fenceOf(item) === fence
}

/** Returns undefined if the run has been removed, or if the id cannot name an attempt that has begun. */
export function findAttempt(runs: Runs, id: AttemptId, identity: string): Attempt | undefined {
  const [{ owner, taskPlan, item }, [, , fence]] = [placeOf(runs, id), id]
  const run = item === undefined ? owner : taskPlan && owner?.fanOutOf(taskPlan)?.items.get(item)
  const task = taskPlan && run?.tasks[taskPlan.index]
  if (!run || !taskPlan || !task || fence === 0) return undefined
  // The attempt belongs to an earlier fan-out of the task, whose outcomes were deleted when the task began afresh.
  if (run.item && fence <= run.item.fanOut.row.since) return undefined
  const job = run.jobs.find((one) => one.taskPlan === taskPlan && one.row.fence === fence)
  const adoptable = task.candidates.find((one) => one.fence === fence && one.identity === identity)
  return { run, taskPlan, task, fence, job, adoptable }
}

/** Returns the reason why the attempt's result cannot become the task's result, or undefined if it can. */
export function reasonToRefuse({ run, taskPlan, adoptable }: Attempt): string | undefined {
  if (run.tasks[taskPlan.original.index]?.output != null) return 'the task has settled'
  if (!run.isLive) return 'the run has ended'
  if (!adoptable) return 'the attempt has ended'
  // A late result must not be based on old data:
  // 1. The attempt reads a data object and times out, which frees the object.
  // 2. Another task writes the object.
  // 3. The attempt's result arrives. Accepting it could overwrite a value that the attempt never saw.
  if (adoptable.basis !== run.dataVersionOf(taskPlan)) return 'its data has changed since it began'
  const conflictingTask = run.conflictingTaskOf(taskPlan)
  return conflictingTask && `its data has gone to ${quote(conflictingTask.name)}`
}
