// The table of all operations, and the types and checks that are derived from it.
import type { z } from 'zod'
import { adminOperations } from './admin-operations.js'
import type { OperationRules, RequestOf } from './define.js'
import { httpLeaseOperations, leaseOperations } from './lease-operations.js'
import { messagingOperations } from './messaging-operations.js'
import { policyOperations } from './policy-operations.js'
import type { ReplyWith } from './replies.js'
import { scheduleOperations } from './schedules.js'
import { sessionOperations } from './session-operations.js'
import { validate } from './validate.js'
import { workflowOperations } from './workflow-operations.js'

/** The operations that a WebSocket client may put in a batch. */
export const BATCH_OPERATIONS = [
  ...sessionOperations,
  ...policyOperations,
  ...adminOperations,
  ...messagingOperations,
  ...workflowOperations,
  ...scheduleOperations,
  ...leaseOperations,
] as const
const ALL_OPERATIONS = [...BATCH_OPERATIONS, ...httpLeaseOperations] as const

export type Operation = RequestOf<(typeof BATCH_OPERATIONS)[number]>
export type OperationOf<Type extends Operation['type']> = Extract<Operation, { type: Type }>

type Definitions = { [Each in (typeof ALL_OPERATIONS)[number] as Each['type']]: Each }

/** The type of any operation, including the two that only HTTP callers use. */
export type OperationType = keyof Definitions
/** The replies to an operation that has not failed. */
export type ReplyOf<Type extends OperationType> = ReplyWith<Definitions[Type]['reply'][number]>
export type ReplyOrFailure<Type extends OperationType> = ReplyOf<Type> | ReplyWith<'failed'>
export type NeedsLease<Type extends OperationType> = Definitions[Type]['needsLease']

const BY_TYPE = new Map<string, unknown>(ALL_OPERATIONS.map((definition) => [definition.type, definition]))

/** Throws if there is no such operation. Requests are validated first, so only a newer program's log can cause that. */
export function definitionOf<Type extends OperationType>(type: Type): Definitions[Type] {
  return (BY_TYPE.get(type) as Definitions[Type] | undefined) ?? throwUnknownType(type)
}

/** The definition of this operation, typed for code that treats all operations alike. */
export function rulesOf<Request extends { type: OperationType }>(
  operation: Request,
): OperationRules<Request> & { needsLease: boolean } {
  return definitionOf(operation.type) as never
}

/** Checks an operation that was built from a user's values. `subject` names the user's call in the error. */
export function validateOperation<Type extends Operation['type']>(
  operation: { type: Type; [field: string]: unknown },
  subject: string,
): OperationOf<Type> {
  const schema: z.ZodObject = definitionOf(operation.type).schema()
  return validate(schema, operation, subject) as OperationOf<Type>
}

/** The schemas of an operation's fields, from which the HTTP API builds its own. */
export const fieldsOf = <Type extends OperationType>(type: Type): ReturnType<Definitions[Type]['request']> =>
  definitionOf(type).request() as ReturnType<Definitions[Type]['request']>

/** Stops the replica, since skipping what a newer program wrote would leave it different from the others. */
export function throwUnknownType(type: string): never {
  throw new Error(`the log holds a command of type "${type}" that this version cannot run`)
}
