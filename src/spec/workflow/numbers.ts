// Implements the numbers of workflow expressions. JSON has one kind of number, so whole numbers and others mix freely.

/** Says why an expression has no value. The caller adds which expression it was. */
export class EvaluationError extends Error {}

export type Operator = '+' | '-' | '*' | '/' | '%'
export type Numeric = bigint | number | Fraction

/** This bound limits the cost of one operation, and leaves room for the product of any two JSON numbers. */
const TOO_MANY_DIGITS = 10n ** 700n
const MAX_NUMERAL_LENGTH = 100
const NUMERAL = /^([+-]?\d+)(?:\.(\d+))?(?:e([+-]?\d{1,3}))?$/i
/** A quotient keeps more digits than a double holds, so that rounding it to a double is correct. */
const DIGITS_KEPT = 40

const outOfRange = (): EvaluationError => new EvaluationError('a number is too large, or has too many digits')
const magnitudeOf = (value: bigint): bigint => (value < 0n ? -value : value)

/**
 * A fraction is an exact result. It is not reduced, because finding a common divisor would cost more than all other
 * steps.
 */
export class Fraction {
  private nearest: number | undefined

  /** The denominator must be positive. */
  constructor(
    readonly numerator: bigint,
    readonly denominator: bigint,
  ) {
    if (magnitudeOf(numerator) >= TOO_MANY_DIGITS || denominator >= TOO_MANY_DIGITS) throw outOfRange()
  }

  toDouble(): number {
    if (this.nearest !== undefined) return this.nearest
    const { numerator, denominator } = this
    const shift = Math.max(0, DIGITS_KEPT + String(denominator).length - String(numerator).length)
    return (this.nearest = Number(`${(numerator * 10n ** BigInt(shift)) / denominator}e-${shift}`))
  }
}

export const isNumeric = (value: unknown): value is Numeric =>
  typeof value === 'bigint' || typeof value === 'number' || value instanceof Fraction

export const toDouble = (value: Numeric): number => (value instanceof Fraction ? value.toDouble() : Number(value))

/** Reads text such as `-12.5` or `1e3`. Blanks, separators of thousands and other bases give undefined. */
export function parseNumeral(text: string): Fraction | undefined {
  const [, whole, decimals = '', exponent = '0'] = (text.length <= MAX_NUMERAL_LENGTH && NUMERAL.exec(text)) || []
  if (whole === undefined) return undefined
  const [digits, shift] = [BigInt(whole + decimals), Number(exponent) - decimals.length]
  const scale = 10n ** BigInt(Math.abs(shift))
  return shift < 0 ? new Fraction(digits, scale) : new Fraction(digits * scale, 1n)
}

/** A double stands for the decimal that JSON writes for it, so 0.1 is exactly one tenth. */
function toFraction(value: Numeric): Fraction {
  if (value instanceof Fraction) return value
  const fraction = typeof value === 'bigint' ? new Fraction(value, 1n) : parseNumeral(String(value))
  if (!fraction) throw outOfRange()
  return fraction
}

/** Returns a negative number if the first is smaller, zero if the two are equal, and otherwise a positive number. */
export function compareNumbers(left: Numeric, right: Numeric): number {
  // Rounding never reverses an order, so only a tie needs the exact values.
  const [roughLeft, roughRight] = [toDouble(left), toDouble(right)]
  if (roughLeft !== roughRight) return roughLeft < roughRight ? -1 : 1
  if (left === right) return 0
  for (const value of [left, right]) checkNotRounded(value)
  const [a, b] = [toFraction(left), toFraction(right)]
  return Math.sign(Number(a.numerator * b.denominator - b.numerator * a.denominator))
}

/** Reading JSON rounds a whole number above 2^53, so its last digits cannot be relied on. */
function checkNotRounded(value: Numeric): void {
  if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER)
    throw new EvaluationError(`the number ${value} is too large to be exact; give it as text`)
}

function checkInt64(value: bigint): bigint {
  if (BigInt.asIntN(64, value) !== value) throw new EvaluationError('a whole number does not fit in 64 bits')
  return value
}

/** Drops what follows the decimal point. */
export function truncate(value: Numeric): bigint {
  checkNotRounded(value)
  const { numerator, denominator } = toFraction(value)
  return checkInt64(numerator / denominator)
}

export interface Arithmetic {
  /** The right operand of `/` and `%` is not zero. */
  calculate(operator: Operator, left: Numeric, right: Numeric): Numeric
  /** Returns the result of `double()` for a number. */
  double(value: Numeric): Numeric
}

/** Conditions calculate as on paper: 5 / 2 is 2.5, and 3 * 19.99 is 59.97 and not slightly less. */
export const EXACT: Arithmetic = {
  calculate(operator, left, right) {
    if (operator === '%') for (const value of [left, right]) checkNotRounded(value)
    const [a, b] = [toFraction(left), toFraction(right)]
    const common = a.denominator * b.denominator
    if (operator === '*') return new Fraction(a.numerator * b.numerator, common)
    const [x, y] = [a.numerator * b.denominator, b.numerator * a.denominator]
    if (operator === '/') return y < 0n ? new Fraction(-x, -y) : new Fraction(x, y)
    return new Fraction(operator === '+' ? x + y : operator === '-' ? x - y : x % y, common)
  },
  double: (value) => value,
}

const ON_INTEGERS: Record<Operator, (a: bigint, b: bigint) => bigint> = {
  '+': (a, b) => a + b,
  '-': (a, b) => a - b,
  '*': (a, b) => a * b,
  '/': (a, b) => a / b,
  '%': (a, b) => a % b,
}

const ON_DOUBLES: Record<Operator, (a: number, b: number) => number> = {
  '+': (a, b) => a + b,
  '-': (a, b) => a - b,
  '*': (a, b) => a * b,
  '/': (a, b) => a / b,
  '%': (a, b) => a % b,
}

function checkFinite(value: number): number {
  if (!Number.isFinite(value)) throw outOfRange()
  return value
}

/**
 * Computed names use CEL's integers and doubles, as cluster version 1 does, so 15 / 10 is 1. If an upgrade changed a
 * name, two tasks that must exclude each other would hold different locks.
 */
export const NATIVE: Arithmetic = {
  calculate: (operator, left, right) =>
    typeof left === 'bigint' && typeof right === 'bigint'
      ? checkInt64(ON_INTEGERS[operator](left, right))
      : checkFinite(ON_DOUBLES[operator](toDouble(left), toDouble(right))),
  double: (value) => checkFinite(toDouble(value)),
}
