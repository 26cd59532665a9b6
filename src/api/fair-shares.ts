// The options by which a request chooses its place among the waiters.
import { z } from 'zod'
import { nameSchema } from './protocol.js'

export const MAX_FAIR_WEIGHT = 1000
export const MAX_REQUEST_PRIORITY = 1_000_000

const weight = z.int().min(1).max(MAX_FAIR_WEIGHT)

/** Keys that have requests waiting for the same thing share it in proportion to their weights. */
export const fairShareSchema = z.strictObject({ key: nameSchema, weight })
export type FairShare = z.infer<typeof fairShareSchema>

/** A share as users write it: a key alone, or an object whose weight is 1 unless it is given. */
export const fairOptionSchema = z.union(
  [nameSchema, z.strictObject({ key: nameSchema, weight: weight.optional() })],
  `expected a key, or { key, weight } with a whole weight from 1 to ${MAX_FAIR_WEIGHT}`,
)
export type FairOption = z.infer<typeof fairOptionSchema>

export function toFairShare(option: FairOption): FairShare {
  return typeof option === 'string' ? { key: option, weight: 1 } : { key: option.key, weight: option.weight ?? 1 }
}

/** A request's priority is added to that of its action. Waiters with a higher sum are served first. */
export const requestPrioritySchema = z.int().min(-MAX_REQUEST_PRIORITY).max(MAX_REQUEST_PRIORITY)
