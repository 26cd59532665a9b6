// Claims on a rate, as the scheduler's README describes them. A contended rate has `pace`.
import { priorityOf, sessionsOf } from './order.js'

function advance({ pace, params: { limit, per } }, tokens, now) {
  const longest = Math.min(per, 60_000)
  if (pace.emptyUntil !== undefined) pace.paidUntil = Math.max(pace.paidUntil, Math.min(now, pace.emptyUntil))
  pace.emptyUntil = undefined
  const paidUntil = Math.max(pace.paidUntil, now - 0.1 * longest) + (tokens * per) / (0.95 * limit)
  pace.paidUntil = Math.min(now + longest, paidUntil)
  const slice = Math.max(1, Math.floor(longest / 100))
  pace.claimsUntil = pace.paidUntil > now ? Math.ceil(pace.paidUntil / slice) * slice : undefined
}

/** Call this while the waiter that is being granted is still among the model's waiters. */
export function paceOnGrant({ waiters, clock: { now } }, granted) {
  for (const { session, sessionName, count } of granted.parts) {
    if (!sessionName.startsWith('rate/')) continue
    const { per } = session.params
    const here = waiters.filter((one) => sessionsOf(one).includes(session))
    const keys = new Set(
      here.flatMap((one) => (one.fair && priorityOf(one) === priorityOf(granted) ? one.fair.key : [])),
    )
    const free = session.counts['tokens.available']
    if (keys.size > 1 && here.length * count > free)
      session.pace = { paidUntil: now, ...session.pace, contendedUntil: now + 2 * per }
    if (session.pace?.contendedUntil <= now) session.pace = undefined
    const { pace } = session
    if (!pace) continue
    advance(session, count, now)
    const dues = session.returns.flatMap(({ place, due }) => (place === 'tokens.available' ? due : []))
    if (free < 2 * count) pace.emptyUntil = dues.length > 0 ? Math.min(...dues) : now + per
  }
}

export function paceOnCharge({ session, count }, cost, now) {
  if (session.pace && cost !== count) advance(session, cost - count, now)
}

export function expireClaims({ pace }, now) {
  if (pace?.claimsUntil <= now) pace.claimsUntil = undefined
}
