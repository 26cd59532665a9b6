import type { IncomingMessage } from 'node:http'
import { z } from 'zod'
import { parseTraceparent, TRACEPARENT_FEATURE } from '../../api/traceparent.js'
import type { RequestContext } from './request-context.js'

export const traceHeaderSchema = z
  .string()
  .optional()
  .describe('A W3C trace context, which workers and receivers get with the work. A malformed one is ignored.')

/**
 * Returns the request's `traceparent` header, if the cluster can store it. A malformed header is ignored, as the W3C
 * standard requires. The header is no part of what an idempotency key stands for, since each retry has a new span.
 */
export function traceparentOf({ headers }: IncomingMessage, { node }: RequestContext): string | undefined {
  return node.replica.machine.settings.version < TRACEPARENT_FEATURE.since
    ? undefined
    : parseTraceparent(headers.traceparent)
}
