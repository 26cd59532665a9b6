// Compiled and never run. Each line under an expect-error comment must fail to compile, and every other must pass.
import { z } from 'zod'
import { answerOf, defineOperation, defineQuery } from '#src/api/define.js'
import type { messagingOperations } from '#src/api/messaging-operations.js'
import { adminOnly, mustCover } from '#src/api/scope-rules.js'
import type { ClientContext } from '#src/client/context.js'
import type { Handler, Handlers, HandlersOf } from '#src/machine/core/module.js'

declare function without<T, Key extends keyof T>(value: T, key: Key): Omit<T, Key>

const operation = {
  type: 'purge',
  request: () => ({ group: z.string() }),
  reply: ['counted' as const],
  scope: adminOnly,
  needsLease: false,
  resources: 'releases' as const,
  persistent: false,
  since: 2,
}
defineOperation(operation)
defineOperation({ ...operation, scope: (scope, { group }) => mustCover(scope, group) })
// @ts-expect-error: the rule reads a field that the request does not have
defineOperation({ ...operation, scope: (_, { session }) => void session })
// @ts-expect-error: no reply has this status
defineOperation({ ...operation, reply: ['purged'] })
// @ts-expect-error: `type` is missing
defineOperation(without(operation, 'type'))
// @ts-expect-error: `request` is missing
defineOperation(without(operation, 'request'))
// @ts-expect-error: `reply` is missing
defineOperation(without(operation, 'reply'))
// @ts-expect-error: `scope` is missing
defineOperation(without(operation, 'scope'))
// @ts-expect-error: `needsLease` is missing
defineOperation(without(operation, 'needsLease'))
// @ts-expect-error: `resources` is missing
defineOperation(without(operation, 'resources'))
// @ts-expect-error: `persistent` is missing
defineOperation(without(operation, 'persistent'))
// @ts-expect-error: `since` is missing
defineOperation(without(operation, 'since'))

const query = {
  type: 'size',
  request: () => ({}),
  answer: answerOf<number>(),
  scope: adminOnly,
  consistency: 'local' as const,
}
defineQuery(query)
// @ts-expect-error: `answer` is missing
defineQuery(without(query, 'answer'))
// @ts-expect-error: `scope` is missing
defineQuery(without(query, 'scope'))
// @ts-expect-error: `consistency` is missing
defineQuery(without(query, 'consistency'))

declare const handlers: Handlers
handlers satisfies HandlersOf<typeof messagingOperations>
// @ts-expect-error: a module must have a handler for each of its definitions
without(handlers, 'unpark') satisfies HandlersOf<typeof messagingOperations>
// @ts-expect-error: the machine must have a handler for every operation
without(handlers, 'skip') satisfies Handlers

export const counts: Handler<'unpark'> = () => ({ status: 'counted', count: 0 })
// @ts-expect-error: the definition does not list this reply
export const stores: Handler<'unpark'> = () => ({ status: 'stored', id: 1 })
// @ts-expect-error: returning nothing means `ok`, which the definition does not list
export const isSilent: Handler<'unpark'> = () => {}
// @ts-expect-error: the definition lists only `ok`
export const countsToo: Handler<'quit'> = () => ({ status: 'counted', count: 0 })
export const hasLease: Handler<'quit'> = (_, { lease }) => void lease.id
// @ts-expect-error: the definition does not ask for a lease, so there may be none
export const mayLackLease: Handler<'delete-group'> = (_, { lease }) => void lease.id

export async function callers(context: ClientContext): Promise<void> {
  const reply = await context.operate({ type: 'unpark', group: 'orders', as: 'discard' })
  reply.count satisfies number
  // @ts-expect-error: this operation's reply has no id
  void reply.id
  // @ts-expect-error: the request lacks a field
  await context.operate({ type: 'unpark', group: 'orders' })
  // @ts-expect-error: the request has a misspelt field
  await context.operate({ type: 'unpark', group: 'orders', as: 'discard', idz: [1] })
}
