// Turns the value of an expression back into JSON.
import { isNumeric, toDouble } from './numbers.js'
import type { Value } from './operands.js'

/**
 * Returns the value as JSON, or undefined if that would be longer than `maxLength`. An expression can name one large
 * value many times, so the encoding stops as soon as it is too long.
 */
export function encodeWithin(value: Value, maxLength: number): string | undefined {
  if (isNumeric(value)) return JSON.stringify(toDouble(value))
  if (typeof value !== 'object' || value === null) {
    const text = JSON.stringify(value)
    return text.length <= maxLength ? text : undefined
  }
  const isList = Array.isArray(value)
  const parts: string[] = []
  let length = 1
  for (const [key, member] of value.entries()) {
    const label = isList ? '' : `${JSON.stringify(key)}:`
    const text = encodeWithin(member, maxLength - length - label.length)
    if (text === undefined || (length += label.length + text.length + 1) > maxLength) return undefined
    parts.push(label + text)
  }
  return isList ? `[${parts.join(',')}]` : `{${parts.join(',')}}`
}
