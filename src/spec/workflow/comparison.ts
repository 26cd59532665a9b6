import type { Bindings } from './bindings.js'
import { compareNumbers, EvaluationError, isNumeric, type Numeric, parseNumeral, toDouble } from './numbers.js'
import { CHARACTERS_PER_STEP, describe, expectKind, kindOf, mismatchOf, type Operand } from './operands.js'
import { STEPS_PER_CALCULATION, type Value } from './operands.js'

const isNullLiteral = ({ node }: Operand): boolean => node?.op === 'value' && node.args === null

/**
 * Implements the operators of workflow expressions that compare values. Comparing values of different types is an
 * error and never false, because a condition that is false by mistake skips its task, which may be an approval.
 */
export class Comparison {
  constructor(private readonly bindings: Bindings) {}

  /** Null may be compared with a value of another type only where the expression spells out `null`. */
  equals(operator: '==' | '!=', left: Operand, right: Operand): boolean {
    if (isNullLiteral(left) || isNullLiteral(right)) return left.value === right.value
    const isEqual = this.areEqual(left.value, right.value)
    if (isEqual !== undefined) return isEqual
    if (kindOf(left.value) !== kindOf(right.value)) throw mismatchOf(operator, left, right)
    throw new EvaluationError(`${operator} needs values of one type, but the items of its two sides differ in type`)
  }

  contains(collection: Operand, wanted: Operand): boolean {
    const items = expectKind('in', ['list', 'map'], collection)
    if (items instanceof Map)
      return this.valueAt(items, expectKind('a key', ['string'], wanted) as string) !== undefined
    let ofOtherType: Value | undefined
    for (const item of items as Value[]) {
      const isEqual = this.areEqual(wanted.value, item)
      if (isEqual) return true
      // A list may have null among items of any type.
      if (isEqual === undefined && item !== null) ofOtherType ??= item
    }
    if (ofOtherType === undefined || isNullLiteral(wanted)) return false
    throw mismatchOf('in', wanted, { value: ofOtherType })
  }

  /** Returns a negative number if the left operand comes first. Both operands must be of one kind that has an order. */
  order(left: Operand, right: Operand): number {
    const [a, b] = [left.value, right.value] as [Numeric | string | boolean, Numeric | string | boolean]
    if (isNumeric(a) && isNumeric(b)) return this.orderOfNumbers(a, b)
    if (typeof a !== 'string' || typeof b !== 'string') return Number(a) - Number(b)
    this.bindings.spend(Math.min(a.length, b.length) / CHARACTERS_PER_STEP)
    const order = a === b ? 0 : a < b ? -1 : 1
    const [x, y] = [parseNumeral(a), parseNumeral(b)]
    if (!x && !y) return order
    // As text, "99" comes after "100" and "1,000" before "200", and whoever compares two amounts does not mean that.
    if (x && y && this.orderOfNumbers(x, y) === order) return order
    const fault =
      x && y
        ? 'whose order as numbers is not their order as text; convert both with double()'
        : 'of which only one is written as a number, so they have no order'
    throw new EvaluationError(`${describe(left)} and ${describe(right)}, ${fault}`)
  }

  /** Finding a key compares it with the keys of the map, so a long key takes more steps. */
  valueAt(map: Map<string, Value>, key: string): Value | undefined {
    this.bindings.spend(1 + key.length / CHARACTERS_PER_STEP)
    return map.get(key)
  }

  /** Returns undefined if the values cannot be compared, because their types or those of their items differ. */
  private areEqual(left: Value, right: Value): boolean | undefined {
    const isText = typeof left === 'string' && typeof right === 'string'
    this.bindings.spend(1 + (isText && left.length === right.length ? left.length / CHARACTERS_PER_STEP : 0))
    if (left === right) return true
    if (typeof left === typeof right && typeof left !== 'object') return false
    if (isNumeric(left) && isNumeric(right)) return this.orderOfNumbers(left, right) === 0
    if (Array.isArray(left) && Array.isArray(right))
      return left.length === right.length && this.areAllEqual(left.entries(), (at) => right[at])
    if (left instanceof Map && right instanceof Map)
      return left.size === right.size && this.areAllEqual(left, (key) => this.valueAt(right, key))
    return undefined
  }

  private areAllEqual<Key>(
    entries: Iterable<[Key, Value]>,
    counterpartAt: (key: Key) => Value | undefined,
  ): boolean | undefined {
    let result: true | undefined = true
    for (const [key, item] of entries) {
      const counterpart = counterpartAt(key)
      const isEqual = counterpart !== undefined && this.areEqual(item, counterpart)
      if (isEqual === false) return false
      result &&= isEqual
    }
    return result
  }

  /** Two numbers that round to the same double are compared as exact fractions, which takes more steps. */
  private orderOfNumbers(left: Numeric, right: Numeric): number {
    if (toDouble(left) === toDouble(right)) this.bindings.spend(STEPS_PER_CALCULATION)
    return compareNumbers(left, right)
  }
}
