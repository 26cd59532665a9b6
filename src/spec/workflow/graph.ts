// Builds the graph of a workflow's tasks from their `after`, `alternate` and `undo` keys.
import { quote } from '../../api/errors.js'
import type { Task, Workflow } from '../../api/workflow.js'
import { type Path, DefinitionError } from '../definition-error.js'
import { unknownName } from '../spelling.js'
import { listOf } from '../values.js'
import { joinRuleOf } from './joins.js'

/** A node holds a task together with its position in the graph. */
export interface TaskNode {
  name: string
  task: Task
  after: TaskNode[]
  /** The task whose alternate this task is. */
  standsInFor: TaskNode | undefined
  /** The task whose `undo` names this task. */
  undoes: TaskNode | undefined
  /** All the tasks that this task depends on, directly or indirectly. */
  ancestors: Set<TaskNode>
  maySkip: boolean
}

export const originalOf = (step: TaskNode): TaskNode => (step.standsInFor ? originalOf(step.standsInFor) : step)

/** Whether the task runs only while its run is being undone: it is an undo task, or an alternate of one. */
export const isUndoTask = (step: TaskNode): boolean => originalOf(step).undoes !== undefined

/** Returns a node that has no links to other tasks. */
export function detachedNode(name = '', task: Task = {}): TaskNode {
  return { name, task, after: [], standsInFor: undefined, undoes: undefined, ancestors: new Set(), maySkip: false }
}

/** Returns the task with `forEach` for each of whose items this task runs, as itself, as its undo task or as an alternate. */
export function fanOutOf(step: TaskNode): TaskNode | undefined {
  const original = originalOf(step)
  const source = original.undoes ?? original
  return source.task.forEach === undefined ? undefined : source
}

export const pathOf = ({ name }: TaskNode, ...rest: Path): Path => ['tasks', name, ...rest]

/**
 * Returns each task after the tasks that it depends on. Throws for an unknown name, a cycle, or a misused alternate,
 * undo task or `join`.
 */
export function stepsOf({ tasks }: Workflow): TaskNode[] {
  const steps = new Map(
    Object.entries(tasks).map(([name, task]): [string, TaskNode] => [name, detachedNode(name, task)]),
  )
  const find = (name: string, path: Path): TaskNode => {
    const step = steps.get(name)
    if (!step) throw new DefinitionError(path, unknownName('task', name, steps.keys()))
    return step
  }
  for (const step of steps.values()) {
    const { after, alternate } = step.task
    step.after = [...new Set(listOf(after))].map((name) => find(name, pathOf(step, 'after')))
    if (alternate !== undefined) makeAlternate(find(alternate, pathOf(step, 'alternate')), step)
  }
  for (const step of steps.values())
    if (step.task.undo !== undefined) makeUndoTask(find(step.task.undo, pathOf(step, 'undo')), step)
  const ordered = new Set<TaskNode>()
  for (const step of steps.values()) place(step, [], ordered)
  return [...ordered]
}

function makeAlternate(alternate: TaskNode, original: TaskNode): void {
  const path = pathOf(original, 'alternate')
  const name = quote(alternate.name)
  if (alternate.standsInFor)
    throw new DefinitionError(path, `${name} is already the alternate of ${quote(alternate.standsInFor.name)}`)
  const own = (['after', 'join', 'when'] as const).find((key) => alternate.task[key] !== undefined)
  if (own) throw new DefinitionError(path, `${name} would run only when this task has failed, so it cannot have ${own}`)
  alternate.standsInFor = original
}

function makeUndoTask(undo: TaskNode, undone: TaskNode): void {
  const refusal = (problem: string): DefinitionError =>
    new DefinitionError(pathOf(undone, 'undo'), `${quote(undo.name)} ${problem}`)
  if (undo === undone) throw refusal('cannot undo itself')
  if (undo.undoes) throw refusal(`already undoes ${quote(undo.undoes.name)}; give each task an undo task of its own`)
  if (undo.standsInFor) throw refusal(`is the alternate of ${quote(undo.standsInFor.name)}, so it cannot undo a task`)
  const own = (['after', 'join', 'when', 'undo', 'forEach'] as const).find((key) => undo.task[key] !== undefined)
  if (own) throw refusal(`would run only to undo this task, so it cannot have ${own}`)
  undo.undoes = undone
}

/** Throws if an undo task is used as an ordinary one. Call it once the tasks that `step` depends on are placed. */
function checkUndoLinks(step: TaskNode): void {
  const undo = step.after.find(isUndoTask)
  if (undo)
    throw new DefinitionError(
      pathOf(step, 'after'),
      `${quote(undo.name)} runs only when the run is undone, so no task can depend on it`,
    )
  const own = (['undo', 'forEach'] as const).find((key) => step.task[key] !== undefined)
  if (own && isUndoTask(step))
    throw new DefinitionError(pathOf(step, own), `this task is the alternate of an undo task, so it cannot have ${own}`)
}

/**
 * Adds a task to `ordered` after the tasks that it depends on. `trail` holds the tasks that wait for this one, and
 * reveals a cycle.
 */
function place(step: TaskNode, trail: TaskNode[], ordered: Set<TaskNode>): void {
  if (ordered.has(step)) return
  const { task, after, standsInFor, undoes } = step
  if (trail.includes(step)) {
    const cycle = [...trail.slice(trail.indexOf(step)), step].map(({ name }) => quote(name))
    throw new DefinitionError(
      pathOf(step, standsInFor ? 'alternate' : undoes ? 'undo' : 'after'),
      `there is a cycle: ${cycle.join(' waits for ')}`,
    )
  }
  const longer = [...trail, step]
  for (const earlier of standsInFor ? [standsInFor] : undoes ? [undoes] : after) place(earlier, longer, ordered)
  checkUndoLinks(step)
  const alternate = after.find((earlier) => earlier.standsInFor)
  if (alternate) {
    const instead = `${quote(alternate.name)} is an alternate, whose output is that of ${quote(alternate.standsInFor?.name ?? '')}`
    throw new DefinitionError(pathOf(step, 'after'), `${instead}; name that task`)
  }
  if (task.join !== undefined && after.length === 0) throw new DefinitionError(pathOf(step, 'join'), 'it needs after')
  // An undo task can read the output of the task that it undoes, and all the outputs which that task could read.
  step.ancestors = standsInFor?.ancestors ?? ancestorsThrough(undoes ? [originalOf(undoes)] : after)
  step.maySkip = task.when !== undefined || inheritsSkips(step)
  ordered.add(step)
}

/** A task that is already an ancestor adds no new ones, so taking the deepest task first keeps a dense graph quick. */
function ancestorsThrough(after: TaskNode[]): Set<TaskNode> {
  const ancestors = new Set<TaskNode>()
  for (const earlier of after.toSorted((a, b) => b.ancestors.size - a.ancestors.size)) {
    if (ancestors.has(earlier)) continue
    ancestors.add(earlier)
    for (const ancestor of earlier.ancestors) ancestors.add(ancestor)
  }
  return ancestors
}

/** Whether the task may be skipped because tasks that it depends on are skipped. */
export function inheritsSkips({ task, after }: TaskNode): boolean {
  return after.filter(({ maySkip }) => maySkip).length >= joinRuleOf(task, after.length).skipped
}
