// The commands that the Raft log holds, and the events with which the state machine answers a lease's client.
import { z } from 'zod'
import type { MemberAct } from './admin-acts.js'
import type { Call } from './calls.js'
import { unionOf } from './define.js'
import type { Failure } from './errors.js'
import type { Spending } from './grant-age.js'
import { clientNameSchema, ttlSchema } from './lease-operations.js'
import { LIMITS } from './limits.js'
import type { HeapReport } from './memory.js'
import { counter } from './messaging.js'
import { BATCH_OPERATIONS } from './operations.js'
import type { Reply } from './replies.js'
import type { AdvanceSchedules } from './schedules.js'

// Commands carry operations and events carry replies, so code that handles them can import all of these from here.
export { fieldsOf, type Operation, type OperationOf, type ReplyOf, type ReplyOrFailure } from './operations.js'
export { OK, type Reply, type ReplyWith } from './replies.js'
export type { EnrolmentId, Target } from './session-operations.js'

export const operationSchema = unionOf(BATCH_OPERATIONS)

/**
 * The commands that a WebSocket client may send. The answer to a command repeats its `tag`. `ack` is the lowest sequence
 * number for which the client has no reply yet. `resync` names waits whose grants the client may have missed.
 *
 * The operations of a batch are numbered from `seq`. Each takes effect exactly once, in the order of those numbers.
 */
export const commandSchemas = [
  z.strictObject({ type: z.literal('open'), ttl: ttlSchema, tag: z.number(), name: clientNameSchema.optional() }),
  // The answer to a renewal with `standby` goes to the connection of the client's lease keeper.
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

/** Who has sent a command. Only an `open` and a `call` have the address and the token's id. */
export interface Sender {
  client: string
  address?: string
  token?: string
  /**
   * The wall clock of the receiving node. Only commands with workflow operations or an upgrade have it.
   */
  wall?: number
}

/** The leader proposes this command when the calendar is wrong, or sleeping tasks need to know the wall-clock time. */
export interface TimeReport {
  type: 'report-time'
  wall: number
}

/**
 * A command as the log holds it, with the sender that the receiving node has added. A command that cluster version 1
 * does not have carries the `version` that it needs, so that an older program stops at it.
 */
export type Command = (ClientCommand | Call | HeapReport | TimeReport | AdvanceSchedules | MemberAct) &
  Sender & { version?: number }

/**
 * Tells a client that the cluster has ended one of its waits or enrolments, or wants a grant back. The cluster repeats
 * a recall until the client confirms it, for example with `end` or `cancel`.
 */
export interface Recall {
  /** The sequence number of the `request`, `enroll`, `join`, `send` or `work`. For a job, see `recallSeqOfJob`. */
  seq: number
  error: Failure
  /** The grant has gone already, so the client confirms without waiting for its holder. */
  gone?: true
  /** If a job is recalled, this is the sequence number of its worker's `work`. */
  worker?: number
}

export type LeaseEvent =
  | { type: 'opened'; lease: number; tag: number }
  /** A renewal carries the recalls, or a client could extend its lease and keep using a grant that has been revoked. */
  | { type: 'renewed'; lease: number; tag: number; resync?: number[]; standby?: boolean; recalls?: Recall[] }
  | { type: 'recalled'; lease: number; recall: Recall }
  | { type: 'ended'; lease: number }
  /** The answer to an `open` that gets no lease. */
  | { type: 'not-opened'; error: Failure }
  | { type: 'replies'; lease: number; seq: number; replies: Reply[] }
  | { type: 'granted'; lease: number; request: number; fence: number; done: boolean; spending?: Spending }
  /** The operations with these numbers have no message waiting for room, or not any more. */
  | { type: 'admitted'; lease: number; requests: number[] }
