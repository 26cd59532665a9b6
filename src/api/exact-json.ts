// Finds what `JSON.parse` would change without an error: a number that it rounds, and a key that appears twice.
import { PetrelError, quote } from './errors.js'
import { describePath, type JsonPath } from './plain-json.js'

/** Seventeen significant digits identify any double, so a program that prints one writes no more. */
const DOUBLE_DIGITS = 17
const SHOWN_DIGITS = 40
/** Text without a long run of digits or a large exponent has no number that could be changed. */
const MAY_HOLD_INEXACT_NUMBER = /\d[\d.]{15}|\d[eE][+-]?\d{3}/
const NUMBER = /[\d.eE+-]+/y

function significantDigitsOf(written: string): string {
  const digits = written.replace(/[eE].*|[-.]/g, '')
  let end = digits.length
  while (digits[end - 1] === '0') end--
  return digits.slice(0, end).replace(/^0+/, '')
}

/**
 * Whether reading a JSON number as a double would change it. A fraction, or a number with an exponent and no more digits
 * than a double has, stands for the nearest double. Any other number beyond 2^53 may be an id, so it must have exactly
 * the double's value, and the double must print with the same digits.
 *
 * JavaScript prints a large double with its last digits as zeros, so 2 ** 63 becomes 9223372036854776000. With
 * `printedDoubles`, such text stands for the double that was printed.
 */
export function isChangedByReading(written: string, { printedDoubles = false } = {}): boolean {
  const value = Number(written)
  if (!Number.isFinite(value)) return true
  if (value !== 0 && Math.abs(value) <= Number.MAX_SAFE_INTEGER) return false
  const digits = significantDigitsOf(written)
  if (value === 0) return digits !== ''
  if (/[eE]/.test(written)) return digits.length > DOUBLE_DIGITS
  if (digits !== significantDigitsOf(String(value))) return true
  return !printedDoubles && digits !== significantDigitsOf(String(BigInt(value)))
}

export function describeChangedNumber(written: string, where = ''): string {
  const shorten = (text: string): string => (text.length > SHOWN_DIGITS ? `${text.slice(0, SHOWN_DIGITS)}…` : text)
  const value = Number(written)
  // A double that prints with the digits that were written must be shown in full, or the two would look the same.
  const printsAlike = Number.isInteger(value) && significantDigitsOf(written) === significantDigitsOf(String(value))
  const read = String(printsAlike ? BigInt(value) : value)
  return `the number ${shorten(written)}${where}, which would be read as ${shorten(read)}; put it in quotes`
}

/** The position after the string that begins at `start`. */
function endOfString(json: string, start: number): number {
  let at = start + 1
  while (at < json.length && json[at] !== '"') at += json[at] === '\\' ? 2 : 1
  return at + 1
}

/** Takes text that `JSON.parse` has accepted, and describes the first loss of the kinds that are asked for. */
export function findLoss(
  json: string,
  { numbers = true, keys = true, printedDoubles = false } = {},
): string | undefined {
  const checksNumbers = numbers && MAY_HOLD_INEXACT_NUMBER.test(json)
  if (!checksNumbers && !keys) return undefined
  const path: JsonPath = []
  /** The keys so far of each object that is open. */
  const seen: Set<string>[] = []
  const where = (): string => (path.length > 0 ? ` at ${describePath(path)}` : '')
  let expectsKey = false
  for (let at = 0, next = 1; at < json.length; at = next++) {
    const mark = json.charAt(at)
    if (mark === '"') {
      next = endOfString(json, at)
      if (!expectsKey) continue
      expectsKey = false
      const key = JSON.parse(json.slice(at, next)) as string
      path.pop()
      if (keys && seen.at(-1)?.has(key)) return `the key ${quote(key)} twice${where()}`
      seen.at(-1)?.add(key)
      path.push(key)
    } else if (mark === '{') {
      path.push('')
      seen.push(new Set())
      expectsKey = true
    } else if (mark === '[') path.push(0)
    else if (mark === '}' || mark === ']') {
      if (typeof path.pop() === 'string') seen.pop()
      expectsKey = false
    } else if (mark === ',') {
      const step = path.at(-1)
      if (typeof step === 'number') path[path.length - 1] = step + 1
      else expectsKey = true
    } else if (checksNumbers && (mark === '-' || (mark >= '0' && mark <= '9'))) {
      NUMBER.lastIndex = at
      const written = NUMBER.exec(json)?.[0] ?? mark
      if (isChangedByReading(written, { printedDoubles })) return describeChangedNumber(written, where())
      next = at + written.length
    }
  }
  return undefined
}

/** Throws INVALID if parsing this valid JSON loses something. */
export function checkExact(json: string, subject: string, kinds?: Parameters<typeof findLoss>[1]): void {
  const loss = findLoss(json, kinds)
  if (loss !== undefined) throw new PetrelError('INVALID', `${subject} has ${loss}`)
}
