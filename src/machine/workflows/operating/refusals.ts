// Finds the reasons why a live run cannot follow another version of its workflow.
import { quote, toFailure } from '../../../api/errors.js'
import { checkFields, checkInput } from '../../../spec/workflow/fields.js'
import { applyJoinRule, joinRuleOf } from '../../../spec/workflow/joins.js'
import type { TaskPlan, WorkflowPlan } from '../../../spec/workflow/plan.js'
import type { Job, Run, Version } from '../run.js'
import { isSameJson } from '../values.js'
import { waitsToBegin } from './pauses.js'

const KINDS = {
  worker: "a worker's task",
  person: "a person's task",
  sleep: 'a sleep',
  signal: 'a wait for a signal',
  child: 'a child run',
}

/** Returns every reason for a refusal, each as a sentence of its own. It changes nothing. */
export function refusalsOf(run: Run, { row: { version }, plan }: Version): string[] {
  if (version === run.row.version) return []
  if (version < run.row.version) return [`version ${version} is older than the run's version ${run.row.version}`]
  const refusals = valueRefusalsOf(run, plan).map((reason) => `in version ${version}, ${reason}`)
  for (const taskPlan of run.taskPlans) {
    const reason = run.tasks[taskPlan.index] && taskRefusalOf(run, taskPlan, plan, `version ${version}`)
    if (reason) refusals.push(`the task ${quote(taskPlan.name)} ${reason}`)
  }
  return refusals
}

function valueRefusalsOf(run: Run, { definition, taskPlans }: WorkflowPlan): string[] {
  const refusals: string[] = []
  const attempt = (check: () => void): void => {
    try {
      check()
    } catch (error) {
      refusals.push(toFailure(error).message)
    }
  }
  const { input, uses, data = {} } = definition
  if (input) attempt(() => checkInput(input, JSON.parse(run.row.input), run.row.workflow))
  for (const [name, { schema }] of Object.entries(data)) {
    const value = run.data?.get(name)?.value
    if (schema && value !== undefined)
      attempt(() => checkFields(schema, JSON.parse(value), `the data object ${quote(name)}`))
  }
  if (!isSameJson(uses, run.version.plan.definition.uses))
    refusals.push("the workflow's own uses differ, and a run cannot change what it holds")
  const awaited = new Set(taskPlans.map(({ task }) => task.waitFor))
  for (const name of new Set(Array.from(run.mailbox?.kept ?? [], (signal) => signal.name)))
    if (!awaited.has(name)) refusals.push(`no task waits for the signal ${quote(name)}, which the run has received`)
  return refusals
}

/** Returns the rest of a sentence about a task that has a row, or undefined if the task fits the new plan. */
function taskRefusalOf(run: Run, before: TaskPlan, plan: WorkflowPlan, version: string): string | undefined {
  const after = plan.byName.get(before.name)
  const jobs = run.jobs.filter(({ taskPlan }) => taskPlan === before)
  const fanOut = run.fanOuts?.get(before.name)
  if (fanOut?.job) return 'has open items; try again once it has finished'
  if (fanOut && !fanOut.list && after?.undo)
    return `has run for its items without an undo task, and in ${version} it has one`
  const outcome = run.stateOf(before.original)
  const isLive = jobs.length > 0 || (outcome !== undefined && outcome !== 'done' && outcome !== 'skipped')
  if (isLive && !after) return `has not finished, and ${version} has no task of that name`
  const { state, doubts = 0 } = run.taskOf(before)
  if (before.undoneBy && !after?.undoneBy && (state === 'done' || state === 'committing' || doubts > 0))
    return `${state === 'done' ? 'is done' : 'may have had its effect'}, and ${version} has no task to undo it`
  if (!after) return undefined
  const describe = state === 'skipped' ? describePlace : describeKind
  if (describe(before) !== describe(after)) return `is ${describe(before)}, but in ${version} it is ${describe(after)}`
  const differing = (...keys: (keyof TaskPlan['task'])[]) =>
    keys.find((key) => !isSameJson(before.task[key], after.task[key]))
  const subject = isLive && differing('user', 'waitFor', 'run')
  if (subject) return `has not finished, and in ${version} it has another ${quote(subject)}`
  const held = jobs.some(isUnderWay) && differing('uses', 'reads', 'writes')
  if (held)
    return `has an attempt under way, and in ${version} it has other ${quote(held)}; try again once that has ended`
  // A worker that has yet to fetch its job would not get an output that its handler for the old version reads.
  const kept = new Set(after.ancestors.map(({ name }) => name))
  const lost = before.ancestors.find((earlier) => run.stateOf(earlier) === 'done' && !kept.has(earlier.name))
  if (lost && jobs.some(({ row }) => row.state === 'running'))
    return `is running with the output of ${quote(lost.name)}, which ${version} does not give it; try again once it has ended`
  if (state === 'skipped' || state === 'reset' || !differing('after', 'join')) return undefined
  const missing = missingDependenciesOf(run, after)
  return missing && `has begun, but in ${version} it comes after ${missing}, which the run has not done`
}

/** Whether the job has been given to somebody under the old version's settings. */
export const isUnderWay = (job: Job): boolean =>
  job.row.duty !== 'run' || !(waitsToBegin(job) || job.row.state === 'barred' || job.row.state === 'paused')

function describePlace(taskPlan: TaskPlan): string {
  const { original, undoes } = taskPlan
  if (original !== taskPlan) return `an alternate of ${quote(original.name)}`
  return undoes ? `the undo task of ${quote(undoes.name)}` : 'an ordinary task'
}

/** Describes all that decides which rows a task has, so that two tasks with the same description have the same rows. */
function describeKind(taskPlan: TaskPlan): string {
  const { kind, task, isNeeded } = taskPlan
  const keys = (['transactional', 'until', 'forEach'] as const).filter((key) => task[key])
  const description = keys.length > 0 ? `${KINDS[kind]} with ${keys.join(' and ')}` : KINDS[kind]
  return isNeeded ? description : `${description} and ${describePlace(taskPlan)}`
}

/** Names the tasks that would have kept this task of the new plan from beginning, if there are any. */
function missingDependenciesOf(run: Run, { task, after }: TaskPlan): string | undefined {
  const stateOf = ({ name }: TaskPlan) => {
    const earlier = run.version.plan.byName.get(name)
    return earlier && run.stateOf(earlier)
  }
  const count = (state: string): number => after.filter((earlier) => stateOf(earlier) === state).length
  if (applyJoinRule(joinRuleOf(task, after.length), count('done'), count('skipped')) === 'open') return undefined
  return after.flatMap((earlier) => (stateOf(earlier) === 'done' ? [] : quote(earlier.name))).join(' and ')
}
