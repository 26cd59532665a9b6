// The estimated sizes of workflows, runs and workers. `Sizing` has the rules that they must follow.
//
// A run is admitted with few rows and gains one for each task. So that it can finish, its own row is charged in advance
// for an ordinary row of every task and for as many jobs as it can have at once. Those rows count only what they take
// beyond that. A dormant run is charged only for the tasks that have begun (see ../workflows/dormancy.ts).
import { usedNameOf } from '../../api/workflow.js'
import type { WorkflowPlan, TaskPlan } from '../../spec/workflow/plan.js'
import { ROW_BYTES } from '../store.js'
import type { DataRow, EventRow, JobRow, RunRow, TaskRow, VersionRow, WorkerRow } from '../workflows/rows.js'
import type { Run } from '../workflows/run.js'
import { ITEM_BYTES } from './delegation-sizes.js'
import { storedWorkflowBytes } from './protocol-sizes.js'
import { jsonBytes, type Sizing, SMALL_VALUE_BYTES, sumOf, textBytes, traceBytes, ERROR_TEXT_BYTES } from './sizing.js'

const RUN_BYTES = 650
const TASK_BYTES = 250
const EVENT_BYTES = 110
const ADOPTABLE_ATTEMPT_BYTES = 180
const JOB_BYTES = 450
const FLOW_BYTES = 800
/** The state of a task's repetition, with its longest list of fences. */
const REPEAT_BYTES = 400
const DATA_BYTES = 300
/** The size that a run is charged in advance for each task: a row with two events and a small output. */
const RESERVED_TASK_BYTES = ROW_BYTES + TASK_BYTES + 2 * (EVENT_BYTES + 80) + SMALL_VALUE_BYTES
/** The size of the row and the job of a task that sleeps. */
const SLEEPING_TASK_BYTES = 620
/**
 * The size that a run is charged in advance for each thing that a person's task uses. Such a task makes its request as
 * soon as it is due, under a name that may be computed and long.
 */
const RESERVED_USE_BYTES = { named: 3000, computed: 12_000 }

/** Caches, for each plan, the size that a live run needs besides the rows of its tasks. */
const liveSizes = new WeakMap<WorkflowPlan, number>()

function usesBytes({ task: { user, uses } }: TaskPlan): number {
  if (user === undefined) return 0
  return sumOf(uses, (use) => {
    const name = usedNameOf(use)
    return typeof name === 'string' ? RESERVED_USE_BYTES.named + 4 * textBytes(name) : RESERVED_USE_BYTES.computed
  })
}

export function liveBytes(plan: WorkflowPlan): number {
  let bytes = liveSizes.get(plan)
  if (bytes !== undefined) return bytes
  const { taskPlans } = plan
  // Of the tasks along one path, only one has a job at a time. `join: any` lets a task start beside those before it.
  const depths = new Map<TaskPlan, number>()
  for (const taskPlan of taskPlans) {
    const before = taskPlan.task.join === 'any' ? [] : taskPlan.after
    depths.set(taskPlan, 1 + Math.max(0, ...before.map((earlier) => depths.get(earlier) ?? 0)))
  }
  const maxJobs = taskPlans.length - Math.max(...depths.values()) + 1
  const objects = [...new Set(taskPlans.flatMap(({ writes }) => writes))]
  bytes =
    maxJobs * (ROW_BYTES + JOB_BYTES) +
    sumOf(objects, (name) => ROW_BYTES + DATA_BYTES + 2 * textBytes(name)) +
    sumOf(taskPlans, usesBytes)
  liveSizes.set(plan, bytes)
  return bytes
}

function historyBytes({ history, causeBytes = 0 }: { history: EventRow[]; causeBytes?: number }): number {
  let bytes = 0
  for (const { by, to, token, cause } of history) {
    bytes += EVENT_BYTES + textBytes(by) + textBytes(to) + textBytes(token)
    if (cause !== undefined) bytes += Math.max(ERROR_TEXT_BYTES, causeBytes)
  }
  return bytes
}

export function runBytes(row: RunRow, plan: WorkflowPlan): number {
  const { id, workflow, input, status, taskCount = plan.taskPlans.length } = row
  const own =
    RUN_BYTES +
    textBytes(id) +
    textBytes(workflow) +
    textBytes(input) +
    historyBytes(row) +
    scheduleBytes(row) +
    traceBytes(row.traceparent) +
    migrationBytes(row)
  if (row.dormantBytes !== undefined) return own + row.dormantBytes
  // The event of the run's end is counted from the start.
  return own + taskCount * RESERVED_TASK_BYTES + (status === 'running' ? EVENT_BYTES + liveBytes(plan) : 0)
}

const scheduleBytes = ({ schedule }: RunRow): number => (schedule ? 80 + textBytes(schedule.name) : 0)

