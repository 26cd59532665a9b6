// The checks that the machine makes on users' values. Each check throws before anything has changed.
import { PetrelError, quote } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { parseJson } from '../../api/validate.js'
import type { Writes } from '../../api/workflow-operations.js'
import { isMap } from '../../spec/values.js'
import { checkFields } from '../../spec/workflow/fields.js'
import type { TaskPlan } from '../../spec/workflow/plan.js'
import type { MemoryBudget } from '../memory/budget.js'
import type { Run } from './run.js'

export function readValue(text: string, subject: string): unknown {
  return parseJson(text, { frameBytes: LIMITS.valueBytes, frameDepth: LIMITS.valueDepth }, subject)
}

export function isSameJson(first: unknown, second: unknown): boolean {
  if (Array.isArray(first) && Array.isArray(second))
    return first.length === second.length && first.every((item, at) => isSameJson(item, second[at]))
  if (!isMap(first) || !isMap(second)) return first === second
  const keys = Object.keys(first)
  return (
    keys.length === Object.keys(second).length &&
    keys.every((key) => Object.hasOwn(second, key) && isSameJson(first[key], second[key]))
  )
}

/**
 * Whether two inputs are the same JSON. The order of keys is ignored, because a caller that repeats a call may build
 * its input again.
 */
export const isSameInput = (stored: string, given: string): boolean =>
  stored === given || isSameJson(JSON.parse(stored), readValue(given, 'input'))

export function checkGrowth(run: Run, length: number): void {
  if (run.length + length <= LIMITS.runBytes) return
  throw new PetrelError('LIMIT', `the run's input, outputs and data would be larger than ${LIMITS.runBytes} bytes`)
}

/**
 * Throws LIMIT unless the memory budget has room for a result. Unlike the other checks, this one may pass later, so a
 * worker keeps its result and sends it again.
 */
export function checkRoomForResult(
  memory: MemoryBudget,
  run: Run,
  taskPlan: TaskPlan,
  output: string,
  writes: Writes,
): void {
  const replaced = [run.tasks[taskPlan.index]?.progress, ...writes.map(({ name }) => run.data?.get(name)?.value)]
  memory.checkValues([output, ...writes.map(({ value }) => value)], replaced)
}

/** Throws unless the output and the writes are valid for the task, and fit within the limit on a run's size. */
export function checkResult(run: Run, { task, name, writes: allowed }: TaskPlan, output: string, writes: Writes): void {
  const value = readValue(output, 'output')
  if (task.form) checkFields(task.form, value, `the form of ${quote(name)}`)
  const seen = new Set<string>()
  let growth = output.length
  for (const { name: object, value: text } of writes) {
    if (!allowed.includes(object)) throw new PetrelError('FORBIDDEN', `${quote(name)} does not write ${quote(object)}`)
    if (seen.has(object)) throw new PetrelError('INVALID', `${quote(object)} is written twice`)
    seen.add(object)
    const written = readValue(text, `data object ${quote(object)}`)
    const schema = run.version.plan.definition.data?.[object]?.schema
    if (schema) checkFields(schema, written, `the data object ${quote(object)}`)
    growth += text.length - (run.data?.get(object)?.value.length ?? 0)
  }
  checkGrowth(run, growth)
}
