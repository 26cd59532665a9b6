// Decides when the turns of fair keys have a claim on a rate's free tokens. "Claims on a rate" in the README of this
// folder explains why they need one.
import { tokensIn } from '../../../petri/net.js'
import { termsOf } from '../rate-terms.js'
import { dueAfter, sliceOf, slicesOf } from '../returns.js'
import type { Pace } from '../rows.js'
import type { Session } from '../session.js'

// Replicas must agree on these figures, so changing one needs a new cluster version.

/** The pace is this part of the rate's limit. Claims never keep the use of a rate below it. */
const PACE_OF_LIMIT = 0.95
/** A claim lasts at most one period after the latest grant, and at most this long however long the period is. */
const MAX_CLAIM_MS = 60_000
/** The pace may fall behind by this part of the longest claim and still catch up, so a late timer wastes no tokens. */
const CATCH_UP = 0.1
/** A rate counts as contended for this many periods after it was last seen to be. */
const CONTENDED_PERIODS = 2

/**
 * Notes that a waiter is about to spend from a rate. Call it before the waiter leaves its queue. `hasRivalKeys` tells
 * whether several fair keys are waiting for the rate at the waiter's priority.
 */
export function paceGrant(session: Session, cost: number, hasRivalKeys: boolean, now: number): void {
  const { row } = session
  if (!hasRivalKeys && !row.pace) return
  const { per, available } = termsOf(session)
  const left = tokensIn(row.marking, available) - cost
  if (hasRivalKeys && (session.waiterCount - 1) * cost > left) {
    row.pace ??= { paidUntil: now, contendedUntil: now, claimsUntil: null, emptyUntil: null }
    row.pace.contendedUntil = now + CONTENDED_PERIODS * per
  }
  if (row.pace && row.pace.contendedUntil <= now) delete row.pace
  if (!row.pace) return
  advance(session, row.pace, cost, now)
  if (left < cost) row.pace.emptyUntil = slicesOf(session, available)[0]?.[0] ?? now + per
}

/** Corrects the pace by the difference between a grant's true cost and its estimate, which is negative for a refund. */
export function paceCharge(session: Session, difference: number, now: number): void {
  if (session.row.pace) advance(session, session.row.pace, difference, now)
}

/** Ends the claims on a rate if the pace has caught up with its grants. */
export function expireClaims({ row: { pace } }: Session, now: number): void {
  if (pace?.claimsUntil != null && pace.claimsUntil <= now) pace.claimsUntil = null
}

export const hasClaims = ({ row }: Session): boolean => row.pace?.claimsUntil != null

function advance(session: Session, pace: Pace, tokens: number, now: number): void {
  const { limit, per } = termsOf(session)
  const longest = Math.min(per, MAX_CLAIM_MS)
  // The time in which the rate had no tokens to give was not wasted by claims, so the pace does not catch up on it.
  const from = Math.max(pace.paidUntil, now - CATCH_UP * longest, Math.min(now, pace.emptyUntil ?? -Infinity))
  pace.emptyUntil = null
  const paidUntil = from + (tokens * per) / (PACE_OF_LIMIT * Math.max(1, limit))
  pace.paidUntil = Math.min(now + longest, paidUntil)
  // The end is rounded up as a return is, so that claims ask for at most a hundred log entries in that time.
  pace.claimsUntil = pace.paidUntil > now ? dueAfter(pace.paidUntil, 0, sliceOf(longest)) : null
}
