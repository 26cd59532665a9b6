// Moves a live run to a newer version of its workflow, in one step. README.md in this folder explains the rules.
import { checkCovered } from '../../../api/admin.js'
import type { OperationOf } from '../../../api/commands.js'
import { PetrelError, quote } from '../../../api/errors.js'
import type { TaskPlan } from '../../../spec/workflow/plan.js'
import type { AuthToken } from '../../core/auth-tokens.js'
import { runBytes } from '../../memory/workflow-sizes.js'
import type { WorkflowComponents } from '../components.js'
import type { RunRow } from '../rows.js'
import type { Job, Run, Version } from '../run.js'
import { canLeaveEffect } from '../undo/effects.js'
import { isSameJson } from '../values.js'
import { assignedVersionOf, formerIndexesFor } from './attempt-ids.js'
import { checkGoingForward, withdraw } from './pauses.js'
import { isUnderWay, refusalsOf } from './refusals.js'

export function migrateRun(
  components: WorkflowComponents,
  { id, version, by }: OperationOf<'migrate-run'>,
  token: AuthToken | undefined,
): void {
  const { versions, runs, jobs, interpreter, memory, work } = components
  const run = runs.find(id)
  const { workflow, version: from } = run.row
  checkCovered(token?.scope ?? null, workflow)
  // This check comes before that of the run's status, because the call's first copy may be what ended the run.
  if (from === version) return
  checkGoingForward(run)
  const target = versions.find(workflow, version)
  work.spend(run.taskPlans.length + target.plan.taskPlans.length + run.jobs.length)
  work.spendOnSteps(run.length + target.row.definition.length)
  const [refusal, ...others] = refusalsOf(run, target)
  if (refusal !== undefined) {
    const rest = others.length > 0 ? ` (a dry run lists all ${others.length + 1} reasons)` : ''
    throw new PetrelError('INVALID', `the run ${quote(id)} cannot be migrated: ${refusal}${rest}`)
  }
  const changes = rowChangesFor(components, run, target)
  // The new version may begin tasks at once, so a dormant run needs the room of one that is awake.
  const growth =
    runBytes({ ...run.row, ...changes, dormantBytes: undefined }, target.plan) - runBytes(run.row, run.version.plan)
  if (growth > 0) memory.checkNewWork(growth)

  for (const job of run.jobs) withdraw(components, job)
  for (const job of run.jobs) keepAssignedVersion(components, job)
  for (const taskPlan of run.taskPlans) {
    const counterpart = target.plan.byName.get(taskPlan.name)
    if (counterpart && run.tasks[taskPlan.index]) adaptTask(components, run, taskPlan, counterpart)
  }
  jobs.moveAll(run, () => {
    runs.moveTo(run, target, changes)
    // These values come from the old version's expressions, so a job that has not begun computes them again.
    for (const { row } of run.jobs.filter((job) => !isUnderWay(job)))
      for (const key of ['wants', 'fair', 'priority', 'rates'] as const) delete row[key]
  })
  runs.recordRunEvent(run, { type: 'migrated', by, token: token?.name, cause: `from version ${from} to ${version}` })
  interpreter.proceed(run)
}

/** A worker may fetch its job only after the migration, and must then still get the version that it was chosen for. */
function keepAssignedVersion({ jobs }: WorkflowComponents, job: Job): void {
  const { state, position } = job.row
  if (state === 'running') jobs.change(job, { assignedUnder: { position, version: assignedVersionOf(job) } })
}

function rowChangesFor({ counters }: WorkflowComponents, run: Run, { plan }: Version): Partial<RunRow> {
  const formerIndexes = formerIndexesFor(run, plan, counters.last('fence'))
  const removed = run.taskPlans.flatMap(({ name, index }) => {
    const task = run.tasks[index]
    return task && !plan.byName.has(name) ? { name, history: task.history, causeBytes: task.causeBytes ?? 0 } : []
  })
  return {
    ...(formerIndexes.length > 0 && { formerIndexes }),
    ...(removed.length > 0 && { formerTasks: [...(run.row.formerTasks ?? []), ...removed] }),
  }
}

/** Makes a task's row fit the task's new definition. */
function adaptTask({ runs }: WorkflowComponents, run: Run, before: TaskPlan, after: TaskPlan): void {
  const { incident, candidates } = run.taskOf(before)
  if (incident?.kind === 'condition' && before.task.when !== after.task.when)
    runs.change(run, before, { state: 'reset', incident: null })
  if (candidates.length === 0) return
  // The attempts that have no result were not counted while the task had no undo task.
  if (canLeaveEffect(after) && !canLeaveEffect(before)) runs.change(run, before, { doubts: candidates.length })
  // A late result is accepted only if its data is unchanged, which cannot be told for other data objects.
  if (!isSameJson([before.objects, before.writes], [after.objects, after.writes]))
    runs.change(run, before, { candidates: [] })
}
