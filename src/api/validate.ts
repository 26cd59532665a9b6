// Parses untrusted JSON within limits on its size and depth, and validates it against a schema.
import { z } from 'zod'
import { PetrelError, printable, quote } from './errors.js'
import type { Limits } from './limits.js'
import { exceedsLimit } from './protocol.js'

export type SizeLimits = Pick<Limits, 'frameBytes' | 'frameDepth'>

export function parseJson(text: string, { frameBytes, frameDepth }: SizeLimits, subject: string): unknown {
  if (exceedsBytes(text, frameBytes))
    throw new PetrelError('LIMIT', `the ${subject} is larger than ${frameBytes} bytes`)
  if (nestsDeeperThan(text, frameDepth)) {
    throw new PetrelError('LIMIT', `the ${subject} nests deeper than ${frameDepth} levels`)
  }
  try {
    return JSON.parse(text)
  } catch {
    throw new PetrelError('INVALID', `the ${subject} is not valid JSON`)
  }
}

/**
 * Whether the text takes more than `bytes` as UTF-8. A code unit takes at most three bytes, so short text is not
 * encoded.
 */
export function exceedsBytes(text: string, bytes: number): boolean {
  return 3 * text.length > bytes && new TextEncoder().encode(text).length > bytes
}

/**
 * Describes a bad number by the whole range that its schema allows. Zod's own messages, such as "Too small: expected
 * number to be >=1", give one bound at a time. A schema that has a message of its own keeps it.
 */
function describeBadNumber({ schema, input }: z.core.$ZodRawIssue): string | undefined {
  if (!(schema instanceof z.ZodNumber)) return undefined
  const [min, max] = [schema.minValue ?? -Infinity, schema.maxValue ?? Infinity]
  const [hasMin, hasMax] = [min > Number.MIN_SAFE_INTEGER, max < Number.MAX_SAFE_INTEGER]
  // The largest safe integer is named only to a caller who has passed it.
  const namesMax = hasMax || (typeof input === 'number' && input > max)
  const range = hasMin ? (namesMax ? ` from ${min} to ${max}` : ` of at least ${min}`) : namesMax ? ` up to ${max}` : ''
  const given = typeof input === 'string' ? `, not ${quote(input)}` : typeof input === 'number' ? `, not ${input}` : ''
  return `expected a ${schema.format?.includes('int') ? 'whole number' : 'number'}${range}${given}`
}

const CLEAR_NUMBERS = { error: describeBadNumber }

/** Returns the value as the schema parses it, or throws the first problem as INVALID or LIMIT. */
export function validate<T>(schema: z.ZodType<T>, value: unknown, subject: string): T {
  const result = schema.safeParse(value, CLEAR_NUMBERS)
  if (result.success) return result.data
  const [issue] = result.error.issues
  const where = issue?.path.length ? `${issue.path.join('.')}: ` : ''
  throw new PetrelError(
    issue && exceedsLimit(issue) ? 'LIMIT' : 'INVALID',
    printable(`${subject}: ${where}${issue?.message}`.slice(0, 300)),
  )
}

const [QUOTE, BACKSLASH, OPEN_LIST, CLOSE_LIST, OPEN_MAP, CLOSE_MAP] = [...'"\\[]{}'].map((mark) => mark.charCodeAt(0))

function nestsDeeperThan(json: string, limit: number): boolean {
  let depth = 0
  for (let at = 0; at < json.length; at++) {
    const code = json.charCodeAt(at)
    if (code === QUOTE) at = closingQuoteAfter(json, at)
    else if (code === CLOSE_LIST || code === CLOSE_MAP) depth--
    else if ((code === OPEN_LIST || code === OPEN_MAP) && ++depth > limit) return true
  }
  return false
}

/** Searching is many times faster than reading each character, which matters for the long strings of message bodies. */
function closingQuoteAfter(json: string, opening: number): number {
  for (let at = json.indexOf('"', opening + 1); at !== -1; at = json.indexOf('"', at + 1)) {
    let backslashes = 0
    while (json.charCodeAt(at - backslashes - 1) === BACKSLASH) backslashes++
    if (backslashes % 2 === 0) return at
  }
  return json.length
}
