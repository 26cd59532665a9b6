import { printable, quote } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { assertDefined } from '../../base/assert.js'
import { type Marking, type Obstacle, tokensIn } from '../../petri/net.js'
import type { TogetherGroup } from '../../spec/action.js'
import type { EndRules } from '../../spec/carry-over.js'
import { explainDelay } from './explain-delays.js'
import { describeHolder, describeWaiter } from './identity.js'
import { isRate } from './rate-terms.js'
import type { Request } from './rows.js'
import type { Demand } from './scheduler/demand.js'
import type { Reservation, ReservationRules } from './scheduler/reservation-rules.js'
import type { Waiter } from './scheduler/wait-queue.js'
import type { WaitQueues } from './scheduler/wait-queues.js'
import type { Session } from './session.js'
import type { SessionTable } from './session-table.js'

/** The most holders, obstacles or roles that one explanation names in its text. */
const NAMED = 3
const BEING_UPDATED = 'the protocol has just been changed, and the waiters are being moved to the new one'

/** A sentence that says why a request has not been granted, and the requests that stand in its way. */
export interface Explanation {
  text: string
  blockers: { session: Session; request: Request }[]
  /** If the request waits for tokens that are on their way back, this is the time until they are all there. */
  delayMs?: number
  /** The sessions in which the request is blocked, as far as the text describes them. */
  sessions?: string[]
}

/** A reader that may see only some of a request's sessions is told this about the others. */
const HIDDEN: Explanation = { text: 'it waits in another session, which the token does not cover', blockers: [] }

/** Explains a wait by the first reason that applies: an incomplete group, a disabled demand, or an earlier waiter. */
export function explainWait(
  sessionTable: SessionTable,
  waitQueues: WaitQueues,
  request: Request,
  rules: ReservationRules,
  isVisible: (session: string) => boolean = () => true,
): Explanation {
  const waiter = waitQueues.waiterOf(request)
  if (!waiter) {
    const session = assertDefined(sessionTable.sessionsOf(request)[0], 'its session')
    if (session.earlierProtocols) return { text: BEING_UPDATED, blockers: [] }
    return {
      text: explainIncompleteGroup(session, assertDefined(waitQueues.groupOf(request), 'its group')),
      blockers: [],
    }
  }
  const { queue } = waiter
  const obstacles = queue.demands.flatMap((demand): Explanation[] => {
    const { name } = demand.session
    const obstacle = isVisible(name) && explainObstacle(demand, queue.spansSessions, sessionTable.now)
    return obstacle ? [{ ...obstacle, sessions: [name] }] : []
  })
  if (queue.demands.some((demand) => !isVisible(demand.session.name) && !demand.isEnabled())) obstacles.push(HIDDEN)
  if (obstacles.length > 0) {
    const texts = obstacles.slice(0, NAMED).map(({ text }) => text)
    const delays = obstacles.flatMap(({ delayMs }) => delayMs ?? [])
    const delayMs = delays.length > 0 ? Math.max(...delays) : undefined
    const sessions = obstacles.slice(0, NAMED).flatMap((obstacle) => obstacle.sessions ?? [])
    return { text: texts.join('; and '), blockers: obstacles.flatMap(({ blockers }) => blockers), delayMs, sessions }
  }
  const queueing = explainQueueing(waiter, rules)
  return queueing.blockers.every(({ session }) => isVisible(session.name)) ? queueing : HIDDEN
}

/** Explains the wait of an enabled waiter. If no reservation holds it back, it waits for the head of its own queue. */
function explainQueueing(waiter: Waiter, rules: ReservationRules): Explanation {
  const { queue } = waiter
  const blocker = rules.blockerOf(waiter)
  const session = blocker?.demand.session ?? queue.firstSession
  const { firstRequest } = (blocker?.queue ?? queue).head
  if (firstRequest === waiter.firstRequest)
    return { text: 'it can start, and is granted once earlier waiters have been', blockers: [] }
  const action = quote(session.partsOf(firstRequest)[0]?.action ?? '')
  const where = queue.spansSessions ? ` in ${quote(session.name)}` : ''
  return {
    text: `${describeWaiter(firstRequest)} is ahead in the queue, for ${action}${where}${blocker ? explainReservation(blocker) : ''}`,
    blockers: [{ session, request: firstRequest }],
    sessions: [session.name],
  }
}

/** Says which of its places a waiter reserves, if it needs several. The users of a recipe never see its places. */
function explainReservation({ queue, demand, readSet, isClaim }: Reservation): string {
  const { queues, row, protocol } = demand.session
  if (!queues?.reservesByPlace) return ''
  if (isClaim) return ', and its fair key has a short claim on its share of the rate'
  if (queue.hasMissedItsPlaces) return ', and reserves all that it needs, having found it free only in turn'
  if ('recipe' in row.source || readSet.length === demand.readSet.length) return ''
  const places = readSet.slice(0, NAMED).map((key) => quote(protocol.net.places[Number(key.split(' ')[1])] ?? ''))
  return `, and reserves what it lacks: ${places.join(', ')}`
}

