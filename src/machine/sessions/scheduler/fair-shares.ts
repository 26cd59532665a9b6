import { assertDefined } from '../../../base/assert.js'
import type { Counters } from '../../core/counters.js'
import { afterGrant, type Turn } from '../../core/turns.js'
import type { Request } from '../rows.js'
import type { Session } from '../session.js'
import { Demand } from './demand.js'
import { type Flow, Flows, type Line } from './flows.js'
import { expireTurns, pauseTurn, resumeTurn } from './paused-turns.js'
import type { Waiter } from './wait-queue.js'

/**
 * The most flows of one session that a grant examines to see whether it passes them. Later grants examine the others.
 * Replicas must agree on this figure, so changing it needs a new cluster version.
 */
const FLOWS_EXAMINED = 16

/**
 * Decides which of the waiters that have a fair key have a turn, and at which position. It decides nothing else: the
 * scheduler treats these waiters like all others. "Fair shares" in the README of this folder has the numbered rules.
 */
export class FairShares {
  private readonly flows = new Flows()

  /**
   * `onTurn` is called for a request whose row has just been given a turn, and which must move up in the order. `save` is
   * called for any other change to a row.
   */
  constructor(
    private readonly counters: Counters,
    private readonly onTurn: (request: Request) => void,
    private readonly save: (request: Request) => void,
  ) {}

  /** Indexes a stored request, with whatever turn its row has. */
  restore(request: Request, key: string, priority: number, sessions: Session[]): void {
    this.flows.add(request, key, priority, sessions)
  }

  /** Adds a new request, and gives its key a turn if the key has none or has paused one (rule F1). */
  add(request: Request, key: string, priority: number, sessions: Session[]): void {
    const { session, next, latestTurn } = mainFlowOf(this.flows.add(request, key, priority, sessions))
    if (!next) return
    const resumed = resumeTurn(session.row, key, priority)
    if (resumed || latestTurn === 0) this.give(next, resumed)
  }

  /** Removes a request that stops waiting without a grant. Returns the request that takes over its turn (rule F3). */
  withdraw(request: Request): Request | undefined {
    const ending = this.remove(request)
    const next = ending?.flow.next
    if (next) this.give(next, ending.turn)
    return next?.first
  }

  /** Moves a request to the flows of another priority. The request keeps its turn, if it has one. */
  changePriority(request: Request, key: string, priority: number, sessions: Session[]): void {
    this.flows.remove(request)
    this.flows.add(request, key, priority, sessions)
  }

  /** Whether more than one key has waiters of this priority in the session. */
  hasRivalKeys(session: Session, priority: number): boolean {
    return (this.flows.in(session, priority)?.byKey.size ?? 0) > 1
  }

  /** Notes that a waiter is about to be granted. Call it for every waiter, whether or not it has a key. */
  noteGrant(waiter: Waiter): void {
    for (const { session } of waiter.queue.demands) expireTurns(session.row, waiter.position)
    if (this.flows.isEmpty) return
    for (const { session } of waiter.queue.demands) this.separateTooLarge(waiter, session)
    for (const { session } of waiter.queue.demands) this.helpPassedKeys(waiter, session)
    const { firstRequest: request, priority } = waiter
    if (!request.fair) return
    this.helpPassedLines(request)
    // The key's next waiter gets the rest of the turn, or else a new turn (rule F2).
    const ending = this.remove(request)
    if (!ending) return
    const { key, session, next } = ending.flow
    const turn = afterGrant(ending.turn, request.fair.weight)
    if (next) this.give(next, turn)
    else if (turn) pauseTurn(session.row, { key, priority, turn, roundEnd: this.counters.last('arrival') })
  }

