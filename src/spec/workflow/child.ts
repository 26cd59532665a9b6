// Checks and plans `run` and `input`, with which a task starts a child run.
import { PetrelError } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import type { Task } from '../../api/workflow.js'
import { DefinitionError } from '../definition-error.js'
import type { Formula } from './bindings.js'
import { checkExpression, type Site } from './check-expression.js'
import { encodeWithin } from './encode.js'
import { formulaOf } from './expression.js'
import { pathOf } from './graph.js'
import type { Value } from './operands.js'

const NOT_WITH_RUN = ['user', 'sleep', 'waitFor', 'transactional', 'recoverWithin', 'reads', 'writes'] as const

/** Returns the formula that gives a child's input as JSON, or undefined if the child gets its parent's input. */
export function childInputOf({ input }: Task): Formula<string> | undefined {
  if (input === undefined) return undefined
  const valueFor = typeof input === 'string' ? formulaOf(input, 'any') : mapFormulaOf(input)
  return (bindings) => {
    const text = encodeWithin(valueFor(bindings), LIMITS.valueBytes)
    if (text !== undefined) return text
    throw new PetrelError('LIMIT', `its input would be larger than ${LIMITS.valueBytes} bytes`)
  }
}

function mapFormulaOf(fields: Record<string, string>): Formula<Value> {
  const formulas = Object.entries(fields).map(([name, text]) => [name, formulaOf(text, 'any')] as const)
  return (bindings) => new Map(formulas.map(([name, valueFor]) => [name, valueFor(bindings)]))
}

export function checkChild(site: Omit<Site, 'path'>): void {
  const { step } = site
  const { run, input, uses } = step.task
  if (run === undefined && input !== undefined)
    throw new DefinitionError(pathOf(step, 'input'), 'it needs run, the workflow that gets this input')
  if (run === undefined) return
  const stray = NOT_WITH_RUN.find((key) => key in step.task)
  if (stray) throw new DefinitionError(pathOf(step, stray), `a task that starts a child run cannot have ${stray}`)
  const order = uses ? undefined : (['fair', 'priority'] as const).find((key) => key in step.task)
  if (order)
    throw new DefinitionError(
      pathOf(step, order),
      "it orders the wait for a worker or for uses, and this task has neither; give it to the child's tasks",
    )
  if (typeof input === 'string') return checkExpression(input, 'any', { ...site, path: pathOf(step, 'input') })
  for (const [name, text] of Object.entries(input ?? {}))
    checkExpression(text, 'any', { ...site, path: pathOf(step, 'input', name) })
}
