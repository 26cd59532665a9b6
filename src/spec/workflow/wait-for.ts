// Checks the keys of a task that waits for a signal.
import { DefinitionError } from '../definition-error.js'
import { pathOf, type TaskNode } from './graph.js'

const OTHER_KINDS = ['user', 'sleep', 'run'] as const
const KEYS_FOR_WORK = ['uses', 'fair', 'priority', 'reads', 'writes', 'transactional', 'recoverWithin'] as const

export function checkWaitFor(step: TaskNode): void {
  const { task } = step
  if (task.waitFor === undefined) return
  const kind = OTHER_KINDS.find((key) => key in task)
  if (kind) throw new DefinitionError(pathOf(step, kind), `a task cannot have both waitFor and ${kind}; use two tasks`)
  if (task.forEach !== undefined)
    throw new DefinitionError(
      pathOf(step, 'forEach'),
      'a signal does not say which element it is for; to wait for several signals, use until',
    )
  const stray = KEYS_FOR_WORK.find((key) => key in task)
  if (stray) throw new DefinitionError(pathOf(step, stray), `a task with waitFor only waits, so it takes no ${stray}`)
}
