// Reads and checks a workflow, either from the text of its file or from a definition that a client has sent.
import { PetrelError } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { formOf, keysOf, TASK_RECIPES } from '../../api/recipes.js'
import { exceedsBytes, parseJson } from '../../api/validate.js'
import { CLUSTER_VERSION } from '../../api/versions.js'
import { dataSchema, fairPartsOf, retrySchema, taskSchema, type Use, USE_NUMBERS } from '../../api/workflow.js'
import { useSchema, weightedKeySchema, type Workflow, workflowSchema } from '../../api/workflow.js'
import { PERIOD_FORMS, toPeriodMs } from '../../base/duration.js'
import { kindOf, refuse } from '../definition.js'
import { type Path, DefinitionError } from '../definition-error.js'
import { parseShape } from '../parse-shape.js'
import { unknownName } from '../spelling.js'
import { listOf, spanOf, isMap } from '../values.js'
import { readYaml } from '../yaml-file.js'
import { checkExpression } from './check-expression.js'
import { checkChild } from './child.js'
import { checkConditions } from './constraints.js'
import { checkFanOut } from './fan-out.js'
import { checkForeignKeys } from './foreign-keys.js'
import { detachedNode, pathOf, type TaskNode, stepsOf } from './graph.js'
import { checkLikelyMistakes } from './likely-mistakes.js'
import { checkRepeat, checkTimeout } from './repeat.js'
import { checkSleep } from './sleep.js'
import type { ResultKind } from './syntax.js'
import { checkVersion1Expression, notInVersion1 } from './version-1.js'
import { checkWaitFor } from './wait-for.js'

export interface CheckedWorkflow {
  name: string
  definition: Workflow
  /** Each task comes after the tasks that it depends on. */
  steps: TaskNode[]
  dataObjects: string[]
}

const KINDS = [...TASK_RECIPES, 'session'] as const
const VERSION_2_KEYS = [
  ...(['fair', 'priority', 'sleep', 'waitFor', 'until', 'every', 'maxRepeats', 'attemptTimeout'] as const),
  ...(['forEach', 'concurrency', 'run', 'input', 'undo'] as const),
]
const SESSION_KEYS = { required: ['action'], optional: [] }

export function readWorkflow(text: string, file: string | undefined): CheckedWorkflow {
  return readYaml(text, file, (value) => {
    const checked = checkWorkflow(tidy(value), CLUSTER_VERSION)
    // Conditions are searched for contradictions only when a file is read. A run would just skip such a task, so
    // replicas need not pay for the search.
    checkConditions(checked.steps)
    checkLikelyMistakes(checked.definition, checked.steps)
    return checked
  })
}

/** Returns the definition that is deployed, which is JSON with the tasks and fields in the file's order. */
export function prepareWorkflow(text: string, file: string | undefined): string {
  const definition = JSON.stringify(readWorkflow(text, file).definition)
  if (!exceedsBytes(definition, LIMITS.protocolBytes)) return definition
  throw new PetrelError('LIMIT', `the workflow is larger than ${LIMITS.protocolBytes} bytes as JSON`)
}

/** Validates a definition that may not have come from `prepareWorkflow`, and returns the text that is deployed. */
export function verifyWorkflow(definition: string, clusterVersion = CLUSTER_VERSION): string {
  try {
    return JSON.stringify(checkWorkflow(parseJson(definition, LIMITS, 'definition'), clusterVersion).definition)
  } catch (error) {
    return refuse(error)
  }
}

