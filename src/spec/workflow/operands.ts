// The values that workflow expressions work on, and the words in which errors describe them.
import type { ASTNode } from '@marcbachmann/cel-js'
import { quote } from '../../api/errors.js'
import { EvaluationError, Fraction, isNumeric, type Numeric, toDouble } from './numbers.js'
import { type Kind, KIND_NAMES, mismatch, pathTextOf, wrongKind } from './syntax.js'

export type Value = Numeric | string | boolean | null | Value[] | Map<string, Value>

/** An operand is a value together with the part of the expression that gave it, if there is such a part. */
export interface Operand {
  value: Value
  node?: ASTNode
}

const TEXT_SHOWN = 40

export function kindOf(value: Value): Kind {
  if (isNumeric(value)) return 'number'
  if (typeof value === 'string') return 'string'
  if (typeof value === 'boolean') return 'boolean'
  return value === null ? 'null' : Array.isArray(value) ? 'list' : 'map'
}

export function textOf(value: Numeric | string | boolean): string {
  if (!(value instanceof Fraction)) return String(value)
  const { numerator, denominator } = value
  return String(numerator % denominator === 0n ? numerator / denominator : value.toDouble())
}

export function describe({ value, node }: Operand): string {
  const subject = (node && pathTextOf(node)) ?? 'a value'
  if (isNumeric(value)) return `${subject} is the number ${toDouble(value)}`
  if (typeof value === 'string')
    return `${subject} is the text ${quote(value.length > TEXT_SHOWN ? `${value.slice(0, TEXT_SHOWN)}…` : value)}`
  return `${subject} is ${typeof value === 'boolean' ? String(value) : KIND_NAMES[kindOf(value)]}`
}

export function expectKind(user: string, wanted: Kind[], operand: Operand): Value {
  if (wanted.includes(kindOf(operand.value))) return operand.value
  throw new EvaluationError(wrongKind(user, wanted, describe(operand)))
}

export function mismatchOf(operator: string, ...operands: Operand[]): EvaluationError {
  const kinds = operands.map(({ value }) => kindOf(value))
  return new EvaluationError(mismatch(operator, kinds, operands.map(describe)))
}

/** Comparing, copying or searching this many characters takes about one step of an evaluation. */
export const CHARACTERS_PER_STEP = 32
/** One calculation with exact fractions takes about this many steps. */
export const STEPS_PER_CALCULATION = 32
