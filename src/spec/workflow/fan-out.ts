// Checks and plans `forEach` and `concurrency`.
import { PetrelError, quote } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import type { Task } from '../../api/workflow.js'
import { DefinitionError } from '../definition-error.js'
import { listOf } from '../values.js'
import type { Formula } from './bindings.js'
import { checkExpression, type Site } from './check-expression.js'
import { encodeWithin } from './encode.js'
import { formulaOf } from './expression.js'
import { fanOutOf, originalOf, pathOf, type TaskNode } from './graph.js'

/** Replicas must agree on this, so changing it needs a new cluster version. It equals a worker's default. */
const DEFAULT_CONCURRENCY = 16
const ADVICE = 'put that step in a workflow of its own, and start it with forEach and run'

export interface FanOutPlan {
  /** Gives the JSON of each element of the list. */
  elements: Formula<string[]>
  concurrency: number
}

export function fanOutPlanOf({ forEach, concurrency = DEFAULT_CONCURRENCY }: Task): FanOutPlan | undefined {
  if (forEach === undefined) return undefined
  const listFor = formulaOf(forEach, 'list')
  const elements: Formula<string[]> = (bindings) => {
    const list = listFor(bindings)
    if (list.length > LIMITS.items)
      throw new PetrelError('LIMIT', `the list has ${list.length} elements, and at most ${LIMITS.items} are allowed`)
    let room = LIMITS.runBytes
    return list.map((element, index) => {
      const text = encodeWithin(element, Math.min(room, LIMITS.valueBytes))
      if (text === undefined && room < LIMITS.valueBytes)
        throw new PetrelError('LIMIT', `the list is larger than ${LIMITS.runBytes} bytes`)
      if (text === undefined)
        throw new PetrelError('LIMIT', `the element at index ${index} is larger than ${LIMITS.valueBytes} bytes`)
      room -= text.length
      return text
    })
  }
  return { elements, concurrency }
}

export function checkFanOut(site: Omit<Site, 'path'>): void {
  const { step } = site
  const { forEach, concurrency } = step.task
  if (forEach === undefined && concurrency !== undefined)
    throw new DefinitionError(pathOf(step, 'concurrency'), 'it needs forEach, the list whose elements it counts')
  if (forEach !== undefined && step.standsInFor)
    throw new DefinitionError(
      pathOf(step, 'forEach'),
      originalOf(step).task.forEach === undefined
        ? `an alternate cannot have forEach; put this task in a workflow of its own, and start it with run`
        : 'this alternate stands in for one item at a time, so it cannot have forEach',
    )
  if (forEach !== undefined) checkExpression(forEach, 'list', { ...site, path: pathOf(step, 'forEach') })
  const fanOut = fanOutOf(step)
  if (fanOut) checkItemTask(step, fanOut)
}

/** Checks a task that runs once for each item: the task with `forEach`, its undo task, or an alternate of either. */
function checkItemTask(step: TaskNode, fanOut: TaskNode): void {
  const { task } = step
  const refuse = (key: string, problem: string): never => {
    const subject = step === fanOut ? 'a task with forEach' : `a task that runs for each item of ${quote(fanOut.name)}`
    throw new DefinitionError(pathOf(step, key), `${subject} ${problem}`)
  }
  for (const key of ['user', 'waitFor', 'until'] as const) if (key in task) refuse(key, `cannot have ${key}; ${ADVICE}`)
  if ('writes' in task) refuse('writes', 'cannot write a data object; write it in a later task, from the results')
  if (step.standsInFor && 'undo' in task)
    refuse('undo', `cannot have undo; the undo task of ${quote(fanOut.name)} serves it`)
  const original = originalOf(step)
  const unread = listOf(task.reads).find((name) => !listOf(original.task.reads).includes(name))
  if (unread !== undefined) refuse('reads', `can read ${quote(unread)} only if ${quote(original.name)} reads it too`)
  if (task.run !== undefined && (fanOut.task.concurrency ?? 0) > LIMITS.childrenAtOnce)
    throw new DefinitionError(
      pathOf(fanOut, 'concurrency'),
      `it may be at most ${LIMITS.childrenAtOnce} when the items start child runs`,
      'LIMIT',
    )
}
