// Turns the `uses`, `fair` and `priority` of a task into formulas, each of which refuses a value that is out of range.
import type { Target } from '../../api/commands.js'
import { PetrelError, quote, toFailure } from '../../api/errors.js'
import { type FairShare, MAX_FAIR_WEIGHT, MAX_REQUEST_PRIORITY } from '../../api/fair-shares.js'
import { LIMITS } from '../../api/limits.js'
import { recipeTarget, TASK_RECIPES } from '../../api/recipes.js'
import { type Computed, fairPartsOf, type Task, type Use, USE_NUMBERS, usedNameOf } from '../../api/workflow.js'
import { toPeriodMs } from '../../base/duration.js'
import type { Formula } from './bindings.js'
import { formulaOf } from './expression.js'

/** What decides a job's place among those that wait for a worker or a grant. */
export interface TaskOrder {
  fair?: FairShare
  priority?: number
}

export function targetFormulaOf(use: Use): Formula<Target> {
  const recipe = TASK_RECIPES.find((one) => use[one] !== undefined)
  const nameFor = nameFormulaOf(usedNameOf(use) ?? '')
  if (recipe === undefined) return (bindings) => ({ session: nameFor(bindings), action: use.action ?? '' })
  const numbersFor = USE_NUMBERS.map((key) => numberFormulaOf(key, use[key], 1, LIMITS.initialTokens))
  const [action, per] = [use.action, toPeriodMs(use.per)]
  return (bindings) => {
    const name = nameFor(bindings)
    const [permits, count, limit, cost] = numbersFor.map((numberFor) => numberFor?.(bindings))
    if ((count ?? 0) > (permits ?? Infinity))
      throw new PetrelError('INVALID', `the count ${count} is above the ${permits} permits of ${quote(name)}`)
    if ((cost ?? 0) > (limit ?? Infinity))
      throw new PetrelError('INVALID', `the cost ${cost} is above the limit ${limit} of ${quote(name)}`)
    return recipeTarget(recipe, name, { action, permits, count, limit, per, cost })
  }
}

/** Returns undefined for a task that has neither `fair` nor `priority`. */
export function orderFormulaOf({ fair, priority }: Task): Formula<TaskOrder> | undefined {
  if (fair === undefined && priority === undefined) return undefined
  const parts = fair === undefined ? undefined : fairPartsOf(fair)
  const keyFor = parts && labelled('fair', nameFormulaOf(parts.key))
  const weightFor = numberFormulaOf('weight', parts?.weight, 1, MAX_FAIR_WEIGHT)
  const priorityFor = numberFormulaOf('priority', priority, -MAX_REQUEST_PRIORITY, MAX_REQUEST_PRIORITY)
  return (bindings) => ({
    ...(keyFor && { fair: { key: keyFor(bindings), weight: weightFor?.(bindings) ?? 1 } }),
    ...(priorityFor && { priority: priorityFor(bindings) }),
  })
}

function nameFormulaOf(given: string | Computed): Formula<string> {
  const nameFor = typeof given === 'string' ? () => given : formulaOf(given.cel, 'string')
  return (bindings) => {
    const name = nameFor(bindings)
    if (name === '' || name.length > LIMITS.nameLength)
      throw new PetrelError('INVALID', `a name has from 1 to ${LIMITS.nameLength} characters`)
    return name
  }
}

function numberFormulaOf(
  label: string,
  given: number | Computed | undefined,
  min: number,
  max: number,
): Formula<number> | undefined {
  if (typeof given !== 'object') return given === undefined ? undefined : () => given
  const numberFor = formulaOf(given.cel, 'number')
  return labelled(label, (bindings) => {
    const value = numberFor(bindings)
    // Adding 0 turns -0 into 0, which is what a stored row would hold.
    if (Number.isInteger(value) && value >= min && value <= max) return value + 0
    throw new PetrelError('INVALID', `it must be a whole number from ${min} to ${max}, but it is ${value}`)
  })
}

/** Makes the formula's errors say which option they are about. */
function labelled<T>(label: string, formula: Formula<T>): Formula<T> {
  return (bindings) => {
    try {
      return formula(bindings)
    } catch (error) {
      throw new PetrelError('INVALID', `${label}: ${toFailure(error).message}`)
    }
  }
}
