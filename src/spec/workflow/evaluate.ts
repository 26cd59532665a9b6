// Evaluates workflow expressions from cluster version 2 on. The CEL library is not used for this, because it takes
// `"5" == 5` for false and `int("")` for 0, refuses `3 * 0.5`, and does not let its operators be replaced.
import type { ASTNode } from '@marcbachmann/cel-js'
import { quote } from '../../api/errors.js'
import { assertDefined } from '../../base/assert.js'
import type { Bindings } from './bindings.js'
import { type Arithmetic, compareNumbers, EvaluationError, Fraction, isNumeric, type Numeric } from './numbers.js'
import { type Operator, parseNumeral, toDouble, truncate } from './numbers.js'
import { callOf, FUNCTIONS, type Kind, KIND_NAMES, memberText, mismatch, OPERAND_KINDS, pathTextOf } from './syntax.js'
import { taskOf, testedTaskOf, wrongKind } from './syntax.js'

type Value = Numeric | string | boolean | null | Value[] | Map<string, Value>

/** A value, and the part of the expression that gave it if there is one. */
interface Operand {
  value: Value
  node?: ASTNode
}

const TEXT_SHOWN = 40

function kindOf(value: Value): Kind {
  if (isNumeric(value)) return 'number'
  if (typeof value === 'string') return 'string'
  if (typeof value === 'boolean') return 'boolean'
  return value === null ? 'null' : Array.isArray(value) ? 'list' : 'map'
}

function textOf(value: Numeric | string | boolean): string {
  if (!(value instanceof Fraction)) return String(value)
  const { numerator, denominator } = value
  return String(numerator % denominator === 0n ? numerator / denominator : value.toDouble())
}

function describe({ value, node }: Operand): string {
  const subject = (node && pathTextOf(node)) ?? 'a value'
  if (isNumeric(value)) return `${subject} is the number ${toDouble(value)}`
  if (typeof value === 'string')
    return `${subject} is the text ${quote(value.length > TEXT_SHOWN ? `${value.slice(0, TEXT_SHOWN)}…` : value)}`
  return `${subject} is ${typeof value === 'boolean' ? String(value) : KIND_NAMES[kindOf(value)]}`
}

function expectKind(user: string, wanted: Kind[], operand: Operand): Value {
  if (wanted.includes(kindOf(operand.value))) return operand.value
  throw new EvaluationError(wrongKind(user, wanted, describe(operand)))
}

function mismatchOf(operator: string, ...operands: Operand[]): EvaluationError {
  const kinds = operands.map(({ value }) => kindOf(value))
  return new EvaluationError(mismatch(operator, kinds, operands.map(describe)))
}

/** Undefined if they cannot be compared, because their types differ. Anything can be compared with null. */
function areEqual(left: Value, right: Value): boolean | undefined {
  if (left === right) return true
  if (left === null || right === null || (typeof left === typeof right && typeof left !== 'object')) return false
  if (isNumeric(left) && isNumeric(right)) return compareNumbers(left, right) === 0
  if (Array.isArray(left) && Array.isArray(right))
    return left.length === right.length && areAllEqual(left.entries(), (at) => right[at])
  if (left instanceof Map && right instanceof Map)
    return left.size === right.size && areAllEqual(left, (key) => right.get(key))
  return kindOf(left) === kindOf(right) ? false : undefined
}

function areAllEqual<Key>(entries: Iterable<[Key, Value]>, other: (key: Key) => Value | undefined) {
  let result: true | undefined = true
  for (const [key, item] of entries) {
    const counterpart = other(key)
    const isEqual = counterpart !== undefined && areEqual(item, counterpart)
    if (isEqual === false) return false
    result &&= isEqual
  }
  return result
}

/** Negative if the first comes first. Both are of one kind that has an order. */
function compare(left: Operand, right: Operand): number {
  const [a, b] = [left.value, right.value] as [Numeric | string | boolean, Numeric | string | boolean]
  if (isNumeric(a) && isNumeric(b)) return compareNumbers(a, b)
  const order = a === b ? 0 : a < b ? -1 : 1
  const [x, y] = [a, b].map((value) => (typeof value === 'string' ? parseNumeral(value) : undefined))
  // As text, "99" comes after "100", and whoever compares two amounts does not mean that.
  if (x && y && compareNumbers(x, y) !== order)
    throw new EvaluationError(
      `${describe(left)} and ${describe(right)}, whose order as numbers is not their order as text; convert both with double()`,
    )
  return order
}

function contains(collection: Operand, wanted: Operand): boolean {
  const items = expectKind('in', ['list', 'map'], collection)
  if (items instanceof Map) return items.has(expectKind('a key', ['string'], wanted) as string)
  let stranger: Value | undefined
  for (const item of items as Value[]) {
    const isEqual = areEqual(wanted.value, item)
    if (isEqual) return true
    if (isEqual === undefined) stranger ??= item
  }
  if (stranger === undefined) return false
  throw mismatchOf('in', wanted, { value: stranger })
}

