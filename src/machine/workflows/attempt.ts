import { quote } from '../../api/errors.js'
import type { AttemptId } from '../../api/workflow-operations.js'
import type { TaskPlan } from '../../spec/workflow/plan.js'
import type { AdoptableAttempt, TaskRow } from './rows.js'
import type { Job, Run } from './run.js'
import type { Runs } from './runs.js'

/** What the cluster still knows of an attempt that a worker speaks of. */
export interface Attempt {
  run: Run
  taskPlan: TaskPlan
  task: TaskRow
  fence: number
  /** Another worker may have it, to carry out its decision. */
  job: Job | undefined
  /** Only for the worker that began it. */
  adoptable: AdoptableAttempt | undefined
}

export function findAttempt(runs: Runs, [number, index, fence]: AttemptId, identity: string): Attempt | undefined {
  const run = runs.byNumber.get(number)
  const [taskPlan, task] = [run?.taskPlans[index], run?.tasks[index]]
  if (!run || !taskPlan || !task || fence === 0) return undefined
  const job = run.jobs.find((one) => one.taskPlan === taskPlan && one.row.fence === fence)
  const adoptable = task.candidates.find((one) => one.fence === fence && one.identity === identity)
  return { run, taskPlan, task, fence, job, adoptable }
}

/** Why its result cannot be the task's. */
export function reasonToRefuse({ run, taskPlan, adoptable }: Attempt): string | undefined {
  if (run.tasks[taskPlan.original.index]?.output != null) return 'the task has settled'
  if (!run.isLive) return 'the run has ended'
  if (!adoptable) return 'the attempt has ended'
  if (adoptable.basis !== run.dataVersionOf(taskPlan)) return 'its data has changed since it began'
  const conflictingTask = run.conflictingTaskOf(taskPlan)
  return conflictingTask && `its data has gone to ${quote(conflictingTask.name)}`
}
