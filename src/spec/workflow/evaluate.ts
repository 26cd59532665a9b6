// Evaluates workflow expressions from cluster version 2 on. The CEL library is not used for this, because it takes
// `"5" == 5` for false and `int("")` for 0, refuses `3 * 0.5`, and does not let its operators be replaced.
import type { ASTNode } from '@marcbachmann/cel-js'
import { quote } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { assertDefined } from '../../base/assert.js'
import type { Bindings } from './bindings.js'
import { Comparison } from './comparison.js'
import { type Arithmetic, compareNumbers, EvaluationError, type Numeric, type Operator } from './numbers.js'
import { parseNumeral, toDouble, truncate } from './numbers.js'
import { CHARACTERS_PER_STEP, describe, expectKind, kindOf, mismatchOf, type Operand } from './operands.js'
import { STEPS_PER_CALCULATION, textOf, type Value } from './operands.js'
import {
  callOf,
  FUNCTIONS,
  memberText,
  OPERAND_KINDS,
  pathTextOf,
  type ResultKind,
  SLEEP_KINDS,
  taskOf,
  testedTaskOf,
} from './syntax.js'

/** Copying this many items of a list takes about one step. */
const ITEMS_PER_STEP = 8

function sizeOf(value: Value): number {
  if (typeof value !== 'string') return value instanceof Map ? value.size : (value as Value[]).length
  let size = 0
  for (let at = 0; at < value.length; size++) at += (value.codePointAt(at) ?? 0) > 0xffff ? 2 : 1
  return size
}

/** Returns how many characters a function of text may read. At worst, `contains` compares its part at every position. */
function charactersRead(name: string, text: string, part: Value | undefined): number {
  if (typeof part !== 'string') return text.length
  return name === 'contains' ? Math.max(0, text.length - part.length + 1) * part.length : part.length
}

/** Reads the operand of `int()` or `double()`, which is a number or text, as a number. */
function numberFrom(operand: Operand, mustBeWhole: boolean): Numeric {
  const { value } = operand
  if (typeof value !== 'string') return value as Numeric
  const number = parseNumeral(value)
  if (!number) throw new EvaluationError(`${describe(operand)}, which is not a number`)
  if (mustBeWhole && number.denominator !== 1n)
    throw new EvaluationError(`${describe(operand)}, which is not written as a whole number; convert it with double()`)
  return number
}

/**
 * Evaluates a syntax tree that has passed the check of a deployment at any cluster version. A failure throws
 * EvaluationError.
 */
export class Evaluator {
  private readonly comparison: Comparison
  /** False while a name is computed, where joining two numerals is what the author means. */
  private isCondition = false

  constructor(
    private readonly bindings: Bindings,
    private readonly arithmetic: Arithmetic,
  ) {
    this.comparison = new Comparison(bindings)
  }

  resultOf(tree: ASTNode, wanted: ResultKind): Value {
    this.isCondition = wanted !== 'string'
    if (wanted === 'duration' || wanted === 'time') {
      const value = expectKind(`a ${wanted}`, SLEEP_KINDS[wanted], this.operand(tree))
      return typeof value === 'string' ? value : toDouble(value as Numeric)
    }
    if (wanted === 'any') return this.valueOf(tree)
    if (wanted === 'list') return expectKind('it', [wanted], this.operand(tree))
    if (wanted === 'number') return toDouble(expectKind('the result', [wanted], this.operand(tree)) as Numeric)
    return expectKind(wanted === 'string' ? 'a name' : 'a condition', [wanted], this.operand(tree))
  }

  private operand(node: ASTNode): Operand {
    return { value: this.valueOf(node), node }
  }