function checkWorkflow(value: unknown, clusterVersion: number): CheckedWorkflow {
  const kind = kindOf(value) ?? 'workflow'
  if (kind !== 'workflow') throw new DefinitionError([kind], `this file declares a ${kind}, and not a workflow`)
  if (clusterVersion < 2 && isMap(value) && 'input' in value) throw notInVersion1(['input'], 'a schema for the input')
  if (clusterVersion < 2 && isMap(value) && 'uses' in value) throw notInVersion1(['uses'], 'uses for a whole run')
  checkForeignKeys(value)
  const definition = parseShape(workflowSchema, value, keysAt)
  const count = Object.keys(definition.tasks).length
  if (count === 0) throw new DefinitionError(['tasks'], 'there are none')
  if (count > LIMITS.workflowTasks)
    throw new DefinitionError(['tasks'], `at most ${LIMITS.workflowTasks} are allowed`, 'LIMIT')
  spanOf(definition.retention, ['retention'])
  const steps = stepsOf(definition)
  if (clusterVersion < 2) steps.forEach(checkVersion1Options)
  const check = clusterVersion < 2 ? checkVersion1Expression : checkExpression
  for (const step of steps)
    checkTask(step, (text, type, path) => check(text, type, { step, steps, input: definition.input, path }))
  for (const step of steps)
    for (const checkKeys of [checkRepeat, checkFanOut, checkChild]) checkKeys({ step, steps, input: definition.input })
  checkRunUses(definition, steps)
  const dataObjects = [...new Set(steps.flatMap(({ task }) => [...listOf(task.reads), ...listOf(task.writes)]))]
  if (dataObjects.length > LIMITS.dataObjects)
    throw new DefinitionError(['tasks'], `they may name at most ${LIMITS.dataObjects} data objects`, 'LIMIT')
  const unused = Object.keys(definition.data ?? {}).find((name) => !dataObjects.includes(name))
  if (unused !== undefined)
    throw new DefinitionError(
      ['data', unused],
      `no task reads or writes it: ${unknownName('object', unused, dataObjects)}`,
    )
  return { name: definition.workflow, definition, steps, dataObjects }
}

function keysAt([table, , key]: Path): string[] {
  if (table !== 'tasks') return Object.keys((table === 'data' ? dataSchema : workflowSchema).shape)
  if (key === 'fair') return [...Object.keys(weightedKeySchema.shape), 'cel']
  return Object.keys((key === undefined ? taskSchema : key === 'retry' ? retrySchema : useSchema).shape)
}

/** Expands the short forms of a file: a blank task, a number of attempts as `retry`, and one use without a list. */
function tidy(workflow: unknown): unknown {
  if (!isMap(workflow)) return workflow
  delete workflow.$schema
  if (workflow.data === null) delete workflow.data
  if (isMap(workflow.uses)) workflow.uses = [workflow.uses]
  if (isMap(workflow.data)) for (const name of Object.keys(workflow.data)) workflow.data[name] ??= {}
  const tasks = isMap(workflow.tasks) ? workflow.tasks : {}
  for (const name of Object.keys(tasks)) {
    const task = (tasks[name] ??= {})
    if (!isMap(task)) continue
    if (typeof task.retry === 'number') task.retry = { attempts: task.retry }
    if (isMap(task.uses)) task.uses = [task.uses]
  }
  return workflow
}

type ExpressionCheck = (text: string, type: ResultKind, path: Path) => void

function checkVersion1Options(step: TaskNode): void {
  for (const key of VERSION_2_KEYS) if (key in step.task) throw notInVersion1(pathOf(step, key), `a task with ${key}`)
  step.task.uses?.forEach((use, at) => {
    if ('rate' in use) throw notInVersion1(pathOf(step, 'uses', at), 'a rate')
    if ('semaphore' in use && !('permits' in use))
      throw notInVersion1(pathOf(step, 'uses', at), 'a semaphore without permits')
  })
}

