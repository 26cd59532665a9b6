// The operations with which an operator controls queues: setting quotas, and cancelling a waiter.
import { z } from 'zod'
import { defineOperation } from './define.js'
import { sessionNameSchema } from './protocol.js'
import { patternSchema, quotaSchema } from './quotas.js'
import { adminOnly, clientsOnly, mustCover } from './scope-rules.js'

export const policyOperations = [
  // Creates the pattern's quota, or replaces all of it. A client must not be able to raise its own quota.
  defineOperation({
    type: 'set-quota',
    request: () => ({ pattern: patternSchema, quota: quotaSchema }),
    reply: ['ok'],
    scope: adminOnly,
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 2,
    startsCleanup: true,
  }),
  defineOperation({
    type: 'unset-quota',
    request: () => ({ pattern: patternSchema }),
    reply: ['ok'],
    scope: adminOnly,
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 2,
    startsCleanup: true,
  }),
  // Ends the wait of any client. The handler also requires that a client's token is the one that made the request.
  defineOperation({
    type: 'cancel-waiter',
    request: () => ({
      session: sessionNameSchema,
      id: z.string().regex(/^-?\d{1,16}\/\d{1,16}$/, "expected a waiter's id, such as 12/3"),
    }),
    reply: ['ok'],
    scope: (scope, { session }) => clientsOnly(scope) ?? mustCover(scope, session),
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 2,
  }),
] as const
