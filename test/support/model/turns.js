// Fair shares, by full scans. The rules F1 to F6 are those of the scheduler's README. A waiter with a key has `fair`,
// and it has `turn` while it has a turn. The model keeps its waiters in order of arrival.
import { isEnabled, isEnabledInForecast, positionOf, priorityOf, sessionsOf } from './order.js'

const waitersIn = ({ waiters }, session) => waiters.filter((waiter) => sessionsOf(waiter).includes(session))
/** Counts requests, so it includes each member of a group, whether or not the group is complete. */
const requestCountIn = (model, session) =>
  [...model.waiters.flatMap(({ requests }) => requests), ...model.gathering].filter((request) =>
    sessionsOf(request).includes(session),
  ).length
const lineOf = (waiter) =>
  waiter.ownLine ? waiter.arrival : JSON.stringify(waiter.parts.map(({ sessionName, name }) => [sessionName, name]))
const latestTurnOf = (flow) => Math.max(0, ...flow.map(({ turn }) => turn?.position ?? 0))

/** The waiters in the session that have this waiter's key and priority. */
const flowOf = (model, session, like) =>
  waitersIn(model, session).filter((one) => one.fair?.key === like.fair.key && priorityOf(one) === priorityOf(like))

/** The earliest waiter that has no turn, and that is the first of the flow to ask for its actions. */
const nextOf = (flow) => flow.find((one) => !one.turn && flow.find((other) => lineOf(other) === lineOf(one)) === one)

function mainSessionOf(model, waiter) {
  const all = (session) => requestCountIn(model, session)
  const rivals = (session) => all(session) - flowOf(model, session, waiter).length
  return sessionsOf(waiter).sort((a, b) => rivals(b) - rivals(a) || all(b) - all(a))[0]
}

function give(model, waiter, turn) {
  waiter.turn = turn ?? { position: ++model.clock.arrival, used: 0 }
}

/** Rule F1. A request that can start, where nobody else waits, needs no turn. */
export function turnOnArrival(model, waiter) {
  if (isEnabled(waiter) && sessionsOf(waiter).every((session) => waitersIn(model, session).length === 1)) return
  const session = mainSessionOf(model, waiter)
  const flow = flowOf(model, session, waiter)
  if (!nextOf(flow)) return
  const paused = session.pausedTurns?.find((one) => one.key === waiter.fair.key && one.priority === priorityOf(waiter))
  session.pausedTurns = session.pausedTurns?.filter((one) => one !== paused)
  if (paused || latestTurnOf(flow) === 0) give(model, nextOf(flow), paused?.turn)
}

/** Returns the main session of a waiter that is leaving, and its successor there, if its turn is to be handed on. */
function handoverOf(model, waiter) {
  if (!waiter.turn) return undefined
  const session = mainSessionOf(model, waiter)
  const flow = flowOf(model, session, waiter)
  if (latestTurnOf(flow) !== waiter.turn.position) return undefined
  return { session, next: nextOf(flow.filter((other) => other !== waiter)) }
}

/** Rule F3. Returns the waiter that takes over the turn. */
export function turnOnWithdrawal(model, waiter) {
  const next = handoverOf(model, waiter)?.next
  if (next) give(model, next, waiter.turn)
  return next
}

function isTooLarge({ grants }, waiter) {
  const smallest = { ...waiter, parts: waiter.parts.map((part) => ({ ...part, count: 1 })) }
  return sessionsOf(waiter).some(
    (session) => !isEnabledInForecast(waiter, session, grants) && isEnabledInForecast(smallest, session, grants),
  )
}

/** Rules F6, F4, F5 and F2, in that order. */
export function turnsOnGrant(model, waiter) {
  const [position, priority, sessions] = [positionOf(waiter), priorityOf(waiter), sessionsOf(waiter)]
  for (const one of sessions.flatMap((session) => waitersIn(model, session))) {
    if (one.turn?.position < position && priorityOf(one) === priority && isTooLarge(model, one)) one.ownLine = true
  }
  for (const session of sessions) {
    session.pausedTurns = session.pausedTurns?.filter(({ roundEnd }) => position <= roundEnd)
    const latestIn = (where, like) => latestTurnOf(flowOf(model, where, like))
    const passed = waitersIn(model, session)
      .filter((one) => one.fair && one.fair.key !== waiter.fair?.key && priorityOf(one) === priority)
      .filter((one) => nextOf(flowOf(model, session, one)) === one)
      .filter((one) => sessions.every((where) => latestIn(where, one) < position))
    for (const one of passed.sort((a, b) => latestIn(session, a) - latestIn(session, b))) give(model, one)
  }
  if (!waiter.fair) return
  for (const session of sessions) {
    const next = nextOf(flowOf(model, session, waiter))
    if (!next || next.arrival >= waiter.arrival) continue
    const main = mainSessionOf(model, next)
    if (main === session || latestTurnOf(flowOf(model, main, next)) === 0) give(model, next)
  }
  const handover = handoverOf(model, waiter)
  if (!handover) return
  const { session, next } = handover
  const used = waiter.turn.used + 1
  const turn = used < waiter.fair.weight ? { position, used } : undefined
  if (next) give(model, next, turn)
  else if (turn) {
    const { key } = waiter.fair
    const others = session.pausedTurns?.filter((one) => one.key !== key || one.priority !== priority) ?? []
    session.pausedTurns = [...others, { key, priority, turn, roundEnd: model.clock.arrival }]
  }
}

/** A session in which nobody waits has no paused turns, and no pace. */
export function forgetPausedTurns(model) {
  for (const session of model.sessions.values())
    if (waitersIn(model, session).length === 0) Object.assign(session, { pausedTurns: [], pace: undefined })
}