  /**
   * Moves each passed request that is too large into a line of its own, where it keeps its turn (rule F6). The smaller
   * requests behind it could otherwise never have a turn.
   */
  private separateTooLarge({ priority, position }: Waiter, session: Session): void {
    for (const line of this.flows.in(session, priority)?.withLargeFirst.take(0, FLOWS_EXAMINED) ?? []) {
      const { first } = line
      const wait = assertDefined(first.wait, "the request's wait")
      if (assertDefined(wait.turn, "the request's turn").position >= position) break
      const sessions = line.flows.map((flow) => flow.session)
      if (!sessions.some((one) => isTooLarge(first, one))) continue
      this.flows.remove(first)
      wait.ownLine = true
      this.flows.add(first, assertDefined(first.fair, "the request's fair key").key, priority, sessions)
      this.save(first)
    }
  }

  /**
   * Gives another turn to each key whose turns the grant passes, so that a blocked request does not hide the key's
   * other requests (rule F4).
   */
  private helpPassedKeys({ queue, priority, position, firstRequest }: Waiter, session: Session): void {
    const earlier: Flow[] = []
    for (const flow of this.flows.in(session, priority)?.wantingTurn ?? []) {
      if (flow.latestTurn >= position || earlier.push(flow) === FLOWS_EXAMINED) break
    }
    for (const { key, next } of earlier) {
      const hasLaterTurn = queue.demands.some(
        (demand) => (this.flows.in(demand.session, priority)?.byKey.get(key)?.latestTurn ?? 0) > position,
      )
      if (next && !hasLaterTurn && key !== firstRequest.fair?.key) this.give(next)
    }
  }

  /**
   * Gives a turn to an earlier request of the same key that the grant passes (rule F5). Otherwise the turns that a key
   * gets in one session could keep its own semaphore busy for ever, and starve its requests that need only that.
   */
  private helpPassedLines(passer: Request): void {
    for (const flow of this.flows.lineOf(passer).flows) {
      const { next } = flow
      if (!next || next.first.arrival >= passer.arrival) continue
      const main = mainFlowOf(next)
      if (main === flow || main.latestTurn === 0) this.give(next)
    }
  }

  /**
   * Removes a request. If it had the latest turn of its main flow, that turn is returned to be handed on. An earlier
   * turn ends with its request, so the extra turns of rules F4 and F5 do not multiply a key's share.
   */
  private remove(request: Request): { flow: Flow; turn: Turn } | undefined {
    const turn = request.wait?.turn
    const flow = turn && mainFlowOf(this.flows.lineOf(request))
    const ending = flow && flow.latestTurn === turn.position ? { flow, turn } : undefined
    this.flows.remove(request)
    return ending
  }

  /** Gives a turn to the first request of a line. By default, it is a new turn at the back of the order. */
  private give(line: Line, turn: Turn = { position: this.counters.next('arrival'), used: 0 }): void {
    const { first } = line
    this.flows.changeFirst(line, () => (assertDefined(first.wait, "the request's wait").turn = turn))
    this.onTurn(first)
  }
}

/** Whether the session's forecast does not enable the request, but would if the request's counts were 1. */
function isTooLarge(request: Request, session: Session): boolean {
  // The request may ask for an action of a protocol that has been replaced.
  if (session.earlierProtocols) return false
  const forecast = assertDefined(session.queues, "the session's queues").forecast()
  const steps = session.partsOf(request)
  if (new Demand(session, steps).isEnabled(forecast)) return false
  const smallest = steps.map(({ action }) => ({ action, count: 1 }))
  return new Demand(session, smallest).isEnabled(forecast)
}

/**
 * Returns the line's flow in the session that is most contested: the one with the most waiters outside the flow, and
 * then with the most waiters. For a request that names a tenant's own semaphore and a shared one, that is the shared one.
 */
function mainFlowOf({ flows }: Line): Flow {
  const waitersIn = ({ session }: Flow): number => session.waitList?.size ?? 0
  const rivalsOf = (flow: Flow): number => waitersIn(flow) - flow.size
  return flows.reduce((main, flow) =>
    (rivalsOf(flow) - rivalsOf(main) || waitersIn(flow) - waitersIn(main)) > 0 ? flow : main,
  )
}
