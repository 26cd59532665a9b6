// The operations with which an operator pauses, resumes and migrates a live run. Each is safe to repeat.
import { z } from 'zod'
import { defineOperation } from './define.js'
import { LIMITS } from './limits.js'
import { nameSchema as name } from './protocol.js'
import { clientsOnly } from './scope-rules.js'

const rules = { scope: clientsOnly, resources: 'neutral', persistent: false, since: 2 } as const

export const operatingOperations = [
  defineOperation({
    type: 'pause-run',
    request: () => ({ id: name, by: name.optional(), cause: z.string().max(LIMITS.causeLength).optional() }),
    reply: ['ok'],
    needsLease: false,
    ...rules,
  }),
  defineOperation({
    type: 'resume-run',
    request: () => ({ id: name, by: name.optional() }),
    reply: ['ok'],
    needsLease: false,
    ...rules,
  }),
  defineOperation({
    type: 'migrate-run',
    request: () => ({ id: name, version: z.int().min(1), by: name.optional() }),
    reply: ['ok'],
    needsLease: false,
    ...rules,
  }),
] as const
