// The schemas of rates: their periods, and the true costs that a holder reports when it releases a grant.
import { z } from 'zod'
import { PERIOD_FORMS, toPeriodMs } from '../base/duration.js'
import { LIMITS } from './limits.js'
import { nameSchema, type Protocol } from './protocol.js'

/** A period as a user writes it. Convert it with `toPeriodMs`. */
export const periodSchema = z.custom<number | string>(
  (value) => toPeriodMs(value) !== undefined,
  `expected a duration: ${PERIOD_FORMS}`,
)

/** What a grant has really cost one of its rates. A cost of 0 refunds everything. */
export const chargeSchema = z.strictObject({ rate: nameSchema, cost: z.int().min(0).max(LIMITS.initialTokens) })

export type Charge = z.infer<typeof chargeSchema>

/** Whether a definition, as the query `prepare` returns it, has an action whose tokens come back after a delay. */
export function hasDelays(definition: string): boolean {
  if (!/spend|cooldown|per|\\u/.test(definition)) return false
  try {
    const actions = Object.values((JSON.parse(definition) as Protocol).actions ?? {})
    return actions.some(({ spend, per, cooldown }) => (spend ?? per ?? cooldown) !== undefined)
  } catch {
    // A malformed definition is refused where it is compiled.
    return false
  }
}
