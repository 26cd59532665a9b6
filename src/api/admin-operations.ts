// The operations with which an operator administers the cluster.
import { z } from 'zod'
import { limitChangesSchema, scopeSchema } from './admin.js'
import { defineOperation } from './define.js'
import { nameSchema as name } from './protocol.js'
import { adminOnly } from './scope-rules.js'
import { CLUSTER_VERSION } from './versions.js'

export const adminOperations = [
  // Stores a token. Only the digest of its secret enters the log.
  defineOperation({
    type: 'create-token',
    request: () => ({ name, digest: z.string().regex(/^[\da-f]{64}$/), scope: scopeSchema }),
    reply: ['ok'],
    scope: adminOnly,
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 1,
  }),
  defineOperation({
    type: 'revoke-token',
    request: () => ({ nameOrId: name }),
    reply: ['ok'],
    scope: adminOnly,
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 1,
  }),
  defineOperation({
    type: 'set-limits',
    request: () => ({ limits: limitChangesSchema }),
    reply: ['ok'],
    scope: adminOnly,
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 1,
    laterFeatures: [
      { name: 'the limit "memoryBytes"', since: 2, isUsed: ({ limits }) => 'memoryBytes' in limits },
      { name: 'the limit "workPerEntry"', since: 2, isUsed: ({ limits }) => 'workPerEntry' in limits },
    ],
  }),
  // Raises the cluster version. A member whose program does not have that version stops at this entry.
  defineOperation({
    type: 'upgrade',
    request: () => ({ version: z.int().min(1).max(CLUSTER_VERSION) }),
    reply: ['ok'],
    scope: adminOnly,
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 1,
  }),
] as const
