import { DRIFT_MARGIN } from '../../api/limits.js'

const RENEWALS_PER_TTL = 4
const RETRY_MS = 400
/** A lease this short needs all its time for a failover, so its client never waits by choice. */
const TTL_WITHOUT_SLACK_MS = 2000

/** Each counts from when a renewal was sent. The cluster counts from when it was logged, which is later. */
export interface LeaseTiming {
  /** Until it is sent again, if it has no answer. */
  retryMs: number
  /** Until the next one. */
  renewMs: number
  /** Until the next one should have been answered. */
  overdueMs: number
  /** Until the lease is given up. */
  lastsMs: number
  /** The longest that a dial may be put off so that many clients do not all dial at once. */
  slackMs: number
}

export function leaseTiming(ttlMs: number): LeaseTiming {
  const renewMs = ttlMs / RENEWALS_PER_TTL
  const retryMs = Math.min(RETRY_MS, renewMs)
  const slackMs = Math.max(0, ttlMs - TTL_WITHOUT_SLACK_MS) / RENEWALS_PER_TTL
  return { slackMs, retryMs, renewMs, overdueMs: 1.5 * renewMs, lastsMs: ttlMs * (1 - DRIFT_MARGIN) }
}
