// Explains the waits that only time can end: those for a rate, and for tokens that are spent or are cooling down.
import { quote } from '../../api/errors.js'
import { describePeriod } from '../../base/duration.js'
import { type Marking, type Obstacle, tokensIn } from '../../petri/net.js'
import { identityOf } from './identity.js'
import { isRate, termsOf } from './rate-terms.js'
import { timeOfReturn } from './returns.js'
import type { Request } from './rows.js'
import { Demand } from './scheduler/demand.js'
import type { Session } from './session.js'
import type { SessionTable } from './session-table.js'

export interface DelayExplanation {
  /** For a rate this is the whole explanation. For a user's protocol it follows the description of the obstacle. */
  text: string
  /** The time until the missing tokens are back. Earlier waiters may take them, so the wait can be longer. */
  delayMs: number | undefined
}

/**
 * Returns undefined unless the demand waits for a rate, or for tokens that are already on their way back. `now` is
 * undefined between a restore and the next entry.
 */
export function explainDelay(
  { session, firstStep }: Demand,
  obstacle: Obstacle & { marking: Marking },
  now: number | undefined,
): DelayExplanation | undefined {
  if (isRate(session)) return explainRate(session, firstStep.count, now)
  if (obstacle.kind !== 'short') return undefined
  const { place, weight } = obstacle.arc
  const due = timeOfReturn(session, place, weight - tokensIn(obstacle.marking, place))
  if (due === undefined) return undefined
  const delayMs = timeUntil(due, now)
  return { text: `enough tokens come back ${describeDelay(delayMs)}`, delayMs }
}

/** Tells the watchers of each session in which a request has just begun to wait for tokens on their way back. */
export function reportDelays(sessionTable: SessionTable, request: Request, targets: { session: Session }[]): void {
  for (const [at, { session }] of targets.entries()) {
    if (!session.row.returns || !sessionTable.feed.watchesSession(session.name)) continue
    const parts = session.partsOf(request)
    const [first] = parts
    if (!first || first !== request.parts[at]) continue
    const demand = new Demand(session, parts)
    const obstacle = demand.obstacle(session.row.marking)
    const delayMs = obstacle && explainDelay(demand, obstacle, sessionTable.now)?.delayMs
    if (delayMs === undefined) continue
    const { action, participant } = first
    sessionTable.report(session, () => ({
      type: 'delayed',
      action,
      participant,
      label: request.label,
      ...identityOf(request),
      delayMs,
    }))
  }
}

function explainRate(session: Session, cost: number, now: number | undefined): DelayExplanation {
  const { limit, per, available, open } = termsOf(session)
  const left = tokensIn(session.row.marking, available)
  const pausedUntil = timeOfReturn(session, open, 1)
  const refilledAt = left >= cost ? 0 : timeOfReturn(session, available, cost - left)
  const rate = `the rate ${quote(session.name.slice('rate/'.length))}`
  if (refilledAt === undefined) {
    const text = `${rate} allows ${limit} per ${describePeriod(per)} and this costs ${cost}, so it waits for a higher limit`
    return { text, delayMs: undefined }
  }
  const delayMs = timeUntil(Math.max(pausedUntil ?? 0, refilledAt), now)
  if (pausedUntil !== undefined && pausedUntil >= refilledAt)
    return { text: `${rate} is paused, and resumes ${describeDelay(delayMs)}`, delayMs }
  const state = left < 0 ? `is ${-left} over its limit of` : `has ${left} left of`
  const text = `${rate} ${state} ${limit} per ${describePeriod(per)} and this costs ${cost}`
  return { text: `${text}; enough comes back ${describeDelay(delayMs)}`, delayMs }
}

const timeUntil = (due: number, now: number | undefined): number | undefined =>
  now === undefined ? undefined : Math.max(1, due - now)

const describeDelay = (ms: number | undefined): string => (ms === undefined ? 'later' : `in ${describePeriod(ms)}`)
