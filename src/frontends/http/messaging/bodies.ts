// Bodies and states as HTTP callers write and read them.
import { z } from 'zod'
import { findLoss } from '../../../api/exact-json.js'
import { LIMITS } from '../../../api/limits.js'
import type { EncodedBody } from '../../../api/messaging.js'
import { parseJson } from '../../../api/validate.js'

/** Reading more as JSON would hold up the node. */
export const READABLE = { frameBytes: LIMITS.frameBytes, frameDepth: 64 }

export const shownBodySchema = z.object({
  body: z.unknown().optional().describe('What was sent as JSON.'),
  bytes: z.string().optional().describe('What was sent as bytes, in base64.'),
  json: z
    .string()
    .optional()
    .describe(
      'In place of `body`, as text, if it is over 1 MiB, nests deeper than 64 levels, or has a number beyond 2^53.',
    ),
})

/** Many JSON parsers would round such a number, so the caller gets the text and can choose how to read it. */
function holdsLargeNumber(value: unknown): boolean {
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER
  return typeof value === 'object' && value !== null && Object.values(value).some(holdsLargeNumber)
}

export function showBody({ text, bytes }: EncodedBody): z.infer<typeof shownBodySchema> {
  if (bytes) return { bytes: text }
  try {
    const body = parseJson(text, READABLE, 'body')
    return holdsLargeNumber(body) || findLoss(text) !== undefined ? { json: text } : { body }
  } catch {
    return { json: text }
  }
}

export function showState(text: string): { state?: unknown; stateJson?: string } {
  const { body, json } = showBody({ text, bytes: false })
  return { state: body, stateJson: json }
}
