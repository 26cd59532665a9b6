// What the machine asks of users' values. Each check throws before anything has changed.
import { checkFields } from '../../spec/workflow/fields.js'
import type { Stage } from '../../spec/workflow/plan.js'
import { PetrelError, quote } from '../../wire/errors.js'
import { LIMITS } from '../../wire/limits.js'
import { parseJson } from '../../wire/validate.js'
import type { Writes } from '../../wire/workflow-operations.js'
import type { MemoryBudget } from '../memory/budget.js'
import type { Run } from './run.js'

export function readValue(text: string, subject: string): unknown {
  return parseJson(text, { frameBytes: LIMITS.valueBytes, frameDepth: LIMITS.valueDepth }, subject)
}

export function checkGrowth(run: Run, length: number): void {
  if (run.length + length <= LIMITS.runBytes) return
  throw new PetrelError('LIMIT', `the run's input, outputs and data would be larger than ${LIMITS.runBytes} bytes`)
}

/** Unlike the other checks, this may pass later, so a worker keeps its result and sends it again. */
export function checkRoomForResult(memory: MemoryBudget, run: Run, stage: Stage, output: string, writes: Writes): void {
  const replaced = [run.tasks[stage.index]?.progress, ...writes.map(({ name }) => run.data?.get(name)?.value)]
  memory.checkValues([output, ...writes.map(({ value }) => value)], replaced)
}

export function checkResult(run: Run, { task, name, writes: allowed }: Stage, output: string, writes: Writes): void {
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
