// Builds the graph of a workflow's tasks from their `after` and `alternate` keys.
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
  /** All the tasks that this task depends on, directly or indirectly. */
  ancestors: Set<TaskNode>
  maySkip: boolean
}

export const originalOf = (step: TaskNode): TaskNode => (step.standsInFor ? originalOf(step.standsInFor) : step)

export const pathOf = ({ name }: TaskNode, ...rest: Path): Path => ['tasks', name, ...rest]

/**
 * Returns each task after the tasks that it depends on. Throws for an unknown name, a cycle, or a misused alternate or
 * `join`.
 */
export function stepsOf({ tasks }: Workflow): TaskNode[] {
  const steps = new Map(
    Object.entries(tasks).map(([name, task]): [string, TaskNode] => [
      name,
      { name, task, after: [], standsInFor: undefined, ancestors: new Set(), maySkip: false },
    ]),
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

/**
 * Adds a task to `ordered` after the tasks that it depends on. `trail` holds the tasks that wait for this one, and
 * reveals a cycle.
 */
function place(step: TaskNode, trail: TaskNode[], ordered: Set<TaskNode>): void {
  if (ordered.has(step)) return
  const { task, after, standsInFor } = step
  if (trail.includes(step)) {
    const cycle = [...trail.slice(trail.indexOf(step)), step].map(({ name }) => quote(name))
    throw new DefinitionError(
      pathOf(step, standsInFor ? 'alternate' : 'after'),
      `there is a cycle: ${cycle.join(' waits for ')}`,
    )
  }
  const longer = [...trail, step]
  for (const earlier of standsInFor ? [standsInFor] : after) place(earlier, longer, ordered)
  const alternate = after.find((earlier) => earlier.standsInFor)
  if (alternate) {
    const instead = `${quote(alternate.name)} is an alternate, whose output is that of ${quote(alternate.standsInFor?.name ?? '')}`
    throw new DefinitionError(pathOf(step, 'after'), `${instead}; name that task`)
  }
  if (task.join !== undefined && after.length === 0) throw new DefinitionError(pathOf(step, 'join'), 'it needs after')
  step.ancestors = standsInFor?.ancestors ?? ancestorsThrough(after)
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
