// Builds what a worker or a person is given in order to do a task.
import { taskNumberOf } from '../../api/runs.js'
import { traceFieldOf } from '../../api/traceparent.js'
import type { Assignment, DataViews, TaskInput } from '../../api/views/workflows.js'
import type { TaskPlan } from '../../spec/workflow/plan.js'
import { itemFieldsOf, parentFieldOf, sharedValuesOf } from './delegation/views.js'
import { assignedVersionOf, indexOfAttempt } from './operating/attempt-ids.js'
import { isProtected, type Job, type Run } from './run.js'
import { generationSuffixOf, undoFieldsOf } from './undo/views.js'
import { iterationInputOf } from './waiting/views.js'

export const parsed = (text: string | null | undefined): unknown => (text == null ? undefined : JSON.parse(text))

export function dataOf({ data }: Run, names: string[]): DataViews {
  const entries = names.map((name) => [
    name,
    { version: data?.get(name)?.version ?? 0, value: parsed(data?.get(name)?.value) },
  ])
  return Object.fromEntries(entries) as DataViews
}

/** With `isShared`, the values that a worker reads for itself are left out. */
export function taskInputOf(job: Job, isShared = false): TaskInput {
  const { run, taskPlan } = job
  const { id: runId, workflow } = run.row
  const { name: task, objects, writes } = taskPlan
  const [input, output] = isShared ? [null, {}] : [parsed(run.row.input), run.owner.outputsOf(taskPlan.ancestors)]
  return {
    runId,
    workflow,
    version: assignedVersionOf(job),
    task,
    input,
    output,
    data: isShared ? {} : dataOf(run, objects),
    writes,
    ...itemFieldsOf(run),
    ...parentFieldOf(run),
    ...iterationInputOf(job, output),
    ...(run.row.schedule && { schedule: run.row.schedule }),
  }
}

const keyOf = (run: Run, taskPlan: TaskPlan, iteration: number | undefined): string =>
  `${run.row.id}:${taskPlan.name}:${run.row.number}${generationSuffixOf(run, taskPlan)}` +
  (iteration === undefined ? '' : `#${iteration}`) +
  (run.item ? `[${run.item.index}]` : '')

/** Builds the message that tells a worker to run a job. */
export function assignmentOf(job: Job): Assignment {
  const { run, taskPlan } = job
  const { duty, attempt, fence, rates, iteration } = job.row
  const { number } = run.row
  const shared = sharedValuesOf(job)
  return {
    id: [number, taskNumberOf(indexOfAttempt(run, taskPlan, fence), run.item?.index), fence],
    duty,
    key: keyOf(run, taskPlan, iteration),
    attempt,
    transactional: taskPlan.task.transactional === true,
    holds: isProtected(job),
    ...undoFieldsOf(job, keyOf),
    rates,
    timeoutMs: taskPlan.timeoutMs,
    progress: parsed(run.taskOf(taskPlan).progress),
    prepared: duty === 'commit' ? parsed(run.taskOf(taskPlan.original).output) : undefined,
    shared,
    ...traceFieldOf(run.row.traceparent),
    ...taskInputOf(job, shared !== undefined),
  }
}