const migrationBytes = ({ formerIndexes, formerTasks }: RunRow): number =>
  sumOf(formerIndexes, ({ names }) => 150 + sumOf(names, (name) => 8 + textBytes(name))) +
  sumOf(formerTasks, (task) => 150 + textBytes(task.name) + historyBytes(task))

/** Returns what a live run that is not dormant is charged in advance for its tasks and jobs. */
export const reservedBytes = (plan: WorkflowPlan): number =>
  plan.taskPlans.length * RESERVED_TASK_BYTES + liveBytes(plan)

/** Returns what a run that only sleeps is charged for its tasks and jobs. */
export function dormantBytes({ tasks, taskPlans, jobs }: Run): number {
  const begun = taskPlans.filter(({ index }) => tasks[index])
  // A cancel is never refused, so the tasks that it would begin stay paid for.
  const undoing = begun.flatMap(({ undo }) => undo?.fallbackChain ?? [])
  return (
    jobs.length * SLEEPING_TASK_BYTES +
    (begun.length - jobs.length) * RESERVED_TASK_BYTES +
    sumOf(undoing, (taskPlan) => RESERVED_TASK_BYTES + ROW_BYTES + JOB_BYTES + usesBytes(taskPlan))
  )
}

export function runSizing(planOf: (row: RunRow) => WorkflowPlan): Sizing<RunRow> {
  return { kind: 'runs', bytesOf: (row) => runBytes(row, planOf(row)) }
}

function taskBytes(task: TaskRow): number {
  const { output, progress, incident, candidates, causeBytes = 0 } = task
  let bytes = TASK_BYTES + textBytes(output) + textBytes(progress) + historyBytes(task)
  for (const { by } of candidates) bytes += ADOPTABLE_ATTEMPT_BYTES + textBytes(by)
  if (task.repeat) bytes += REPEAT_BYTES + textBytes(task.repeat.previous)
  if (incident) bytes += 200 + ERROR_TEXT_BYTES + causeBytes
  if (task.formerWinners) bytes += 100
  bytes += textBytes(task.child)
  // A run has paid in advance for one row of each task, and not for those of items.
  return task.item === undefined ? Math.max(-ROW_BYTES, bytes - RESERVED_TASK_BYTES) : bytes + ITEM_BYTES
}

export const TASK_SIZING: Sizing<TaskRow> = { kind: 'runs', bytesOf: taskBytes }

/** Any job with `fair` or `priority` may be the only one of its flow, so each is charged for a flow. */
function flowControlBytes({ fair, priority, rates }: JobRow): number {
  const order = (fair ?? priority) === undefined ? 0 : FLOW_BYTES + 2 * textBytes(fair?.key)
  // Each rate is counted together with the charge that a worker may report for it.
  return order + (rates ? sumOf(rates, (name) => 150 + 2 * textBytes(name)) : 0)
}

function jobBytes(row: JobRow): number {
  const { duty, state, claim, wants } = row
  // The run has paid in advance for a current attempt. A decision or a revoked attempt is counted separately, because
  // it can exist beside its task's next job and can outlast the run.
  const own = duty === 'run' && state !== 'revoked' && row.item === undefined ? -ROW_BYTES : JOB_BYTES
  return (
    own +
    flowControlBytes(row) +
    (row.stopping ? ERROR_TEXT_BYTES : 0) +
    (wants === undefined ? 0 : 300) +
    (claim ? 150 + textBytes(claim.by) + textBytes(claim.token) : 0)
  )
}

export const JOB_SIZING: Sizing<JobRow> = { kind: 'runs', bytesOf: jobBytes }

export const DATA_SIZING: Sizing<DataRow> = {
  kind: 'runs',
  bytesOf: ({ name, value }) => DATA_BYTES + 2 * textBytes(name) + textBytes(value),
}

export const VERSION_SIZING: Sizing<VersionRow> = {
  kind: 'workflows',
  bytesOf: ({ definition, scope }) => storedWorkflowBytes(definition) + jsonBytes(scope),
}

export type WorkerTraits = Pick<WorkerRow, 'name' | 'tasks' | 'workflow' | 'versions' | 'scope'>

/**
 * Caches the sizes of workers by their task lists. A worker is saved with each job, and its task list never changes.
 */
const taskListSizes = new WeakMap<string[], number>()

function workerBytes({ name, tasks, workflow, versions, scope }: WorkerTraits): number {
  let bytes = taskListSizes.get(tasks)
  if (bytes === undefined) {
    bytes =
      700 + textBytes(name) + textBytes(workflow) + jsonBytes(scope) + sumOf(tasks, (task) => 250 + textBytes(task))
    if (versions) bytes += 50 + 8 * versions.length
    taskListSizes.set(tasks, bytes)
  }
  return bytes
}

export const WORKER_SIZING: Sizing<WorkerTraits> = { kind: 'workers', bytesOf: workerBytes }
