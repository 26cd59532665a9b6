// Reads and validates the query string and the body of a request, within the cluster's limits.
import { isUtf8 } from 'node:buffer'
import type { IncomingMessage } from 'node:http'
import { z } from 'zod'
import { PetrelError } from '../../api/errors.js'
import { checkExact } from '../../api/exact-json.js'
import { LIMITS, type Limits } from '../../api/limits.js'
import { parseJson, validate } from '../../api/validate.js'
import { getOrAdd } from '../../base/collections.js'
import { AGE_FORMS, DURATION_FORMS, lacksUnit, PERIOD_FORMS, toMilliseconds, toPeriodMs } from '../../base/duration.js'
import { CHUNK_BYTES, outOfClientMemory } from '../../service/client-memory.js'
import { HttpError } from './errors.js'
import type { InflightRequest, InflightRequests } from './inflight-requests.js'
import { READABLE } from './messaging/bodies.js'
import type { Route } from './route.js'

const MAX_ITEMS = LIMITS.protocolItems
const MAX_POLL_MS = 600_000
const MIN_PROGRESS_BYTES = 1024
const NOTHING = z.strictObject({})

/** Returns a schema that parses a duration, given as a number or as text such as 30s, to milliseconds. */
export function duration(minMs = 0, maxMs = Infinity, range = DURATION_FORMS) {
  return z
    .union([z.number(), z.string().max(64)], `expected a duration: ${range}`)
    .transform((given) => toMilliseconds(given) ?? NaN)
    .refine((ms) => ms >= minMs && ms <= maxMs, `expected a duration: ${range}`)
}

/** Parses the period of a rate, or the length of a pause, to milliseconds. */
export const period = z
  .union([z.number(), z.string().max(64)], `expected a duration: ${PERIOD_FORMS}`)
  .transform((given) => toPeriodMs(given) ?? NaN)
  .refine((ms) => ms > 0, `expected a duration: ${PERIOD_FORMS}`)

/** Parses an age to milliseconds. An age selects what is removed for good, so it must have a unit. */
export const ageSchema = z
  .string()
  .max(64)
  .transform((given) => (lacksUnit(given) ? NaN : (toMilliseconds(given) ?? NaN)))
  .refine((ms) => ms >= 0, `expected ${AGE_FORMS}`)

export const pollSchema = duration(0, MAX_POLL_MS, 'up to 10m')

/** Parses a whole number in a query string, where every value is text. */
export const countSchema = z.coerce.number().int().min(0)
export const flag = (description: string) => z.enum(['true', 'false']).optional().describe(description)

export const cursorSchema = z
  .int()
  .min(0)
  .default(0)
  .describe('The `cursor` of the last answer. What is above it comes again.')

export const holdsBytes = ({ headers }: IncomingMessage): boolean =>
  /^application\/octet-stream\b/i.test(headers['content-type'] ?? '')

export function queryOf(route: Route, search: string): unknown {
  const given = new Map<string, string[]>()
  for (const [key, value] of new URLSearchParams(search)) getOrAdd(given, key, () => []).push(value)
  // A key that is repeated becomes a list, which a schema that expects one value then refuses.
  const entries = [...given].map(([key, values]) => [key, values.length === 1 ? values[0] : values])
  return validate(route.query ?? NOTHING, Object.fromEntries(entries), 'the query')
}

/**
 * Parses and validates a body. An empty body stands for `{}`. The content type is ignored except for a message, because
 * curl labels every body as a form by default.
 */
export function bodyOf(route: Route, request: IncomingMessage, bytes: Buffer, limits: Limits): unknown {
  if (route.body === 'message' && holdsBytes(request)) return { bytes: true, text: bytes.toString('base64') }
  if (!isUtf8(bytes)) throw new PetrelError('INVALID', 'the body is not UTF-8')
  const text = bytes.toString()
  if (route.body === 'message') {
    // A message is checked but stored as it was written, since parsing would round a number with many digits.
    parseJson(text.trim(), READABLE, 'body, which is not sent as application/octet-stream,')
    checkExact(text, 'the body', { numbers: false })
    return { bytes: false, text: text.trim() }
  }
  const value = route.takes
    ? text
    : text.trim() === ''
      ? {}
      : parseJson(text.trim(), route.opaque ? READABLE : limits, 'body')
  checkBreadth(value, route.opaque)
  if (!route.takes) checkExact(text, 'the body')
  return validate(route.body ?? NOTHING, value, 'the body')
}

/**
 * Refuses a list or map with too many items before the schema sees it. A schema describes every bad item before it
 * checks the count, which would block the node. Values under the `opaque` keys are not checked.
 */
function checkBreadth(value: unknown, opaque: string[] = []): void {
  if (typeof value !== 'object' || value === null) return
  const items = Object.values(value)
  if (items.length > MAX_ITEMS) throw new PetrelError('LIMIT', `a list or map in the body has over ${MAX_ITEMS} items`)
  for (const [key, item] of Object.entries(value)) if (!opaque.includes(key)) checkBreadth(item, opaque)
}

/** Reads a body of at most `max` bytes, and charges it to the node's client memory while it arrives. */
export function readBytes(
  request: IncomingMessage,
  inflight: InflightRequest,
  inflightRequests: InflightRequests,
  max: number,
): Promise<Buffer> {
  const { signal } = inflight.ending
  const tooLarge = (): Error => new HttpError(413, 'LIMIT', `the body is larger than ${max} bytes`)
  return new Promise((resolve, reject) => {
    signal.throwIfAborted()
    if (Number(request.headers['content-length']) > max) throw tooLarge()
    const chunks: Buffer[] = []
    const account = inflightRequests.memory.open('buffer', () =>
      finish(new HttpError(429, 'LIMIT', outOfClientMemory().message)),
    )
    inflight.upload = account
    // After an error the rest of the body is read and dropped. Closing a socket with unread input would reset the
    // connection, and the caller would lose the response.
    const finish = (error?: Error): void => {
      account.close()
      request.off('data', onData).off('end', finish)
      signal.removeEventListener('abort', onAbort)
      if (error) reject(error)
      else resolve(Buffer.concat(chunks))
      chunks.length = 0
    }
    const onAbort = (): void => finish(signal.reason as Error)
    const onData = (chunk: Buffer): void => {
      if (inflight.bodyBytes + chunk.length > max) finish(tooLarge())
      else if (inflightRequests.reserve(inflight, chunk.length)) {
        chunks.push(chunk)
        account.add(CHUNK_BYTES + chunk.length)
        // Tiny chunks do not count as progress, or a caller could hold memory by sending a few bytes now and then.
        if (chunk.length >= MIN_PROGRESS_BYTES) account.progress()
      } else finish(new HttpError(429, 'LIMIT', 'this node has too many large bodies in hand'))
    }
    request.on('data', onData).on('end', finish)
    signal.addEventListener('abort', onAbort)
  })
}
