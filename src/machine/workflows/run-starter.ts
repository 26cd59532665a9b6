import { PetrelError, quote } from '../../api/errors.js'
import { isChildId } from '../../api/runs.js'
import { checkInput } from '../../spec/workflow/fields.js'
import type { WorkflowPlan } from '../../spec/workflow/plan.js'
import { runBytes } from '../memory/workflow-sizes.js'
import type { WorkflowComponents } from './components.js'
import type { RunRow } from './rows.js'
import type { Run, Version } from './run.js'
import { isSameInput, readValue } from './values.js'

/** Checking this many fields of an input takes about one unit of work. */
const FIELDS_PER_UNIT = 32

export interface RunRequest {
  workflow: string
  id: string
  /** The run's input, as JSON text. */
  input: string
  /** The name of the token that the run's history records as having started it. */
  startedBy: string | undefined
  schedule?: RunRow['schedule']
  /** A repeated start keeps the trace of the first, whatever this is. */
  traceparent?: string
  /** For a child run, `admit` may still refuse the run, and `link` is called before any of its tasks begins. */
  parent?: { admit(row: RunRow, plan: WorkflowPlan): void; link(run: Run): void }
}

/**
 * Starts a run and returns its number, or the number of the run that has this id and input already. A refusal is a
 * `PetrelError` and changes nothing. The caller checks the token's scope. The number comes from the counter of fences, so
 * that a restored cluster repeats no task's key.
 */
export function startRun(
  components: WorkflowComponents,
  { workflow, id, input, startedBy, schedule, traceparent, parent }: RunRequest,
): number {
  const { runs, interpreter, settings, memory, counters, historyWriter, work } = components
  work.spendOnSteps(input.length)
  const existing = runs.get(id)?.row
  // Cluster version 1 let users choose such ids, and a repeated call for one of those runs still succeeds.
  if (!parent && settings.version >= 2 && isChildId(id) && (!existing || runs.find(id).link))
    throw new PetrelError('INVALID', `ids of the form ${quote(id)} are kept for child runs; give this run another id`)
  if (existing?.workflow === workflow) {
    work.spendOnSteps(existing.input.length)
    // Cluster version 1 drops the second input without a word.
    if (settings.version < 2 || isSameInput(existing.input, input)) return existing.number
    throw new PetrelError('INVALID', `the run ${quote(id)} was started with another input; give this run a new id`)
  }
  if (existing) throw new PetrelError('INVALID', `a run of another workflow has the id ${quote(id)}`)
  const latest = checkStartable(components, workflow, input)
  const { version } = latest.row
  const { runs: most, workflowBytes } = settings.limits
  if (runs.byNumber.size >= most) throw new PetrelError('LIMIT', `the cluster has its ${most} runs`)
  if (runs.length + input.length > workflowBytes)
    throw new PetrelError('LIMIT', `the cluster has its ${workflowBytes} bytes for runs in use`)
  const row: RunRow = { number: 0, id, workflow, version, input, status: 'running', history: [], removeAt: null }
  if (schedule) row.schedule = schedule
  if (traceparent !== undefined) row.traceparent = traceparent
  parent?.admit(row, latest.plan)
  memory.checkNewWork(runBytes(row, latest.plan))
  row.number = counters.next('fence')
  historyWriter.record(row, { type: 'started', token: startedBy })
  work.spend(latest.plan.taskPlans.length - 1)
  const run = runs.add(row)
  parent?.link(run)
  components.runGrants.open(run)
  interpreter.start(run)
  return row.number
}

/** Returns the workflow's latest version, and throws unless that version can start a run with this input. */
export function checkStartable({ versions, work }: WorkflowComponents, workflow: string, input: string): Version {
  const latest = versions.find(workflow)
  if (latest.row.retired) throw new PetrelError('NOT_FOUND', `the workflow ${quote(workflow)} has been retired`)
  const value = readValue(input, 'input')
  const { input: schema } = latest.plan.definition
  if (schema) {
    work.spend(Math.floor(Object.keys(schema).length / FIELDS_PER_UNIT))
    checkInput(schema, value, workflow)
  }
  return latest
}
