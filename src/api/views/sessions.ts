// The views of sessions, and of the requests that hold or wait for their actions.
import { z } from 'zod'
import { paramsSchema, protocolSchema } from '../protocol.js'
import { boolean, integer, object, text } from './fields.js'

const sessionFields = {
  name: text,
  protocol: text,
  /** The params that `session set` has changed. */
  overrides: paramsSchema,
  /** True if the session has been closed. A closed session is removed when its revoked grants have ended. */
  closing: boolean,
}

export const sessionSummarySchema = object({
  ...sessionFields,
  participants: integer,
  holders: integer,
  waiters: integer,
})

export const participantViewSchema = object({ name: text, role: text.nullable() })

const orderFields = {
  fair: object({ key: text, weight: integer }).optional().describe('Present if the request was made with a fair key.'),
  priority: integer.optional().describe("What the request adds to its action's priority, unless that is 0."),
}

export const identityFields = {
  /** The client's name, or its address if it gave none. Null for a request that was made at cluster version 1. */
  client: text.nullable().describe("The client's name, or its address if it gave none. Null at cluster version 1."),
  /** When the request was granted or, for a waiter, when it began to wait, as an ISO 8601 time in UTC. */
  since: text.nullable().describe('When it was granted, or began to wait, in ISO 8601. Null at cluster version 1.'),
}

const requestViewSchema = object({
  action: text,
  /** Null for a client that asked without enrolling. */
  participant: text.nullable(),
  label: text.nullable(),
  /** The number of the lease. Null once a parked or owned grant has outlived its lease. */
  lease: integer.nullable().describe("The number with which the lease's id begins."),
  /** How many times the action starts at once. For a semaphore this is the number of permits. */
  count: integer,
  owner: text.nullable(),
  ...identityFields,
  ...orderFields,
})

const heldActionSchema = object({ session: text, action: text, onAbort: z.enum(['rollback', 'finish', 'park']) })

export const holderViewSchema = object({
  ...requestViewSchema.shape,
  fence: integer,
  parked: boolean,
  revoked: boolean,
  /** How long the request waited for this grant, in milliseconds. Null at cluster version 1. */
  waitedMs: integer.nullable(),
  /** What must happen before a revoked grant's tokens move, as a phrase. Null unless the grant is revoked. */
  revokedWaitsFor: text.nullable().describe("What must happen before a revoked grant's tokens move."),
  /** When a revoked grant ends even if its holder does not answer, as an ISO 8601 time. Null if there is no such time. */
  revokedUntil: text.nullable().describe('When a revoked grant ends even if its holder does not answer, in ISO 8601.'),
  /** What the same grant holds in other sessions. Sessions that the reader's token does not cover are left out. */
  alsoHolds: z
    .array(heldActionSchema)
    .describe(
      'What the same grant holds in other sessions, as far as the token covers them. Only the first entry with each fence lists them.',
    ),
})

const delayMs = integer
  .optional()
  .describe('For a request that waits for a rate or a cooldown: the least time that it must still wait.')

export const waiterViewSchema = object({
  /** The id by which an operator can cancel the request. */
  id: text,
  ...requestViewSchema.shape,
  blockedBy: text,
  /** The other sessions that `blockedBy` names. The key is absent if there are none. */
  blockedIn: z.array(text).optional().describe('The other sessions that `blockedBy` names, if there are any.'),
  delayMs,
})

export const queuePositionSchema = object({ priority: z.number(), number: integer })

export const waitViewSchema = object({
  /** The id of the request. Where the same request appears among `blockers`, it has the same id. */
  id: text,
  label: text.nullable(),
  lease: integer,
  ...identityFields,
  ...orderFields,
  asks: z.array(object({ session: text, action: text, participant: text.nullable(), count: integer })),
  blockedBy: text,
  delayMs,
  /** The oldest few grants that the request waits for, or a waiter that holds it back. Only a grant has a fence. */
  blockers: z.array(
    object({ ...requestViewSchema.shape, id: text, session: text, fence: integer.nullable(), parked: boolean }),
  ),
})

export const fairKeyViewSchema = object({
  key: text,
  holders: integer,
  /** The sum of the holders' counts. For a semaphore this is the number of permits that the key holds. */
  inUse: integer.describe("The sum of the holders' counts, such as the permits of a semaphore."),
  waiters: integer,
})

export const sessionViewSchema = object({
  ...sessionFields,
  /** The protocol as the session runs it, with its params filled in. */
  definition: protocolSchema,
  /** The params that a quota has given to the session. The key is absent if there are none. */
  quota: paramsSchema.optional(),
  /** False until every role has once reached its `min`. */
  started: boolean,
  marking: z.record(text, integer),
  participants: z.array(participantViewSchema),
  holders: z.array(holderViewSchema),
  /** The waiting requests, in the order in which they are considered. */
  waiters: z.array(waiterViewSchema),
  /** The fair keys that hold or wait here, in order of key. */
  fairKeys: z.array(fairKeyViewSchema),
})

export const sessionCountsSchema = object({
  participants: integer,
  holders: integer,
  waiters: integer,
  /** For each action that has any grants: how many of them are running, and how many are parked. */
  actions: z.record(text, object({ running: integer, parked: integer })),
})

export type SessionSummary = z.infer<typeof sessionSummarySchema>
export type RequestView = z.infer<typeof requestViewSchema>
/** An action that a grant holds, and how that action ends if the grant is aborted or revoked. */
export type HeldAction = z.infer<typeof heldActionSchema>
/** One action of a grant. A grant that holds several actions of one session is listed once for each. */
export type HolderView = z.infer<typeof holderViewSchema>
/** Waiters are considered by the higher priority first, and then by the lower number. */
export type QueuePosition = z.infer<typeof queuePositionSchema>
/** One waiting request anywhere in the cluster, and the requests that block it. */
export type WaitView = z.infer<typeof waitViewSchema>
/** How much one fair key holds and waits for in a session. */
export type FairKeyView = z.infer<typeof fairKeyViewSchema>
export type SessionView = z.infer<typeof sessionViewSchema>
/** The full lengths of a session's lists, for a reader that has fetched only the start of each. */
export type SessionCounts = z.infer<typeof sessionCountsSchema>

const protocolChangeSchema = object({
  section: text.describe('A top-level key of the protocol, such as `actions`.'),
  name: text.nullable().describe('The param, place, action, role or channel. Null in any other section.'),
  before: z.unknown().describe('Null for something that is added.'),
  after: z.unknown().describe('Null for something that is removed.'),
})

export const warningsSchema = z.array(text).describe('What the check found and did not refuse, or could not decide.')

export const sessionUpdateSchema = object({
  name: text,
  outcome: z.enum(['created', 'updated', 'unchanged']),
  changes: z.array(protocolChangeSchema).describe('How the new protocol differs from the old one.'),
  marking: z.record(text, integer).describe('The tokens in each place under the new protocol, before any new grant.'),
  warnings: warningsSchema,
})

/** One difference between a session's old protocol and its new one. */
export type ProtocolChange = z.infer<typeof protocolChangeSchema>
/** What applying a protocol to a session does, as it was worked out just before the update. */
export type SessionUpdate = z.infer<typeof sessionUpdateSchema>
