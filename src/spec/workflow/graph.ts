import { quote } from '../../api/errors.js'
import type { Task, Workflow } from '../../api/workflow.js'
import { type Path, DefinitionError, unknownName } from '../definition-error.js'
import { listOf } from '../values.js'

/** A task, and where it stands among the others. */
export interface TaskNode {
  name: string
  task: Task
  after: TaskNode[]
  /** The task for which it is the alternate. */
  standsInFor: TaskNode | undefined
  /** All that it depends on, however far back. */
  ancestors: Set<TaskNode>
  maySkip: boolean
}

export const originalOf = (step: TaskNode): TaskNode => (step.standsInFor ? originalOf(step.standsInFor) : step)

export const pathOf = ({ name }: TaskNode, ...rest: Path): Path => ['tasks', name, ...rest]

/** Each step after those that it depends on. Throws for an unknown name, a cycle, or a task that can never run. */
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

/** `trail` holds the steps that wait for this one. */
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

/** A step that is an ancestor already adds none of its own, so taking the deepest first keeps a dense graph quick. */
function ancestorsThrough(after: TaskNode[]): Set<TaskNode> {
  const ancestors = new Set<TaskNode>()
  for (const earlier of after.toSorted((a, b) => b.ancestors.size - a.ancestors.size)) {
    if (ancestors.has(earlier)) continue
    ancestors.add(earlier)
    for (const ancestor of earlier.ancestors) ancestors.add(ancestor)
  }
  return ancestors
}

export function inheritsSkips({ task: { join = 'all' }, after }: TaskNode): boolean {
  return join !== 'settled' && after[join === 'all' ? 'some' : 'every'](({ maySkip }) => maySkip)
}
