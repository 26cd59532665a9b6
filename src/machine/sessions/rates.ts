// What the recipe `rate` can do beyond its protocol: charging the true cost of a grant, pausing and resuming.
import { PetrelError, quote } from '../../api/errors.js'
import type { Charge } from '../../api/rates.js'
import { MAX_PERIOD_MS } from '../../base/duration.js'
import { tokensIn } from '../../petri/net.js'
import { isRate, termsOf } from './rate-terms.js'
import { addSlice, dueAfter, moveBack, returnEarly, sliceOf, slicesOf } from './returns.js'
import type { Request } from './rows.js'
import { paceCharge } from './scheduler/pace.js'
import type { Session } from './session.js'
import type { SessionTable } from './session-table.js'

/** However large a debt is, it is over after this time. */
const MAX_DEBT_MS = 2 * MAX_PERIOD_MS

/** Refuses a session that a user created under a rate's name, which cluster version 1 allowed. */
export function checkIsRate(session: Session): void {
  if (isRate(session)) return
  const advice = 'close that session, or give the rate another name'
  throw new PetrelError('INVALID', `${quote(session.name)} is a session that was created from a protocol; ${advice}`)
}

/** Applies the true costs of a grant that is about to end. If a rate is charged twice, the last charge counts. */
export function chargeRates(sessionTable: SessionTable, { parts, hold }: Request, charges: Charge[]): void {
  const now = sessionTable.entryTime
  for (const [at, { session: name, count }] of parts.entries()) {
    const cost = charges.findLast(({ rate }) => `rate/${rate}` === name)?.cost ?? count
    const session = sessionTable.find(name)
    if (cost === count || !isRate(session)) continue
    sessionTable.returnTimers.collect(session, now)
    paceCharge(session, cost - count, now)
    // A grant that was taken over has no `spentUntil` and so no refund, because its first holder may have used it all.
    const due = hold?.spentUntil?.[at]
    if (cost > count) spendExtra(session, cost - count, now)
    else if (due != null) returnEarly(session, termsOf(session).available, due, count - cost)
  }
}

/**
 * Spends tokens whether or not the rate has them. They come back after one period, and after one more for each `limit`
 * by which the rate is then overdrawn. Otherwise a debt of any size would be forgotten after a single period.
 */
function spendExtra(session: Session, tokens: number, now: number): void {
  const { limit, per, available } = termsOf(session)
  moveBack(session, available, -tokens)
  const overdraft = Math.max(0, -tokensIn(session.row.marking, available))
  const delayMs = Math.min(MAX_DEBT_MS, per + Math.ceil((per * overdraft) / Math.max(1, limit)))
  // The slices double in length as the delay doubles, so that a long debt has few of them.
  let sliceMs = sliceOf(per)
  while (2 * sliceMs <= sliceOf(delayMs)) sliceMs *= 2
  addSlice(session, available, dueAfter(now, delayMs, sliceMs), tokens)
}

/** Takes the token that every request for the rate needs. A rate without a session gets one, which has no params yet. */
export function pauseRate(sessionTable: SessionTable, name: string, until: number): void {
  const session = sessionTable.get(`rate/${name}`) ?? sessionTable.addRecipe(`rate/${name}`, 'rate', {})
  checkIsRate(session)
  const { open } = termsOf(session)
  const [pause] = slicesOf(session, open)
  if (pause) pause[0] = Math.max(pause[0], until)
  else {
    moveBack(session, open, -1)
    addSlice(session, open, until, 1)
  }
  sessionTable.markChanged(session)
}

/** Ends a rate's pause. A rate without a session is not paused, because a pause keeps its session. */
export function resumeRate(sessionTable: SessionTable, name: string): void {
  const session = sessionTable.get(`rate/${name}`)
  if (!session) return
  checkIsRate(session)
  endPause(session)
  sessionTable.markChanged(session)
}

function endPause(session: Session): void {
  const { open } = termsOf(session)
  for (const [, tokens] of slicesOf(session, open).splice(0)) moveBack(session, open, tokens)
}

/** Ends a rate's pause, and shortens its debts to one period. What the last period has spent stays spent. */
export function forgive(session: Session, now: number): void {
  const { per, available } = termsOf(session)
  endPause(session)
  const latest = dueAfter(now, per)
  const slices = slicesOf(session, available)
  const firstDebt = slices.findIndex(([due]) => due > latest)
  if (firstDebt !== -1) for (const [, tokens] of slices.splice(firstDebt)) addSlice(session, available, latest, tokens)
}