  private valueOf(node: ASTNode): Value {
    this.bindings.spend(1)
    const tested = testedTaskOf(node)
    if (tested !== undefined) return this.bindings.source.textOf(tested) !== undefined
    switch (node.op) {
      case 'value':
        if (node.args instanceof Uint8Array) throw new EvaluationError('bytes are not allowed in expressions')
        // The library wraps an unsigned literal, such as `5u`, in an object.
        return typeof node.args === 'object' && node.args !== null ? node.args.value : node.args
      case 'id':
        return this.bindings.variable(node.args) as Value
      case '.':
      case '[]':
        return this.member(node)
      case 'list':
        return node.args.map((item) => this.valueOf(item))
      case 'call':
      case 'rcall':
        return this.call(...callOf(node))
      case '!_':
        return !this.truthOf('!', node.args)
      case '-_':
        return this.arithmetic.calculate('-', 0n, expectKind('-', ['number'], this.operand(node.args)) as Numeric)
      case '?:':
        return this.valueOf(node.args[this.truthOf('?', node.args[0]) ? 1 : 2])
      case '&&':
      case '||':
        return this.logical(node.op, ...node.args)
      case 'in':
        return this.comparison.contains(this.operand(node.args[1]), this.operand(node.args[0]))
      case '==':
      case '!=': {
        const isEqual = this.comparison.equals(node.op, this.operand(node.args[0]), this.operand(node.args[1]))
        return isEqual === (node.op === '==')
      }
      case 'map':
      case '.?':
      case '[?]':
        throw new EvaluationError('maps and optional values are not allowed in expressions')
      default:
        return this.binary(node.op, this.operand(node.args[0]), this.operand(node.args[1]))
    }
  }

  private truthOf(operator: string, node: ASTNode): boolean {
    return expectKind(operator, ['boolean'], this.operand(node)) as boolean
  }

  /** As in CEL, a side that settles the result does so even if the other side has no value. */
  private logical(operator: '&&' | '||', left: ASTNode, right: ASTNode): boolean {
    const decisive = operator === '||'
    let failure: EvaluationError | undefined
    for (const side of [left, right]) {
      try {
        if (this.truthOf(operator, side) === decisive) return decisive
      } catch (error) {
        if (!(error instanceof EvaluationError)) throw error
        failure ??= error
      }
    }
    if (failure) throw failure
    return !decisive
  }

  private binary(operator: keyof typeof OPERAND_KINDS, left: Operand, right: Operand): Value {
    const [a, b] = [left.value, right.value]
    if (kindOf(a) !== kindOf(b)) throw mismatchOf(operator, left, right)
    expectKind(operator, OPERAND_KINDS[operator], left)
    if (operator === '<') return this.comparison.order(left, right) < 0
    if (operator === '<=') return this.comparison.order(left, right) <= 0
    if (operator === '>') return this.comparison.order(left, right) > 0
    if (operator === '>=') return this.comparison.order(left, right) >= 0
    if (typeof a === 'string') {
      this.bindings.spend((a.length + (b as string).length) / CHARACTERS_PER_STEP)
      if (this.isCondition) this.bindings.spend(STEPS_PER_CALCULATION)
      if (this.isCondition && parseNumeral(a) && parseNumeral(b as string)) {
        const found = `${describe(left)} and ${describe(right)}`
        throw new EvaluationError(`+ would join two numbers as text, since ${found}; convert each with double()`)
      }
      return a + (b as string)
    }
    if (Array.isArray(a)) {
      this.bindings.spend((a.length + (b as Value[]).length) / ITEMS_PER_STEP)
      return a.concat(b as Value[])
    }
    return this.calculate(operator, a as Numeric, b as Numeric)
  }

  private calculate(operator: Operator, left: Numeric, right: Numeric): Numeric {
    if ((operator === '/' || operator === '%') && compareNumbers(right, 0n) === 0)
      throw new EvaluationError('it divides by zero')
    this.bindings.spend(STEPS_PER_CALCULATION)
    return this.arithmetic.calculate(operator, left, right)
  }

  private member(node: Extract<ASTNode, { op: '.' | '[]' }>): Value {
    const [task, skippable] = [taskOf(node), taskOf(node, 'skipped')]
    if (task !== undefined) return this.outputOf(task)
    if (skippable !== undefined) return this.isSkipped(skippable)
    const [value, missing] = this.lookUp(node)
    if (value === undefined) throw new EvaluationError(missing())
    return value
  }

