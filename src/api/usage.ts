// The query that ranks the sessions in use.
import { z } from 'zod'
import { answerOf, defineQuery, type RequestOf } from './define.js'
import { LIMITS } from './limits.js'
import { anyToken } from './scope-rules.js'
import type { LimitUsage } from './views/usage.js'

export const USAGE_ROWS = { usual: 100, most: 1000 } as const
export const USAGE_ORDERS = ['stuck', 'hold'] as const

export const usageFields = {
  search: z
    .string()
    .max(LIMITS.nameLength)
    .optional()
    .describe(
      "Only sessions with this text in their name, or in a holder's or waiter's label or client. Case is ignored.",
    ),
  order: z
    .enum(USAGE_ORDERS)
    .optional()
    .describe(
      '`stuck`, the default, puts the queue that has stood still longest first. `hold` puts the oldest grant first.',
    ),
}

/** The token's scope is applied as the sessions are read. */
export const usageQuery = defineQuery({
  type: 'usage',
  request: () => ({ ...usageFields, limit: z.int().min(1).max(USAGE_ROWS.most).optional() }),
  answer: answerOf<LimitUsage[]>(),
  scope: anyToken,
  consistency: 'linearizable',
})

export type UsageQuery = RequestOf<typeof usageQuery>

/** The options of `listLimits`. */
export interface ListLimitsOptions {
  /** Keeps the sessions with this text in their name, or in a holder's or waiter's label or client. Case is ignored. */
  search?: string
  /** `stuck`, the default, puts the queue that has stood still longest first. `hold` puts the oldest grant first. */
  order?: (typeof USAGE_ORDERS)[number]
  /** The most rows to return, up to 1,000. The default is 100. */
  limit?: number
}
