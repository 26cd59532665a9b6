// The parts of the views that describe sleeps, signals and repeats.
import type { Outputs, RunView, TaskInput, TaskView } from '../../../api/views/workflows.js'
import type { TaskPlan } from '../../../spec/workflow/plan.js'
import type { HistoryWriter } from '../history-writer.js'
import type { Job, Run } from '../run.js'

/** Counts the signals that a run keeps, by name. */
export function keptSignalsOf({ mailbox }: Run): Pick<RunView, 'signals'> {
  const counts = new Map<string, number>()
  for (const { name } of mailbox?.kept ?? []) counts.set(name, (counts.get(name) ?? 0) + 1)
  return counts.size === 0 ? {} : { signals: Object.fromEntries(counts) }
}

/** Gives a job of a task with `until` its iteration, and adds the previous iteration's output to the other outputs. */
export function iterationInputOf({ run, taskPlan, row: { iteration } }: Job, output: Outputs): Partial<TaskInput> {
  if (iteration === undefined) return {}
  const { repeat } = run.taskOf(taskPlan)
  // A rollback can be delivered after its iteration has ended, when the output before that iteration is gone.
  if (repeat?.iteration !== iteration || repeat.previous === null) return { iteration }
  return { iteration, output: { ...output, [taskPlan.name]: JSON.parse(repeat.previous) as unknown } }
}

export function describeWaits(run: Run, taskPlan: TaskPlan, historyWriter: HistoryWriter): Partial<TaskView> {
  const [task, job, { waitFor }] = [run.tasks[taskPlan.index], run.jobOf(taskPlan)?.row, taskPlan.task]
  const dateOf = (time: number | null | undefined): number | null => (time == null ? null : historyWriter.dateOf(time))
  const view: Partial<TaskView> = {}
  if (taskPlan.sleep) view.wakesAt = job?.state === 'sleeping' ? (job.wakeAt ?? dateOf(job.due)) : null
  if (job?.isOverdue) view.state = 'blocked'
  if (waitFor !== undefined)
    view.signal = { name: waitFor, timeoutAt: job?.state === 'listening' ? dateOf(job.due ?? job.deadline) : null }
  if (job?.state === 'paused' && task?.failures && job.due != null) view.retryAt = historyWriter.dateOf(job.due)
  if (!task?.repeat) return view
  const { iteration, previous } = task.repeat
  const isBetween = iteration > 1 && task.state === 'active' && task.failures === 0 && job?.state === 'paused'
  if (isBetween) view.state = 'repeating'
  view.repeat = { iteration, nextAt: isBetween ? dateOf(job.due) : null, timeoutAt: dateOf(job?.deadline) }
  if (previous !== null) view.repeat.previous = JSON.parse(previous)
  return view
}
