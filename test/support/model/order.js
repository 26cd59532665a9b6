import { canStartInTurn, canStartTogether, competes, move } from './net.js'

// The Order rule, by full scans. A waiter is one request or one complete group:
// { requests, parts, arrival, fenceAtArrival, passedIn, patience }.

export const sessionsOf = ({ parts }) => [...new Set(parts.map(({ session }) => session))]
const partsIn = ({ parts }, session) => parts.filter((part) => part.session === session)
export const priorityOf = ({ parts, priority = 0 }) =>
  priority + Math.max(...parts.map(({ rules }) => rules.priority ?? 0))
/** A waiter with a fair key stands where its turn does, or at the very back while it has none. */
export const positionOf = ({ fair, turn, arrival }) => (fair ? (turn?.position ?? 1e9 + arrival) : arrival)
const canStart = (waiter, session, counts) =>
  session.started && (waiter.isGroup ? canStartTogether : canStartInTurn)(partsIn(waiter, session), counts)
const isShortIn = (waiter, session) => !canStart(waiter, session, session.counts)
export const isEnabled = (waiter) => !sessionsOf(waiter).some((session) => isShortIn(waiter, session))

/** Requests are alike if this is equal. They share one patience, which the first of them keeps. */
export const kindOf = ({ lease, parts, fair, priority = 0 }) =>
  JSON.stringify([
    fair?.key,
    priority,
    parts.map((p) => [p.sessionName, p.name, p.count, parts.length > 1 && [lease, p.participant]]),
  ])

/** Rule 1. */
export const inOrder = (waiters) =>
  waiters.toSorted((a, b) => priorityOf(b) - priorityOf(a) || positionOf(a) - positionOf(b))

export const headsOf = (order) => order.filter((waiter) => order.find(({ kind }) => kind === waiter.kind) === waiter)

/** Rule 2: all of it would be enabled once the running actions finish. */
function reserves(waiter, grants) {
  return sessionsOf(waiter).every((session) => {
    const counts = { ...session.counts }
    for (const grant of grants)
      if (!grant.parked) for (const part of partsIn(grant, session)) move(counts, part, 'finish')
    return canStart(waiter, session, counts)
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
      const names = partsIn(request, session).map(({ participant }) => participant)
      const asClient = names.length === 0 || names.includes(undefined)
      const isOwn = (grant, { participant }) => (asClient ? grant.lease === request.lease : names.includes(participant))
      return grants.some(
        (grant) =>
          !grant.parked &&
          grant.fence <= waiter.fenceAtArrival &&
          partsIn(grant, session).some((part) => isOwn(grant, part)),
      )
    }),
  )
}

/** The waiters that `later` must wait for, unless it is an older holder. Rule 4 is the last condition. */
function reserversAhead(later, order, grants) {
  return headsOf(order.slice(0, order.indexOf(later))).filter((waiter) => {
    const everywhere = sessionsOf(waiter).length === 1 || waiter.passedIn.size >= 2
    return (
      waiter.kind !== later.kind &&
      contested(later, waiter).some((session) => everywhere || isShortIn(waiter, session)) &&
      reserves(waiter, grants) &&
      later.arrival > waiter.patience.passThrough
    )
  })
}

export function heldBackBy(later, order, grants) {
  return reserversAhead(later, order, grants).filter((waiter) => !holdsOlderGrant(later, waiter, grants))
}

/** The first that is enabled and not held back. Unless it passes as a holder, it gives way to whoever has the turn. */
export function nextToGo(order, grants) {
  const first = order.find((waiter) => isEnabled(waiter) && heldBackBy(waiter, order, grants).length === 0)
  if (!first?.parts[0].rules.turns || reserversAhead(first, order, grants).length > 0) return first
  const [{ session, name }] = first.parts
  const { served, lastSeat } = session.rounds[name] ?? { served: 0, lastSeat: Infinity }
  const bySeat = order.filter(({ kind }) => kind === first.kind).sort((a, b) => a.seat - b.seat)
  return bySeat.find(({ seat }) => seat > served && seat <= lastSeat) ?? bySeat[0]
}
