// Translates a protocol's CEL conditions into linear formulas.
import { type ASTNode, parse } from '@marcbachmann/cel-js'
import { and, atLeast, atMost, constant, equal, type Formula, type Linear } from '../../../petri/proof/formula.js'
import { not, or, plus, sizeOf, times } from '../../../petri/proof/formula.js'
import type { Approximation } from '../../../petri/proof/linear-net.js'
import { accessOf } from '../../cel.js'

/** Returns the value of a member such as `tokens.slots` or `params.limit`. */
export type Resolver = (table: string, name: string) => Linear | string | boolean | undefined

/**
 * The markings in which a condition is surely true, and those in which it is surely false. A part that is not linear may
 * also fail, so it is neither. That is safe, because CEL's `||` and `&&` ignore a failure that cannot change their result.
 */
interface Truth {
  yes: Formula
  no: Formula
  /** An upper bound on the number of terms in either formula. */
  size: number
}

const UNKNOWN: Truth = { yes: false, no: false, size: 1 }
/** CEL's integers overflow at 2⁶³. A sum within these limits cannot, as long as every count stays below 2⁴². */
const MAX_COEFFICIENTS = 2n ** 20n
const MAX_CONSTANT = 2n ** 61n

const known = (formula: Formula): Truth => ({ yes: formula, no: not(formula), size: sizeOf(formula) })
const opposite = ({ yes, no, size }: Truth): Truth => ({ yes: no, no: yes, size })
const magnitude = (value: bigint): bigint => (value < 0n ? -value : value)

function either(options: Truth[]): Truth {
  const size = options.reduce((sum, option) => sum + option.size, 0)
  return { yes: or(options.map(({ yes }) => yes)), no: and(options.map(({ no }) => no)), size }
}

const both = (left: Truth, right: Truth): Truth => opposite(either([opposite(left), opposite(right)]))

/** A conditional fails with its condition, so it is neither true nor false unless the condition is known. */
function conditional(condition: Truth, then: Truth, otherwise: Truth): Truth {
  const size = 2 * condition.size + then.size + otherwise.size
  const where = (side: 'yes' | 'no'): Formula =>
    or([and([condition.yes, then[side]]), and([condition.no, otherwise[side]])])
  return { yes: where('yes'), no: where('no'), size }
}

function withinLimits(linear: Linear): Linear | undefined {
  const coefficients = [...linear.terms.values()].reduce((sum, one) => sum + magnitude(one), 0n)
  return coefficients <= MAX_COEFFICIENTS && magnitude(linear.constant) <= MAX_CONSTANT ? linear : undefined
}

/** A part of the condition counts as unknown if it has more than `maxSize` terms. Nested conditionals double the number. */
export function approximateCondition(text: string, resolve: Resolver, maxSize: number): Approximation {
  function valueOf(node: ASTNode): ReturnType<Resolver> {
    if (node.op === 'value') {
      if (typeof node.args === 'bigint') return withinLimits(constant(node.args))
      return typeof node.args === 'string' || typeof node.args === 'boolean' ? node.args : undefined
    }
    if (node.op === '.' || node.op === '[]') {
      const [table = '', ...names] = namesOf(node)
      return resolve(table, names.join('.'))
    }
    if (node.op !== '-_' && node.op !== '+' && node.op !== '-' && node.op !== '*') return undefined
    const [left, right] = node.op === '-_' ? [constant(0), valueOf(node.args)] : node.args.map(valueOf)
    if (typeof left !== 'object' || typeof right !== 'object') return undefined
    if (node.op !== '*') return withinLimits(plus(left, right, node.op === '+' ? 1n : -1n))
    if (left.terms.size === 0) return withinLimits(times(right, left.constant))
    return right.terms.size === 0 ? withinLimits(times(left, right.constant)) : undefined
  }

  function equality(left: ReturnType<Resolver>, right: ReturnType<Resolver>): Truth {
    if (typeof left === 'object' && typeof right === 'object') return known(equal(left, right))
    return left !== undefined && typeof left === typeof right ? known(left === right) : UNKNOWN
  }

  function order([first, second]: [ASTNode, ASTNode], compare: typeof atMost): Truth {
    const [left, right] = [valueOf(first), valueOf(second)]
    return typeof left === 'object' && typeof right === 'object' ? known(compare(left, right)) : UNKNOWN
  }

  function truthOf(node: ASTNode): Truth {
    const truth = translate(node)
    return truth.size > maxSize ? UNKNOWN : truth
  }

  function translate(node: ASTNode): Truth {
    switch (node.op) {
      case '!_':
        return opposite(truthOf(node.args))
      case '||':
        return either(node.args.map(truthOf))
      case '&&':
        return both(truthOf(node.args[0]), truthOf(node.args[1]))
      case '?:':
        return conditional(truthOf(node.args[0]), truthOf(node.args[1]), truthOf(node.args[2]))
      case '==':
        return equality(valueOf(node.args[0]), valueOf(node.args[1]))
      case '!=':
        return opposite(equality(valueOf(node.args[0]), valueOf(node.args[1])))
      case '<=':
        return order(node.args, atMost)
      case '>':
        return opposite(order(node.args, atMost))
      case '>=':
        return order(node.args, atLeast)
      case '<':
        return opposite(order(node.args, atLeast))
      case 'in': {
        const [item, list] = [valueOf(node.args[0]), node.args[1]]
        // One element that fails makes the whole list fail, even if another element matches.
        const options = list.op === 'list' ? list.args.map((element) => equality(item, valueOf(element))) : []
        return options.length === 0 || options.includes(UNKNOWN) ? UNKNOWN : either(options)
      }
      default: {
        const value = valueOf(node)
        return typeof value === 'boolean' ? known(value) : UNKNOWN
      }
    }
  }

  const { yes, no } = truthOf(parse(text).ast)
  return { must: yes, may: not(no) }
}

/** Splits an access such as `tokens.ready.red` into its names. */
function namesOf(node: ASTNode): string[] {
  if (node.op === 'id') return [node.args]
  const [owner, name] = accessOf(node)
  return typeof name === 'string' ? [...namesOf(owner), name] : []
}