function sizeOf(value: Value): number {
  if (typeof value !== 'string') return value instanceof Map ? value.size : (value as Value[]).length
  let size = 0
  for (let at = 0; at < value.length; size++) at += (value.codePointAt(at) ?? 0) > 0xffff ? 2 : 1
  return size
}

/** The operand of `int()` or `double()`, which is a number or text. */
function numberFrom(operand: Operand, mustBeWhole: boolean): Numeric {
  const { value } = operand
  if (typeof value !== 'string') return value as Numeric
  const number = parseNumeral(value)
  if (!number) throw new EvaluationError(`${describe(operand)}, which is not a number`)
  if (mustBeWhole && number.denominator !== 1n)
    throw new EvaluationError(`${describe(operand)}, which is not written as a whole number; convert it with double()`)
  return number
}

/** Evaluates trees that have passed the check of a deployment, of any cluster version. Throws EvaluationError. */
export class Evaluator {
  constructor(
    private readonly bindings: Bindings,
    private readonly arithmetic: Arithmetic,
  ) {}

  resultOf(tree: ASTNode, wanted: 'boolean' | 'string'): Value {
    return expectKind(wanted === 'string' ? 'a name' : 'a condition', [wanted], this.operand(tree))
  }

  private operand(node: ASTNode): Operand {
    return { value: this.valueOf(node), node }
  }

  private valueOf(node: ASTNode): Value {
    const tested = testedTaskOf(node)
    if (tested !== undefined) return this.bindings.source.textOf(tested) !== undefined
    switch (node.op) {
      case 'value':
        if (node.args instanceof Uint8Array) throw new EvaluationError('bytes are not allowed in expressions')
        // The library wraps an unsigned literal, such as `5u`, in an object.
        return typeof node.args === 'object' && node.args !== null ? node.args.value : node.args
      case 'id':
        return this.bindings.get() as Value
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
        return contains(this.operand(node.args[1]), this.operand(node.args[0]))
      case '==':
      case '!=': {
        const [left, right] = [this.operand(node.args[0]), this.operand(node.args[1])]
        const isEqual = areEqual(left.value, right.value)
        if (isEqual !== undefined) return isEqual === (node.op === '==')
        if (kindOf(left.value) !== kindOf(right.value)) throw mismatchOf(node.op, left, right)
        throw new EvaluationError(`${node.op} needs values of one type, but the items of its two sides differ in type`)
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
    if (operator === '<') return compare(left, right) < 0
    if (operator === '<=') return compare(left, right) <= 0
    if (operator === '>') return compare(left, right) > 0
    if (operator === '>=') return compare(left, right) >= 0
    if (typeof a === 'string') return a + (b as string)
    if (Array.isArray(a)) return a.concat(b as Value[])
    return this.calculate(operator, a as Numeric, b as Numeric)
  }

  private calculate(operator: Operator, left: Numeric, right: Numeric): Numeric {
    if ((operator === '/' || operator === '%') && compareNumbers(right, 0n) === 0)
      throw new EvaluationError('it divides by zero')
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

  /** Gives the member if it is there, and a function that words its absence. */
  private lookUp(node: Extract<ASTNode, { op: '.' | '[]' }>): [Value | undefined, () => string] {
    const owner = this.operand(node.args[0])
    const key: Operand = node.op === '.' ? { value: node.args[1] } : this.operand(node.args[1])
    const { value: name } = key
    const ownerText = (): string => pathTextOf(node.args[0]) ?? 'a value'
    if (typeof name === 'string') {
      const map = expectKind(`the key ${quote(name)}`, ['map'], owner) as Map<string, Value>
      return [map.get(name), () => `${ownerText()} has no key ${quote(name)}`]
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

  private call(name: string, nodes: ASTNode[]): Value {
    const [first] = nodes
    if (name === 'has' && (first?.op === '.' || first?.op === '[]')) return this.lookUp(first)[0] !== undefined
    const { takes = [], usage = name } = FUNCTIONS.get(name) ?? {}
    if (nodes.length !== takes.length) throw new EvaluationError(`write ${usage}`)
    const operands = nodes.map((node) => this.operand(node))
    const [value = null, part] = operands.map((operand, at) => expectKind(`${name}()`, takes[at] ?? [], operand))
    const operand = assertDefined(operands[0], 'the operand')
    switch (name) {
      case 'size':
        return BigInt(sizeOf(value))
      case 'int':
        return truncate(numberFrom(operand, true))
      case 'double':
        return this.arithmetic.double(numberFrom(operand, false))
      case 'string':
        return textOf(value as Numeric | string | boolean)
      case 'startsWith':
        return (value as string).startsWith(part as string)
      case 'endsWith':
        return (value as string).endsWith(part as string)
      default:
        return (value as string).includes(part as string)
    }
  }
}
