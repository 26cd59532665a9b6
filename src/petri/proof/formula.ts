// Formulas of linear integer arithmetic, in which proofs describe sets of markings. Variables are numbered, and the
// variable of a place has the place's index.
import type { Arc } from '../net.js'

/** The coefficient of each variable in a sum. No coefficient is 0. */
export type Terms = ReadonlyMap<number, bigint>

export interface Linear {
  terms: Terms
  constant: bigint
}

/** Says that the sum of the terms is at most the bound. */
export interface Inequality {
  op: 'atMost'
  terms: Terms
  bound: bigint
}

/** There is no operator for negation, because the negation of an inequality over integers is another inequality. */
export type Formula = boolean | Inequality | { op: 'and' | 'or'; parts: Formula[] }

export const constant = (value: number | bigint): Linear => ({ terms: new Map(), constant: BigInt(value) })
export const variable = (index: number): Linear => ({ terms: new Map([[index, 1n]]), constant: 0n })
export const sumOfVariables = (indexes: number[]): Linear => ({
  terms: new Map(indexes.map((index) => [index, 1n])),
  constant: 0n,
})

export function gcd(a: bigint, b: bigint): bigint {
  while (b !== 0n) [a, b] = [b, a % b]
  return a < 0n ? -a : a
}

/** Divides by a positive number and rounds down. BigInt's own division rounds towards 0. */
export const floorDivide = (value: bigint, by: bigint): bigint => value / by - (value % by < 0n ? 1n : 0n)

/** Returns `left + factor × right`. */
export function plus(left: Linear, right: Linear, factor = 1n): Linear {
  const terms = new Map(left.terms)
  for (const [index, coefficient] of right.terms) {
    const sum = (terms.get(index) ?? 0n) + factor * coefficient
    if (sum === 0n) terms.delete(index)
    else terms.set(index, sum)
  }
  return { terms, constant: left.constant + factor * right.constant }
}

export const times = (linear: Linear, factor: bigint): Linear => plus(constant(0), linear, factor)

export function atMost(left: Linear, right: Linear): Formula {
  const difference = plus(left, right, -1n)
  if (difference.terms.size === 0) return difference.constant <= 0n
  return { op: 'atMost', terms: difference.terms, bound: -difference.constant }
}

export const atLeast = (left: Linear, right: Linear): Formula => atMost(right, left)
export const equal = (left: Linear, right: Linear): Formula => and([atMost(left, right), atLeast(left, right)])

function combine(op: 'and' | 'or', formulas: Formula[]): Formula {
  const neutral = op === 'and'
  if (formulas.includes(!neutral)) return !neutral
  const parts = formulas.flatMap((part) => (typeof part === 'boolean' ? [] : part.op === op ? part.parts : [part]))
  return parts.length > 1 ? { op, parts } : (parts[0] ?? neutral)
}

export const and = (parts: Formula[]): Formula => combine('and', parts)
export const or = (parts: Formula[]): Formula => combine('or', parts)

export function not(formula: Formula): Formula {
  if (typeof formula === 'boolean') return !formula
  if (formula.op !== 'atMost') return { op: formula.op === 'and' ? 'or' : 'and', parts: formula.parts.map(not) }
  const terms = new Map([...formula.terms].map(([index, coefficient]) => [index, -coefficient]))
  return { op: 'atMost', terms, bound: -formula.bound - 1n }
}

/** Returns the amount by which an effect changes the sum of the terms. */
export function changeOf(terms: Terms, effect: Arc[]): bigint {
  let change = 0n
  for (const { place, weight } of effect) {
    const coefficient = terms.get(place)
    if (coefficient !== undefined) change += coefficient * BigInt(weight)
  }
  return change
}

/**
 * Returns the formula that holds in a marking exactly when the given one holds after the effect. If the effect changes
 * nothing that the formula reads, the result is the same object.
 */
export function after(formula: Formula, effect: Arc[]): Formula {
  if (typeof formula === 'boolean') return formula
  if (formula.op === 'atMost') {
    const change = changeOf(formula.terms, effect)
    return change === 0n ? formula : { ...formula, bound: formula.bound - change }
  }
  const parts = formula.parts.map((part) => after(part, effect))
  return parts.every((part, at) => part === formula.parts[at]) ? formula : { op: formula.op, parts }
}

export function holds(formula: Formula, values: readonly bigint[]): boolean {
  if (typeof formula === 'boolean') return formula
  if (formula.op !== 'atMost')
    return formula.parts[formula.op === 'and' ? 'every' : 'some']((part) => holds(part, values))
  let sum = 0n
  for (const [index, coefficient] of formula.terms) sum += coefficient * (values[index] ?? 0n)
  return sum <= formula.bound
}

export function conjunctsOf(formula: Formula): Formula[] {
  return typeof formula === 'object' && formula.op === 'and' ? formula.parts : [formula]
}

export function inequalitiesOf(formula: Formula): Inequality[] {
  if (typeof formula === 'boolean') return []
  return formula.op === 'atMost' ? [formula] : formula.parts.flatMap(inequalitiesOf)
}

/** Returns the number of terms in a formula, on which its memory and the time to evaluate it depend. */
export function sizeOf(formula: Formula): number {
  return inequalitiesOf(formula).reduce((sum, { terms }) => sum + terms.size, 0)
}

/** Returns a text that is equal for formulas that are written alike. */
export function keyOf(formula: Formula): string {
  if (typeof formula === 'boolean') return String(formula)
  if (formula.op === 'atMost') return `${[...formula.terms].join(' ')} <= ${formula.bound}`
  return `${formula.op}(${formula.parts.map(keyOf).join(';')})`
}
