import {
  canStartInTurn,
  canStartTogether,
  competes,
  delaysTokens,
  lackedInTurn,
  lackedTogether,
  move,
  needsOf,
} from './net.js'

// The Order rule, by full scans. A waiter is one request or one complete group:
// { requests, parts, arrival, fenceAtArrival, passedIn, lacked, patience, version }.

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

/** Rule 2: all of it would be enabled once the running actions finish and the delayed tokens are back. */
const reserves = (waiter, grants) => sessionsOf(waiter).every((session) => isEnabledInForecast(waiter, session, grants))

export function isEnabledInForecast(waiter, session, grants) {
  const counts = { ...session.counts }
  for (const grant of grants)
    if (!grant.parked) for (const part of partsIn(grant, session)) move(counts, part, 'cooled')
  for (const { place, tokens } of session.returns) counts[place] += tokens
  return canStart(waiter, session, counts)
}

const needsIn = (waiter, session) => partsIn(waiter, session).flatMap(needsOf)
const lackedIn = (waiter, session) =>
  (waiter.isGroup ? lackedTogether : lackedInTurn)(partsIn(waiter, session), session.counts)
const needsSeveral = (waiter) => sessionsOf(waiter).length > 1 || new Set(waiter.parts.flatMap(needsOf)).size > 1

function contested(later, waiter, needsOfIn = needsIn) {
  return sessionsOf(waiter).filter((session) =>
    partsIn(later, session).some((part) => competes(part, needsOfIn(waiter, session))),
  )
}

/** While a contended rate is ahead of its pace, a waiter with a turn reserves it, and nobody passes it. */
const claims = (waiter, session) => Boolean(waiter.turn) && session.pace?.claimsUntil !== undefined

/** A waiter reserves what it lacks, until it has found its needs met only in turn. Version 1 goes by whole sessions. */
function reservedIn(waiter, session) {
  if (waiter.version === 1) {
    const everywhere = sessionsOf(waiter).length === 1 || waiter.passedIn.size >= 2
    return everywhere || isShortIn(waiter, session) ? needsIn(waiter, session) : []
  }
  return !needsSeveral(waiter) || waiter.lacked?.length === 0 ? needsIn(waiter, session) : lackedIn(waiter, session)
}

/** Records, just before `granted` starts, that it passes the earlier waiters with which it competes. */
export function notePasses(granted, order) {
  const earlier = order.slice(0, order.indexOf(granted))
  for (const passed of earlier) {
    if (sessionsOf(passed).length > 1) for (const session of contested(granted, passed)) passed.passedIn.add(session)
  }
  for (const head of headsOf(earlier).filter((one) => contested(granted, one).length > 0)) {
    const lacked = sessionsOf(head).flatMap((session, at) => lackedIn(head, session).map((need) => `${at} ${need}`))
    if (head.lacked) head.lacked = head.lacked.filter((need) => lacked.includes(need))
    else if (lacked.length > 0) head.lacked = lacked
  }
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

/** A waiter that is short in a session that delays tokens reserves only in such sessions. */
const awaitsRateElsewhere = (waiter, session) =>
  !delaysTokens(session) && sessionsOf(waiter).some((other) => delaysTokens(other) && isShortIn(waiter, other))

/** The waiters that `later` must wait for, unless it is an older holder. Rule 4 is the last condition. */
function reserversAhead(later, order, grants) {
  return headsOf(order.slice(0, order.indexOf(later))).filter((waiter) => {
    return (
      waiter.kind !== later.kind &&
      contested(later, waiter, reservedIn).some(
        (session) => !awaitsRateElsewhere(waiter, session) && !claims(waiter, session),
      ) &&
      reserves(waiter, grants) &&
      later.arrival > waiter.patience.passThrough
    )
  })
}

export function heldBackBy(later, order, grants) {
  return reserversAhead(later, order, grants).filter((waiter) => !holdsOlderGrant(later, waiter, grants))
}

/** Claims use up no patience, so they are kept apart from the other reservations. */
const isBehindClaim = (later, order, grants) =>
  headsOf(order.slice(0, order.indexOf(later))).some(
    (waiter) =>
      waiter.kind !== later.kind &&
      contested(later, waiter).some((session) => claims(waiter, session)) &&
      reserves(waiter, grants),
  )

/** The first that is enabled and not held back. Unless it passes as a holder, it gives way to whoever has the turn. */
export function nextToGo(order, grants) {
  const first = order.find(
    (waiter) =>
      isEnabled(waiter) && heldBackBy(waiter, order, grants).length === 0 && !isBehindClaim(waiter, order, grants),
  )
  if (!first?.parts[0].rules.turns || reserversAhead(first, order, grants).length > 0) return first
  const [{ session, name }] = first.parts
  const { served, lastSeat } = session.rounds[name] ?? { served: 0, lastSeat: Infinity }
  const bySeat = order.filter(({ kind }) => kind === first.kind).sort((a, b) => a.seat - b.seat)
  return bySeat.find(({ seat }) => seat > served && seat <= lastSeat) ?? bySeat[0]
}
