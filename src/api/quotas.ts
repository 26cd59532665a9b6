// A quota gives params, and a bound on waiters, to all the sessions whose names match its pattern.
import { z } from 'zod'
import { MAX_PERIOD_MS } from '../base/duration.js'
import { LIMITS, TUNABLE_LIMITS } from './limits.js'
import { sessionNameSchema } from './protocol.js'

/** A pattern is the name of one session, or the start of many names followed by `*`. */
export const patternSchema = sessionNameSchema.refine(
  (pattern) => !pattern.slice(0, -1).includes('*'),
  'a pattern may have * only at its end, as in semaphore/tenant-*',
)

const between = (least: number, most: number) => z.int().min(least).max(most).optional()

export const quotaSchema = z.strictObject({
  permits: between(1, LIMITS.initialTokens).describe("A semaphore's permits."),
  parties: between(1, LIMITS.parties).describe("A barrier's parties."),
  limit: between(1, LIMITS.initialTokens).describe('The most that a rate may spend in any window of `per`.'),
  per: between(1, MAX_PERIOD_MS).describe("A rate's window, in milliseconds."),
  maxWaiters: between(0, TUNABLE_LIMITS.waiters.most).describe('The most requests that may wait in each session.'),
})

export const quotaViewSchema = z.object({ pattern: z.string(), ...quotaSchema.shape })

export type Quota = z.infer<typeof quotaSchema>
/** A quota with its pattern. `per` is in milliseconds. */
export type QuotaView = z.infer<typeof quotaViewSchema>

export const QUOTA_KEYS = quotaSchema.keyof().options

/** Returns the text with which every name that the pattern matches begins. */
export const prefixOf = (pattern: string): string => (pattern.endsWith('*') ? pattern.slice(0, -1) : pattern)
