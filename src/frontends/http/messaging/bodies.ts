// Presents the bodies of messages, and the states of slots, to HTTP callers.
import { z } from 'zod'
import { findLoss } from '../../../api/exact-json.js'
import { LIMITS } from '../../../api/limits.js'
import type { EncodedBody } from '../../../api/messaging.js'
import { parseJson } from '../../../api/validate.js'

/** The largest and deepest JSON that the node parses. Parsing more would block the node for too long. */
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

/** Many JSON parsers round a number beyond 2^53, so a body that has one is given to the caller as text. */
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
