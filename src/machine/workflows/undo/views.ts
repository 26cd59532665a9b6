// The parts of views and assignments that tell of undoing, restarts and a run's own grant.
import { covers, type Scope } from '../../../api/admin.js'
import { sessionOf } from '../../../api/session-operations.js'
import type { Assignment, IncidentView, RunView } from '../../../api/views/workflows.js'
import type { TaskPlan } from '../../../spec/workflow/plan.js'
import { above, entriesOf } from '../../core/listing.js'
import type { WorkflowComponents } from '../components.js'
import type { Job, Run } from '../run.js'
import { canLeaveEffect, effectFor, notUndoneOf } from './effects.js'

/** Returns the ending of the idempotency key of a task that runs again after it has been undone. */
export function generationSuffixOf(run: Run, taskPlan: TaskPlan): string {
  // All the items of a task, and its alternates too, take their generation from the task's own row.
  const generation = run.owner.tasks[(run.item ? taskPlan.original : taskPlan).index]?.generation
  return generation === undefined ? '' : `:again-${generation}`
}

export function undoFieldsOf(
  { run, taskPlan }: Job,
  keyOf: (run: Run, taskPlan: TaskPlan, iteration: number | undefined) => string,
): Pick<Assignment, 'runFence' | 'undoable' | 'undoes'> {
  const fields = {
    runFence: run.holders[0]?.grant?.fence ?? undefined,
    undoable: canLeaveEffect(taskPlan) || undefined,
  }
  if (!taskPlan.isUndoTask) return fields
  const { effect, source } = effectFor(run, taskPlan)
  const { state, repeat } = run.tasks[source.index] ?? {}
  // A repetition that was cut short is described by the last iteration that gave a result.
  const previous = state === 'done' ? null : repeat?.previous
  const about = { task: source.name, key: keyOf(run, source, repeat && repeat.iteration - (previous ? 1 : 0)) }
  if (effect !== 'done') return { ...fields, undoes: { ...about, outcome: 'unknown' } }
  const result = run.item ? run.item.fanOut.source.resultOf(run.item.index) : run.taskOf(source.original).output
  const output: unknown = JSON.parse(previous ?? result ?? 'null')
  return { ...fields, undoes: { ...about, outcome: 'done', output } }
}

export function notUndoneFieldOf(run: Run): Pick<RunView, 'notUndone'> {
  const notUndone = notUndoneOf(run)
  return notUndone.length > 0 ? { notUndone } : {}
}

export const grantViewOf = ({ grant }: Run): Pick<RunView, 'grant'> =>
  grant ? { grant: { state: grant.state, sessions: grant.targets.map(sessionOf), fence: grant.fence } } : {}

/** Lists the incidents about runs' own grants whose ids are above `last`. */
export function listGrantIncidents(
  { runs, runGrants }: WorkflowComponents,
  scope: Scope,
  runId: string | undefined,
  last: number,
) {
  const idOf = ({ grant }: Run): number => grant?.incident?.id ?? -Infinity
  const itemsOf = ({ row: { id, workflow }, grant }: Run): IncidentView[] =>
    grant?.incident && covers(scope, workflow)
      ? [{ ...grant.incident, runId: id, workflow, task: null, kind: 'uses' }]
      : []
  const own = runId === undefined ? undefined : runs.get(runId)
  const found = runId === undefined ? above(runGrants.incidents, last, idOf) : own && idOf(own) > last ? [own] : []
  return entriesOf(found, (run) => [idOf(run)], itemsOf)
}
