// The operations that concern a lease itself, and no feature.
import { z } from 'zod'
import { defineOperation } from './define.js'
import { LIMITS } from './limits.js'
import { adminOnly, anyToken, clientsOnly } from './scope-rules.js'

export const MAX_REASON_LENGTH = 4096

export const ttlSchema = z.int().min(LIMITS.minTtlMs).max(LIMITS.maxTtlMs)

export const clientNameSchema = z
  .string()
  .min(1, "a client's name cannot be empty")
  .max(LIMITS.clientNameLength, `a client's name has at most ${LIMITS.clientNameLength} characters`)

export const leaseOperations = [
  // Does nothing. A client sends this in place of an abandoned operation, so that its sequence has no gap.
  defineOperation({
    type: 'skip',
    request: () => ({}),
    reply: ['ok'],
    scope: anyToken,
    needsLease: false,
    resources: 'neutral',
    persistent: false,
    since: 1,
    history: 'never',
  }),
  // Fails with INVALID. A node proposes this in place of an operation that has failed its check. If copies of that
  // operation reach several nodes, the first in the log then decides, as it does for any other operation.
  defineOperation({
    type: 'refuse',
    request: () => ({ reason: z.string().max(MAX_REASON_LENGTH) }),
    reply: ['ok'],
    scope: adminOnly,
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 2,
  }),
] as const

/** An HTTP caller opens and closes its lease with these. A WebSocket client uses the commands of the same names. */
export const httpLeaseOperations = [
  defineOperation({
    type: 'open',
    request: () => ({ ttl: ttlSchema, name: clientNameSchema.optional() }),
    reply: ['ok'],
    scope: clientsOnly,
    needsLease: false,
    resources: 'allocates',
    persistent: false,
    since: 1,
    history: 'never',
  }),
  defineOperation({
    type: 'close',
    request: () => ({}),
    reply: ['ok'],
    scope: anyToken,
    needsLease: true,
    resources: 'releases',
    persistent: false,
    since: 1,
  }),
] as const
