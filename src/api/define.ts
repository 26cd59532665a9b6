// How operations and queries are declared. An operation goes through the Raft log and may change the replicated state.
// A query is answered by one node. CONTRIBUTING.md walks through adding an operation.
import { z } from 'zod'
import type { Reply } from './replies.js'
import type { ScopeRule } from './scope-rules.js'

/** The values of a request whose fields have these schemas. */
type Values<Fields extends z.ZodRawShape> = z.infer<z.ZodObject<Fields, z.core.$strict>>

/** An option that was added to an operation in a later cluster version than the operation itself. */
export interface LaterFeature<Request> {
  /** What an error message calls the feature, such as `the option "after"`. */
  name: string
  since: number
  isUsed: (request: Request) => boolean
}

/** The parts of a definition that the code shared by all operations reads. */
export interface OperationRules<Request> {
  /** Which tokens may use the operation. See scope-rules.ts. */
  scope: ScopeRule<Request>
  /**
   * Decides what happens to an HTTP call when the cluster is short of memory or of room for receipts. An operation that
   * `allocates` is declined first. An operation that `releases` frees something or administers the cluster, so it is
   * never declined for want of memory. A `neutral` operation is declined only at the higher, final limits.
   */
  resources: 'allocates' | 'releases' | 'neutral'
  /**
   * Whether the client library keeps sending the operation after its caller has stopped waiting. Set this if the
   * cluster holds something until the operation arrives. Any other abandoned operation is replaced by `skip`.
   */
  persistent: boolean
  /** The first cluster version that has the operation. An older cluster refuses it before it is proposed. */
  since: number
  laterFeatures?: LaterFeature<Request>[]
  /** The names that the operation would store, which must fit the limit `nameLength` if an operator has lowered it. */
  newNames?: (request: Request) => (string | undefined)[]
  /** Whether the operation starts a cleanup that may be spread over several log entries. See `WorkLimit`. */
  startsCleanup?: true
  /**
   * History records every operation that needs no lease as an administrative act (see admin-acts.ts). Set `never` for
   * a program's routine work, and `if-changed` for an operation that programs repeat at every start.
   */
  history?: 'never' | 'if-changed'
}

/**
 * Builds the schemas of a request at their first use. A client uses few of them, and building them all would slow
 * its start.
 */
function schemasOf<Type extends string, Fields extends z.ZodRawShape>(type: Type, fields: () => Fields) {
  const request = once(fields)
  return { request, schema: once(() => z.strictObject({ type: z.literal(type), ...request() })) }
}

function once<T>(create: () => T): () => T {
  let value: T | undefined
  return () => (value ??= create())
}

/** The request of a definition, or of any one of a union of definitions. */
export type RequestOf<Definition extends { schema: () => z.ZodObject }> = z.infer<ReturnType<Definition['schema']>>

/** Declares an operation. Its schema, permission check, version gate, handler type and reply type all follow from this. */
export function defineOperation<
  Type extends string,
  Fields extends z.ZodRawShape,
  Status extends Exclude<Reply['status'], 'failed'>,
  NeedsLease extends boolean,
>(
  definition: OperationRules<Values<Fields>> & {
    /** The name of the operation in the log and in the client protocol. */
    type: Type
    /** Returns the schema of each field of the request. */
    request: () => Fields
    /** The statuses of the replies that the operation can get, apart from `failed`. See replies.ts. */
    reply: Status[]
    /** Whether the operation acts on behalf of a lease. The library always sends one, but an HTTP caller may not. */
    needsLease: NeedsLease
  },
) {
  return { ...definition, ...schemasOf(definition.type, definition.request) }
}

/** States the type of a query's answer. A node builds the answer itself, so there is nothing to validate at run time. */
export const answerOf = <Answer>(): { type?: Answer } => ({})

/** The parts of a definition that the code shared by all queries reads. */
export interface QueryRules<Request> {
  /** Which tokens may use the query. See scope-rules.ts. */
  scope: ScopeRule<Request>
  /**
   * A `linearizable` query waits until the node has applied everything that was committed when the query arrived. A
   * `local` query is answered at once, even by a node that has lost contact with the majority.
   */
  consistency: 'linearizable' | 'local'
}

/** Declares a query. Queries never enter the log, so they need neither a lease nor a cluster version. */
export function defineQuery<Type extends string, Fields extends z.ZodRawShape, Answer>(
  definition: QueryRules<Values<Fields>> & { type: Type; request: () => Fields; answer: { type?: Answer } },
) {
  return { ...definition, ...schemasOf(definition.type, definition.request) }
}

/** Maps the type of each of these queries to the type of its answer. */
export type AnswersOf<Definition extends { type: string; answer: { type?: unknown } }> = {
  [Each in Definition as Each['type']]: Required<Each['answer']>['type']
}

/** The schema that accepts the request of any of these definitions. */
export function unionOf<Definition extends { schema: () => z.ZodObject }>(definitions: readonly Definition[]) {
  type Schema = ReturnType<Definition['schema']>
  return z.discriminatedUnion('type', definitions.map(({ schema }) => schema()) as [Schema, ...Schema[]])
}
