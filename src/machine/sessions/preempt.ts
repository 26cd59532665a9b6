import type { Marking } from '../../petri/net.js'
import type { Demand } from './demand.js'
import type { Dependencies } from './dependencies.js'
import type { Queue } from './queue.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'
import { compareWaiters, type Waiter } from './waiter.js'

/**
 * As multiples of the look-ahead: the preempting queues of a lane that are considered, and the times that a forecast
 * steps over waiters for whom enough has been revoked already. Later waiters preempt once those have been granted.
 */
const CONSIDERED = { queues: 4, steps: 16 }

/** A grant to revoke, and the request for which it is revoked. */
export type Victims = Map<Request, Request>

/**
 * The fewest and youngest grants whose end would let the session's preempting waiters start. The search stops at `most`
 * grants, and finds the next ones once those have been revoked. The `exempt` request preempts nobody.
 */
export function victimsIn(
  session: Session,
  dependencies: Dependencies,
  exempt: Request | undefined,
  most: number,
): Victims {
  const preempting = preemptingQueuesIn(session)
  if (preempting.length === 0) return new Map()
  const forecast = new Forecast(session, most)
  // If all of them are hopeless here, their other sessions do not matter, and need not report their changes.
  if (!preempting.some((queue) => forecast.couldStart(queue.demandIn(session)))) return new Map()
  const queues = preempting.filter((queue) => isReady(queue, session, dependencies))
  let steps = CONSIDERED.steps * (session.queues?.lookAhead ?? 0)
  for (const queue of queues) {
    const demand = queue.demandIn(session)
    const { waiters } = queue
    // The exempt request has only just arrived, so it is the last of its queue.
    let left = waiters.size - Number(exempt !== undefined && waiters.last?.members.includes(exempt))
    for (let waiter: Waiter | undefined = queue.head; waiter && left > 0;) {
      const satisfied = Math.min(left, demand.timesEnabled(forecast.marking))
      if (satisfied > 0 && steps-- <= 0) return forecast.victims
      if (satisfied === 0 && !forecast.makeRoomFor(demand, waiter.lead)) break
      if (forecast.victims.size >= most) return forecast.victims
      demand.fire(forecast.marking, satisfied || 1)
      left -= satisfied || 1
      // Several waiters were skipped without a walk. The waiter only lends its name to the revocation, so take the last.
      waiter = satisfied > 1 ? waiters.last : (waiters.above(waiter.arrival) ?? waiter)
    }
  }
  return forecast.victims
}

/** The first few queues of each lane that preempt here, in order. None if they have nobody to preempt. */
function preemptingQueuesIn(session: Session): Queue[] {
  const { queues, held } = session
  if (!queues || held.size === 0) return []
  const heads = queues.lanes
    .values()
    .flatMap(({ preempting, heads }) =>
      preempting > 0 ? heads.first(CONSIDERED.queues * queues.lookAheadInALane) : [],
    )
    .filter(({ queue }) => queue.demandIn(session).preempts.length > 0)
  if (!heads.some(({ queue }) => queue.demandIn(session).preempts.some((action) => held.has(action)))) return []
  return heads.sort(compareWaiters).map(({ queue }) => queue)
}

/** A queue that must still wait in another session would lose the freed tokens to others, and revoke again and again. */
function isReady({ demands }: Queue, session: Session, dependencies: Dependencies): boolean {
  return demands.every((demand) => {
    if (demand.preempts.length > 0) return true
    const isEnabled = demand.isEnabled()
    dependencies.add(session, demand.session, { kind: 'enabled', demand, isEnabled })
    return isEnabled
  })
}

/** The session as it will be once the revoked grants have ended, and the preempting waiters so far have started. */
class Forecast {
  readonly marking: Marking
  readonly victims: Victims = new Map()
  /** How many times over each action runs, without the victims. */
  private readonly running: Map<string, number>
  /** By action, the fence below which its grants are not victims. Victims are the youngest, so none is searched twice. */
  private readonly victimsFrom = new Map<string, number>()

  constructor(
    private readonly session: Session,
    private readonly most: number,
  ) {
    this.marking = session.markingAfterRevoked()
    this.running = new Map([...session.held].map(([action, { count }]) => [action, count]))
  }

  couldStart(demand: Demand): boolean {
    return demand.isEnabled(this.marking) || this.wouldSuffice(demand, demand.preempts)
  }

  /** Chooses victims for the demand. Returns false if no choice would be enough. */
  makeRoomFor(demand: Demand, preempter: Request): boolean {
    const { session, running } = this
    if (!this.wouldSuffice(demand, demand.preempts)) return false
    let choice = this.choose(demand, demand.preempts)
    // The youngest grants may hold nothing that is short, so a long search is repeated with only the actions that do.
    if (choice?.isCutShort) choice = this.choose(demand, this.neededAmong(demand))
    for (const grant of choice?.grants ?? []) {
      this.abort(grant, this.marking)
      this.victims.set(grant, preempter)
      for (const { action, count } of session.partsOf(grant)) running.set(action, (running.get(action) ?? 0) - count)
    }
    return choice !== undefined
  }

  /** Whether revoking all grants of these actions would be enough. It goes by counts, so a hopeless waiter costs little. */
  private wouldSuffice(demand: Demand, actions: string[]): boolean {
    const trial = [...this.marking]
    for (const action of actions) this.session.forecastEnd(action, 'abort', trial, this.running.get(action) ?? 0)
    return demand.isEnabled(trial)
  }

  private neededAmong(demand: Demand): string[] {
    return demand.preempts.reduce((needed, action) => {
      const others = needed.filter((other) => other !== action)
      return this.wouldSuffice(demand, others) ? others : needed
    }, demand.preempts)
  }

  private choose(demand: Demand, actions: string[]): { grants: Request[]; isCutShort: boolean } | undefined {
    const trial = [...this.marking]
    const chosen: Request[] = []
    for (const grant of this.youngestFirst(actions)) {
      if (chosen.length >= this.most) return { grants: chosen, isCutShort: true }
      chosen.push(grant)
      this.abort(grant, trial)
      if (!demand.isEnabled(trial)) continue
      // A younger grant may have had none of the tokens that were short.
      const grants = chosen.reverse().filter((spared) => {
        this.abort(spared, trial, -1)
        if (demand.isEnabled(trial)) return false
        this.abort(spared, trial)
        return true
      })
      return { grants, isCutShort: false }
    }
    return undefined
  }

  /** The grants of these actions that are not victims yet. */
  private *youngestFirst(actions: string[]): Generator<Request, undefined> {
    for (let fence = Infinity; ;) {
      const [youngest] = actions
        .flatMap((action) => this.youngestOf(action, fence) ?? [])
        .sort((a, b) => b.fence - a.fence)
      if (!youngest) return
      if (!this.victims.has(youngest)) yield youngest
      fence = youngest.fence
    }
  }

  private youngestOf(action: string, below: number): Request | undefined {
    const grants = this.session.held.get(action)
    let from = this.victimsFrom.get(action) ?? Infinity
    for (let grant; (grant = grants?.below(from)) && this.victims.has(grant);) from = grant.fence
    this.victimsFrom.set(action, from)
    return grants?.below(Math.min(from, below))
  }

  private abort(grant: Request, marking: Marking, times = 1): void {
    const { session } = this
    for (const { action, count } of session.partsOf(grant)) session.forecastEnd(action, 'abort', marking, times * count)
  }
}
