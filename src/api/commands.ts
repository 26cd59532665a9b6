// The commands that the Raft log holds, and the events with which the state machine answers a lease's client.
import { z } from 'zod'
import type { Call } from './calls.js'
import type { Failure } from './errors.js'
import { ttlSchema } from './lease-operations.js'
import { LIMITS } from './limits.js'
import type { HeapReport } from './memory.js'
import { counter } from './messaging.js'
import { operationSchema } from './operations.js'
import type { Reply } from './replies.js'

// Commands carry operations and events carry replies, so code that handles them can import all of these from here.
export {
  fieldsOf,
  type Operation,
  type OperationOf,
  operationSchema,
  type ReplyOf,
  type ReplyOrFailure,
  validateOperation,
} from './operations.js'
export { OK, type Reply, type ReplyWith } from './replies.js'
export type { EnrolmentId, Target } from './session-operations.js'

/**
 * `tag` is echoed. `ack` is the lowest sequence number still unanswered.
 * `resync` names waits, and has those that have been granted announced again.
 */
export const commandSchemas = [
  z.strictObject({ type: z.literal('open'), ttl: ttlSchema, tag: z.number() }),
  // The answer to a `standby` renewal goes to the client's standby connection.
  z.strictObject({
    type: z.literal('renew'),
    lease: counter,
    tag: z.number(),
    ack: counter,
    resync: z.array(counter).max(LIMITS.resyncedWaits).optional(),
    standby: z.boolean().optional(),
  }),
  z.strictObject({ type: z.literal('close'), lease: counter }),
  z.strictObject({
    type: z.literal('batch'),
    lease: counter,
    seq: counter,
    ack: counter,
    operations: z.array(operationSchema).min(1).max(LIMITS.unansweredCommands),
  }),
] as const

export type ClientCommand = z.infer<(typeof commandSchemas)[number]>

/** Only an `open` and a `call` have the address and the token's id. */
export interface Sender {
  client: string
  address?: string
  token?: string
  /** With an operation on workflows: the wall clock of the node that took it, for their histories. */
  wall?: number
}

/** As it stands in the log. The node that received it adds who sent it, and its version if above 1. */
export type Command = (ClientCommand | Call | HeapReport) & Sender & { version?: number }

/** The cluster has ended a wait or an enrolment, or wants a grant back. It repeats this until `end` or `cancel`. */
export interface Recall {
  /** The number of the `request`, `enroll`, `join`, `send` or `work`. For a worker's job, its position negated. */
  seq: number
  error: Failure
  /** The grant has gone already, so the client confirms without waiting for its holder. */
  gone?: true
  /** For a job: the number of its worker's `work`. */
  worker?: number
}

export type LeaseEvent =
  | { type: 'opened'; lease: number; tag: number }
  /** A client that extended its lease without hearing of its recalls could outstay a revoked grant. */
  | { type: 'renewed'; lease: number; tag: number; resync?: number[]; standby?: boolean; recalls?: Recall[] }
  | { type: 'recalled'; lease: number; recall: Recall }
  | { type: 'ended'; lease: number }
  /** The answer to an `open` that gets no lease. */
  | { type: 'not-opened'; error: Failure }
  | { type: 'replies'; lease: number; seq: number; replies: Reply[] }
  | { type: 'granted'; lease: number; request: number; fence: number; done: boolean }
  /** The operations with these numbers have no message waiting for room, or not any more. */
  | { type: 'admitted'; lease: number; requests: number[] }
