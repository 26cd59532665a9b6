import { DRIFT_MARGIN } from '../../api/limits.js'

const RENEWALS_PER_TTL = 4
const RETRY_MS = 400
/** A lease this short needs all its time to survive a failover, so its client never postpones a dial. */
const TTL_WITHOUT_SLACK_MS = 2000

/**
 * The intervals of a lease. The client counts from when it sent a renewal. The cluster counts from when it logged the
 * renewal, which is later, so the client always gives a lease up before the cluster ends it.
 */
export interface LeaseTiming {
  /** The time until an unanswered renewal is sent again. */
  retryMs: number
  /** The time until the next renewal is sent. */
  renewMs: number
  /** The time until the next renewal should have been answered. After that, the keeper may step in. */
  overdueMs: number
  /** The time until the client gives the lease up: the TTL, less a margin for clocks that run at different rates. */
  lastsMs: number
  /** The longest time for which a dial may be postponed, so that many clients do not all dial at once. */
  slackMs: number
}

export function leaseTiming(ttlMs: number): LeaseTiming {
  const renewMs = ttlMs / RENEWALS_PER_TTL
  const retryMs = Math.min(RETRY_MS, renewMs)
  const slackMs = Math.max(0, ttlMs - TTL_WITHOUT_SLACK_MS) / RENEWALS_PER_TTL
  return { slackMs, retryMs, renewMs, overdueMs: 1.5 * renewMs, lastsMs: ttlMs * (1 - DRIFT_MARGIN) }
}
