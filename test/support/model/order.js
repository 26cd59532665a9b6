import { canStart, competes, move } from './net.js'

// The Order rule, by full scans. A waiter is one request or one complete group:
// { requests, parts, arrival, fenceAtArrival, passedIn, patience }.

export const sessionsOf = ({ parts }) => [...new Set(parts.map(({ session }) => session))]
const partsIn = ({ parts }, session) => parts.filter((part) => part.session === session)
const priorityOf = ({ parts }) => Math.max(...parts.map(({ rules }) => rules.priority ?? 0))
const isShortIn = (waiter, session) => !session.started || !canStart(partsIn(waiter, session), session.counts)
export const isEnabled = (waiter) => !sessionsOf(waiter).some((session) => isShortIn(waiter, session))

/** Like requests share one patience, which the first of them keeps. */
export function areAlike(one, other) {
  if (one.isGroup || other.isGroup) return one === other
  const describe = ({ parts, requests: [{ lease }] }) =>
    JSON.stringify(parts.map((p) => [p.sessionName, p.name, p.count, parts.length > 1 && [lease, p.participant]]).sort())
  return describe(one) === describe(other)
}

/** Rule 1. The waiters of a round-robin stand where the oldest of them would, in the order of their turns. */
export function inOrder(waiters) {
  const keyOf = (waiter) => {
    const [{ rules, session, name }] = waiter.parts
    if (!rules.turns) return [-priorityOf(waiter), waiter.arrival, 0, 0, 0]
    const { seat } = waiter.requests[0]
    const oldest = Math.min(...waiters.filter((other) => areAlike(waiter, other)).map(({ arrival }) => arrival))
    return [-priorityOf(waiter), oldest, Number(seat <= (session.lastSeats[name] ?? -Infinity)), seat, waiter.arrival]
  }
  const keyed = waiters.map((waiter) => ({ waiter, key: keyOf(waiter) }))
  keyed.sort((a, b) => a.key.map((value, at) => value - b.key[at]).find(Boolean) ?? 0)
  return keyed.map(({ waiter }) => waiter)
}

/** Rule 2: all of it would be enabled once the running actions finish. */
export function reserves(waiter, grants) {
  return sessionsOf(waiter).every((session) => {
    const counts = { ...session.counts }
    for (const grant of grants) if (!grant.parked) for (const part of partsIn(grant, session)) move(counts, part, 'finish')
    return session.started && canStart(partsIn(waiter, session), counts)
  })
}

export function contested(later, waiter) {
  return sessionsOf(waiter).filter((session) =>
    partsIn(later, session).some((part) => partsIn(waiter, session).some((other) => competes(part, other))),
  )
}

/** Rule 3. Where a request names no participant, its client is the participant. */
function holdsOlderGrant(later, waiter, grants) {
  return later.requests.some((request) =>
    sessionsOf(waiter).some((session) => {
      const names = partsIn(request, session).flatMap(({ participant }) => participant ?? [])
      const isOwn = (grant, { participant }) => (names.length > 0 ? names.includes(participant) : grant.lease === request.lease)
      return grants.some(
        (grant) =>
          !grant.parked && grant.fence <= waiter.fenceAtArrival && partsIn(grant, session).some((part) => isOwn(grant, part)),
      )
    }),
  )
}

/** The waiters ahead of `later` in `order` that can hold anything back. */
export function reserversAhead(later, order, grants) {
  const ahead = order.slice(0, order.indexOf(later))
  return ahead.filter((waiter) => order.find((other) => areAlike(waiter, other)) === waiter && reserves(waiter, grants))
}

export function heldBackBy(later, order, grants) {
  return reserversAhead(later, order, grants).filter((waiter) => {
    const everywhere = sessionsOf(waiter).length === 1 || waiter.passedIn.size >= 2
    return (
      contested(later, waiter).some((session) => everywhere || isShortIn(waiter, session)) &&
      !holdsOlderGrant(later, waiter, grants) &&
      later.arrival > waiter.patience.passThrough
    )
  })
}
