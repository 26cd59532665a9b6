import { z } from 'zod'
import { limitChangesSchema, scopeSchema } from './admin.js'
import type { Call } from './calls.js'
import type { Failure } from './errors.js'
import { LIMITS } from './limits.js'
import type { HeapReport } from './memory.js'
import { counter } from './messaging.js'
import { messagingOperations } from './messaging-operations.js'
import { nameSchema as name, paramChangesSchema, paramsSchema, sessionNameSchema } from './protocol.js'
import { RECIPE_NAMES } from './recipes.js'
import { CLUSTER_VERSION } from './versions.js'
import { type Verdict, workflowOperations } from './workflow-operations.js'

/** A name can be enrolled again, so an enrolment is known by the number of its `enroll` too. */
const enrolment = { name, enroll: counter }

const target = z.union([
  z.strictObject({ session: name, action: name, participant: z.strictObject(enrolment).optional() }),
  z.strictObject({
    recipe: z.enum(RECIPE_NAMES),
    name,
    action: name,
    params: paramsSchema.optional(),
    /** How many times over the action starts: a semaphore's permits. */
    count: z.int().min(1).max(LIMITS.initialTokens).optional(),
  }),
])

/** Operations take effect exactly once, in the order of their sequence numbers. A request is known by its number. */
export const operationSchema = z.discriminatedUnion('type', [
  z.strictObject({ type: z.literal('create'), session: name, definition: z.string().max(LIMITS.protocolBytes) }),
  z.strictObject({ type: z.literal('enroll'), session: name, name, role: name.optional() }),
  // Takes back an `enroll` whose caller was told that it had failed.
  z.strictObject({ type: z.literal('retract'), session: name, ...enrolment }),
  z.strictObject({ type: z.literal('leave'), session: name, ...enrolment, dryRun: z.boolean().optional() }),
  z.strictObject({
    type: z.literal('request'),
    targets: z.array(target).max(LIMITS.targets),
    mode: z.enum(['wait', 'try']),
    fire: z.boolean().optional(),
    label: name.optional(),
    /** The grant outlives the lease, and goes to the next request under this name. */
    owner: name.optional(),
    /** Takes over the parked grant with this fence. With no targets, it takes all of it. */
    adopt: counter.optional(),
  }),
  // Short forms of a request that waits and has no options.
  z.strictObject({ type: z.literal('fire'), session: name, action: name }),
  z.strictObject({ type: z.literal('lock'), name }),
  z.strictObject({ type: z.literal('end'), request: counter, as: z.enum(['finish', 'abort']) }),
  z.strictObject({ type: z.literal('cancel'), request: counter }),
  // Revokes a grant, or settles a parked one.
  z.strictObject({
    type: z.literal('resolve'),
    session: sessionNameSchema,
    fence: counter,
    as: z.enum(['finish', 'rollback']),
  }),
  z.strictObject({ type: z.literal('set'), session: sessionNameSchema, params: paramChangesSchema }),
  z.strictObject({ type: z.literal('close-session'), session: sessionNameSchema }),
  z.strictObject({
    type: z.literal('create-token'),
    name,
    digest: z.string().regex(/^[\da-f]{64}$/),
    scope: scopeSchema,
  }),
  z.strictObject({ type: z.literal('revoke-token'), nameOrId: name }),
  z.strictObject({ type: z.literal('set-limits'), limits: limitChangesSchema }),
  // Turns on what that version does differently. A member that cannot run it stops.
  z.strictObject({ type: z.literal('upgrade'), version: z.int().min(1).max(CLUSTER_VERSION) }),
  ...messagingOperations,
  ...workflowOperations,
  // Fills the number of a call that its client has given up.
  z.strictObject({ type: z.literal('skip') }),
])

/**
 * `tag` is echoed. `ack` is the lowest sequence number still unanswered.
 * `resync` names waits, and has those that have been granted announced again.
 */
export const commandSchemas = [
  z.strictObject({ type: z.literal('open'), ttl: z.int().min(LIMITS.minTtlMs).max(LIMITS.maxTtlMs), tag: z.number() }),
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

export type EnrolmentId = { name: string; enroll: number }
export type Target = z.infer<typeof target>
export type Operation = z.infer<typeof operationSchema>
export type OperationOf<T extends Operation['type']> = Extract<Operation, { type: T }>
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

type OperationSchema = (typeof operationSchema.options)[number]
type FieldsOf<Type> = Extract<OperationSchema, { shape: { type: { value: Type } } }>['shape']

/** The schemas of an operation's fields, from which the HTTP API builds its own. */
export function fieldsOf<Type extends Operation['type']>(type: Type): FieldsOf<Type> {
  return operationSchema.options.find(({ shape }) => shape.type.value === type)?.shape as FieldsOf<Type>
}

export type Reply =
  | { status: 'ok' }
  /** `instant`: it will finish in the step that grants it. */
  | { status: 'queued'; instant: boolean }
  /** `done`: the action has also finished, so nothing is held. */
  | { status: 'granted'; fence: number; done: boolean }
  /** Of a message, an upload, a run, or a workflow's version. `waiting`: for room, until it is `admitted`. */
  | { status: 'stored'; id: number; waiting?: true }
  /**
   * `next`: there may be more, which the same operation finds with this as its `after`.
   * `skipped` describes the parked messages that were not resent, because no group matches their topics.
   */
  | { status: 'counted'; count: number; next?: number; skipped?: { count: number; lastId: number } }
  | { status: 'judged'; verdict: Verdict; reason?: string }
  /** The positions of those jobs, among the ones that the worker has, whose results could no longer be adopted. */
  | { status: 'working'; unwanted: number[] }
  | { status: 'blocked'; reason: string }
  | { status: 'failed'; error: Failure }

export const OK: Reply = { status: 'ok' }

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