  /** Returns the member if it exists, together with a function that words the error for its absence. */
  private lookUp(node: Extract<ASTNode, { op: '.' | '[]' }>): [Value | undefined, () => string] {
    const owner = this.operand(node.args[0])
    const key: Operand = node.op === '.' ? { value: node.args[1] } : this.operand(node.args[1])
    const { value: name } = key
    const ownerText = (): string => pathTextOf(node.args[0]) ?? 'a value'
    if (typeof name === 'string') {
      const map = expectKind(`the key ${quote(name)}`, ['map'], owner) as Map<string, Value>
      return [this.comparison.valueAt(map, name), () => `${ownerText()} has no key ${quote(name)}`]
    }
    if (!Array.isArray(owner.value)) expectKind('a key', ['string'], key)
    const index = expectKind('an index', ['number'], key) as Numeric
    const isWhole = compareNumbers(index, truncate(index)) === 0
    const item = isWhole ? (owner.value as Value[])[toDouble(index)] : undefined
    return [item, () => `${ownerText()} has no item at the index ${toDouble(index)}`]
  }

  private outputOf(task: string): Value {
    const output = this.bindings.get(task) as Value | undefined
    if (output !== undefined) return output
    const state = this.bindings.source.isSkipped(task) ? 'was skipped' : 'has not finished'
    throw new EvaluationError(
      `${quote(task)} ${state}, so it has no output; test for that with has(${memberText('output', task)})`,
    )
  }

  /** After `join: any`, a task that comes before may still be undecided, and then neither answer would be right. */
  private isSkipped(task: string): boolean {
    const { source } = this.bindings
    if (source.isWaiting(task)) throw new EvaluationError(`it is not yet known whether ${quote(task)} will be skipped`)
    return source.isSkipped(task)
  }

  private range(operand: Operand): Value[] {
    const length = toDouble(operand.value as Numeric)
    if (!Number.isInteger(length) || length < 0 || length > LIMITS.items)
      throw new EvaluationError(`range() needs a whole number from 0 to ${LIMITS.items}, but ${describe(operand)}`)
    this.bindings.spend(length)
    return Array.from({ length }, (_, index) => BigInt(index))
  }

  private flatten(lists: Value[]): Value[] {
    const joined: Value[] = []
    for (const value of lists) {
      const list = expectKind('each element of flatten()', ['list'], { value }) as Value[]
      this.bindings.spend(1 + list.length / ITEMS_PER_STEP)
      for (const element of list) joined.push(element)
    }
    return joined
  }

  private call(name: string, nodes: ASTNode[]): Value {
    const [first] = nodes
    if (name === 'has' && (first?.op === '.' || first?.op === '[]')) return this.lookUp(first)[0] !== undefined
    const { takes = [], usage = name } = FUNCTIONS.get(name) ?? {}
    if (nodes.length !== takes.length) throw new EvaluationError(`write ${usage}`)
    const operands = nodes.map((node) => this.operand(node))
    const [value = null, part] = operands.map((operand, at) => expectKind(`${name}()`, takes[at] ?? [], operand))
    const operand = assertDefined(operands[0], 'the operand')
    if (typeof value === 'string') this.bindings.spend(charactersRead(name, value, part) / CHARACTERS_PER_STEP)
    switch (name) {
      case 'size':
        return BigInt(sizeOf(value))
      case 'int':
        return truncate(numberFrom(operand, true))
      case 'double':
        return this.arithmetic.double(numberFrom(operand, false))
      case 'string':
        return textOf(value as Numeric | string | boolean)
      case 'range':
        return this.range(operand)
      case 'flatten':
        return this.flatten(value as Value[])
      case 'startsWith':
        return (value as string).startsWith(part as string)
      case 'endsWith':
        return (value as string).endsWith(part as string)
      default:
        return (value as string).includes(part as string)
    }
  }
}