function explainIncompleteGroup({ incompleteGroups }: Session, { members }: TogetherGroup): string {
  const short = members.flatMap(({ action: { name }, count }) => {
    const waiting = incompleteGroups?.countOf(name) ?? 0
    return waiting < count ? `${quote(name)} has ${waiting} of ${count} waiting` : []
  })
  return `it starts together with others: ${short.slice(0, NAMED).join(', ') || 'they must be distinct participants'}`
}

function explainObstacle(demand: Demand, amongSessions: boolean, now: number | undefined): Explanation | undefined {
  const { session } = demand
  const where = amongSessions ? `in ${quote(session.name)}, ` : ''
  if (!session.row.started) return { text: where + explainMinimums(session), blockers: [] }
  if (!session.isGranting) return { text: where + BEING_UPDATED, blockers: [] }
  const obstacle = demand.obstacle(session.row.marking)
  if (!obstacle) return undefined
  const delay = explainDelay(demand, obstacle, now)
  // Time alone ends such a wait. It therefore has no blockers, and is never taken for a part of a deadlock.
  if (delay) {
    const text = isRate(session) ? delay.text : `${where}${inNetTerms(session, obstacle)}; ${delay.text}`
    return { text, blockers: [], delayMs: delay.delayMs }
  }
  const holders = holdersOf(session, obstacle.kind === 'guard' ? obstacle.guard.reads : [obstacle.arc.place])
  const named = holders.slice(0, NAMED).map(describeHolder).join(', ')
  const own = obstacle.startedBefore > 0 ? "once the request's earlier actions have started, " : ''
  const link = obstacle.kind === 'short' ? 'held by' : 'it waits for'
  const text =
    'recipe' in session.row.source
      ? inRecipeTerms(session, obstacle, named)
      : `${where}${own}${inNetTerms(session, obstacle)}${named && `; ${link} ${named}`}`
  return { text, blockers: holders.map((request) => ({ session, request })) }
}

function explainMinimums({ row, protocol }: Session): string {
  const short = [...protocol.roles.values()].filter(({ place, min }) => tokensIn(row.marking, place) < min)
  const needs = short.map(({ name, place, min }) => `${quote(name)} has ${tokensIn(row.marking, place)} of ${min}`)
  return `the session starts when every role has its minimum: ${needs.slice(0, NAMED).join(', ')}`
}

/** Describes an obstacle in terms of holders and permits, because the users of a recipe never see its places. */
function inRecipeTerms(
  { name, protocol }: Session,
  obstacle: Obstacle & { marking: Marking },
  holders: string,
): string {
  const permits = protocol.definition.params?.permits
  if (permits === undefined || obstacle.kind === 'guard') return `${quote(name)} is held by ${holders}`
  const { place, weight } = obstacle.arc
  const free = `${Math.max(0, tokensIn(obstacle.marking, place))} of ${permits} permits free`
  return `${quote(name)} has ${free} and this needs ${weight}${holders && `; held by ${holders}`}`
}

function inNetTerms({ protocol }: Session, obstacle: Obstacle & { marking: Marking }): string {
  if (obstacle.kind === 'guard') return `its guard is false: ${printable(obstacle.guard.text)}`
  const { place, weight } = obstacle.arc
  const count = tokensIn(obstacle.marking, place)
  const has = `place ${quote(protocol.net.places[place] ?? '')} has ${count} token${count === 1 ? '' : 's'}`
  if (obstacle.kind === 'short') return `${has} and needs ${weight}`
  return `${has} and must ${weight === 1 ? 'be empty' : `have fewer than ${weight}`}`
}

/**
 * Returns the oldest grants whose end changes one of the places. They are sorted by fence, because the explanation is
 * part of a replicated reply and must not depend on the order of a Map.
 */
function holdersOf(session: Session, places: number[]): Request[] {
  const affects = ([{ finish, rollback, cooldown }]: [EndRules, number]): boolean => {
    return [...finish.effect, ...rollback.effect, ...(cooldown?.arcs ?? [])].some(({ place }) => places.includes(place))
  }
  const holders = new Set<Request>()
  for (const [action, grants] of session.holders()) {
    let taken = 0
    for (const grant of session.endRulesAmong(action, grants).some(affects) ? grants : []) {
      holders.add(grant)
      if (++taken === LIMITS.blockers) break
    }
  }
  return [...holders].sort((a, b) => a.fence - b.fence).slice(0, LIMITS.blockers)
}