function checkOrder(step: TaskNode, check: ExpressionCheck): void {
  const { fair, priority, user, uses } = step.task
  if (user !== undefined && !uses && (fair ?? priority) !== undefined) {
    const path = pathOf(step, fair === undefined ? 'priority' : 'fair')
    throw new DefinitionError(path, "it orders the wait for a worker or for uses, and this user's task has neither")
  }
  if (typeof priority === 'object') check(priority.cel, 'number', pathOf(step, 'priority', 'cel'))
  if (fair === undefined) return
  const { key, weight } = fairPartsOf(fair)
  // A condition is written without `cel`, so this slip is likely. It would silently put all runs under one key.
  if (typeof key === 'string' && /^(input|output|item)[.[]/.test(key))
    throw new DefinitionError(pathOf(step, 'fair'), `every run would have the same key; write { cel: ${key} }`)
  if (typeof key === 'object') check(key.cel, 'string', pathOf(step, 'fair', ...(key === fair ? [] : ['key']), 'cel'))
  if (typeof weight === 'object') check(weight.cel, 'number', pathOf(step, 'fair', 'weight', 'cel'))
}

function checkTask(step: TaskNode, check: ExpressionCheck): void {
  const { when, user, form, claimFor, transactional, recoverWithin, uses = [] } = step.task
  if (when !== undefined) check(String(when), 'boolean', pathOf(step, 'when'))
  checkWaitFor(step)
  checkSleep(step, check)
  checkTimeout(step)
  spanOf(claimFor, pathOf(step, 'claimFor'))
  if (claimFor !== undefined && user === undefined)
    throw new DefinitionError(pathOf(step, 'claimFor'), 'it needs user, the role that claims the task')
  if (form && user === undefined)
    throw new DefinitionError(pathOf(step, 'form'), 'it needs user, the role that fills it in')
  if (user !== undefined && (transactional || recoverWithin !== undefined)) {
    throw new DefinitionError(
      pathOf(step, transactional ? 'transactional' : 'recoverWithin'),
      "it is for a worker's task, and this is a user's",
    )
  }
  checkOrder(step, check)
  uses.forEach((use, at) => checkUse(use, check, pathOf(step, 'uses', at)))
  const things = uses.map((use) => JSON.stringify([...KINDS.map((kind) => use[kind]), use.session && use.action]))
  const repeated = things.findIndex((thing, at) => things.indexOf(thing) < at)
  if (repeated !== -1)
    throw new DefinitionError(pathOf(step, 'uses', repeated), 'it is named twice, so the task can never run')
}

/** The workflow's own `uses` are requested before any task has run, so their expressions can read only the input. */
function checkRunUses({ uses = [], input }: Workflow, steps: TaskNode[]): void {
  const step = detachedNode()
  const check: ExpressionCheck = (text, type, path) => checkExpression(text, type, { step, steps, input, path })
  const nameOf = (use: Use): string => JSON.stringify(KINDS.map((kind) => use[kind]))
  uses.forEach((use, at) => {
    checkUse(use, check, ['uses', at])
    const isSame = (other: Use): boolean => nameOf(other) === nameOf(use)
    if (uses.slice(0, at).some((other) => isSame(other) && (!use.session || other.action === use.action)))
      throw new DefinitionError(['uses', at], 'it is named twice, so no run could begin')
    const user = use.rate === undefined && steps.find(({ task }) => task.uses?.some(isSame))
    if (user)
      throw new DefinitionError(
        pathOf(user, 'uses'),
        "the whole run holds this already, under the workflow's own uses, so the task could wait for it for ever",
      )
  })
}

function checkUse(use: Use, check: ExpressionCheck, path: Path): void {
  const [kind, another] = KINDS.filter((one) => one in use)
  if (kind === undefined || another) throw new DefinitionError(path, `expected one of ${KINDS.join(', ')}`)
  const { required, optional }: Record<keyof typeof SESSION_KEYS, string[]> =
    kind === 'session' ? SESSION_KEYS : keysOf(kind)
  // A recipe's params are given either all together, or not at all and then by a quota.
  const params: readonly string[] = kind === 'session' ? [] : (formOf(kind).params ?? [])
  const needed = required.filter((key) => !params.includes(key)).concat(params.some((key) => key in use) ? params : [])
  const missing = needed.find((key) => !(key in use))
  if (missing) throw new DefinitionError(path, `a ${kind} needs ${missing}`)
  const stray = Object.keys(use).find((key) => key !== kind && !required.includes(key) && !optional.includes(key))
  if (stray) throw new DefinitionError([...path, stray], `a ${kind} takes no ${stray}`)
  if (kind !== 'session' && required.includes('action') && !formOf(kind).actions.includes(use.action ?? ''))
    throw new DefinitionError([...path, 'action'], `expected ${formOf(kind).actions.join(' or ')}`)
  for (const [taken, most] of [
    ['count', 'permits'],
    ['cost', 'limit'],
  ] as const) {
    if (typeof use[taken] === 'number' && typeof use[most] === 'number' && use[taken] > use[most])
      throw new DefinitionError([...path, taken], `it is above ${most}, so the task can never run`)
  }
  if (use.per !== undefined && toPeriodMs(use.per) === undefined)
    throw new DefinitionError([...path, 'per'], `expected a duration: ${PERIOD_FORMS}`)
  for (const key of USE_NUMBERS) if (typeof use[key] === 'object') check(use[key].cel, 'number', [...path, key, 'cel'])
  const name = use[kind]
  if (typeof name === 'object') check(name.cel, 'string', [...path, kind, 'cel'])
}
