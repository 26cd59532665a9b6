// Parses untrusted JSON within limits on its size and depth, and validates it against a schema.
import type { z } from 'zod'
import { PetrelError, printable } from './errors.js'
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

/** Returns the value as the schema parses it, or throws the first problem as INVALID or LIMIT. */
export function validate<T>(schema: z.ZodType<T>, value: unknown, subject: string): T {
  const result = schema.safeParse(value)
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
  let inString = false
  for (let at = 0; at < json.length; at++) {
    const code = json.charCodeAt(at)
    if (inString) {
      if (code === BACKSLASH) at++
      else if (code === QUOTE) inString = false
    } else if (code === QUOTE) inString = true
    else if (code === CLOSE_LIST || code === CLOSE_MAP) depth--
    else if ((code === OPEN_LIST || code === OPEN_MAP) && ++depth > limit) return true
  }
  return false
}
