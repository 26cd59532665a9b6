// Turns a workflow expression into a function, which follows the rules of the cluster version at each call.
import { PetrelError, quote } from '../../api/errors.js'
import type { Program } from '../cel.js'
import type { Formula } from './bindings.js'
import { Evaluator } from './evaluate.js'
import { EvaluationError, EXACT, NATIVE } from './numbers.js'
import type { Value } from './operands.js'
import { environment, type ResultKind } from './syntax.js'
import { version1FormulaOf } from './version-1.js'

/**
 * An error's message is cut to this length, because the memory budget counts a fixed size for a cause that the machine
 * words.
 */
const MAX_MESSAGE_LENGTH = 380
/** Parsing one character of an expression takes about this many steps of an evaluation. */
const STEPS_PER_CHARACTER = 2

/** A formula of the type `boolean` is a condition, and one of the type `string` is a name. Version 1 has no numbers. */
export function formulaOf(text: string, type: 'boolean'): Formula<boolean>
export function formulaOf(text: string, type: 'string' | 'time'): Formula<string>
export function formulaOf(text: string, type: 'duration'): Formula<string | number>
export function formulaOf(text: string, type: 'number'): Formula<number>
export function formulaOf(text: string, type: 'list'): Formula<Value[]>
export function formulaOf(text: string, type: 'any'): Formula<Value>
export function formulaOf(text: string, type: ResultKind): Formula<unknown> {
  // The text is parsed at its first use, so that deploying or loading a workflow does not parse all its expressions at
  // once.
  let program: Program | undefined
  let version1: Formula<unknown> | undefined
  return (bindings) => {
    program ??= environment.parse(text.trim())
    if (bindings.clusterVersion < 2 && (type === 'boolean' || type === 'string'))
      return (version1 ??= version1FormulaOf(program, text, type))(bindings)
    try {
      // The parse is counted each time, because a replica that has restarted does it again and the others do not.
      bindings.spend(text.length * STEPS_PER_CHARACTER)
      return new Evaluator(bindings, type === 'string' ? NATIVE : EXACT).resultOf(program.ast, type)
    } catch (error) {
      if (!(error instanceof EvaluationError)) throw error
      const message = `${quote(text)} cannot be evaluated: ${error.message}`
      throw new PetrelError(
        'INVALID',
        message.length > MAX_MESSAGE_LENGTH ? `${message.slice(0, MAX_MESSAGE_LENGTH)}…` : message,
      )
    }
  }
}
