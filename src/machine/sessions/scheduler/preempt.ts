import type { Marking } from '../../../petri/net.js'
import type { EndRules } from '../../../spec/carry-over.js'
import type { Request } from '../rows.js'
import type { Session } from '../session.js'
import type { Demand } from './demand.js'
import type { Dependencies } from './dependencies.js'
import { compareWaiters } from './service-order.js'
import { queuesOf } from './session-queues.js'
import type { Waiter, WaitQueue } from './wait-queue.js'

/**
 * Two bounds on the search for victims, as multiples of the look-ahead. `queues` bounds the preempting queues of a
 * bucket that are considered. `steps` bounds how often the search steps over waiters for which enough has been revoked
 * already. The waiters beyond these bounds preempt once the earlier ones have been granted.
 */
const CONSIDERED = { queues: 4, steps: 16 }

/** Maps each grant that is to be revoked to the request for which it is revoked. */
export type Victims = Map<Request, Request>

/**
 * Chooses the grants to revoke so that the session's preempting waiters can start. It prefers the youngest grants, and
 * spares any that are not needed. The search stops at `maxCount` grants, and finds the next ones once those have been
 * revoked. The `exempt` request preempts nobody.
 */
export function victimsIn(
  session: Session,
  dependencies: Dependencies,
  exempt: Request | undefined,
  maxCount: number,
): Victims {
  const preempting = preemptingQueuesIn(session)
  if (preempting.length === 0) return new Map()
  const forecast = new PreemptionForecast(session, maxCount)
  // If no revocation could enable any of the queues here, their other sessions do not matter and no dependency is
  // recorded.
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
      if (satisfied === 0 && !forecast.makeRoomFor(demand, waiter.firstRequest)) break
      if (forecast.victims.size >= maxCount) return forecast.victims
      demand.fire(forecast.marking, satisfied || 1)
      left -= satisfied || 1
      // When several waiters are skipped at once, the exact next one is unknown. The waiter only lends its name to the
      // message of the revocation, so the last waiter of the queue serves.
      waiter = satisfied > 1 ? waiters.last : (waiters.above(waiter.arrival) ?? waiter)
    }
  }
  return forecast.victims
}

/**
 * Returns the first few preempting queues of each bucket in the order of service, or none if no grant could be their
 * victim.
 */
function preemptingQueuesIn(session: Session): WaitQueue[] {
  const queues = queuesOf(session)
  const { held } = session
  if (!queues || held.size === 0 || session.earlierProtocols) return []
  const heads = queues.buckets
    .values()
    .flatMap(({ preempting, heads }) =>
      preempting > 0 ? heads.first(CONSIDERED.queues * queues.lookAheadPerBucket) : [],
    )
    .filter(({ queue }) => queue.demandIn(session).preempts.length > 0)
  if (!heads.some(({ queue }) => queue.demandIn(session).preempts.some((action) => held.has(action)))) return []
  return heads.sort(compareWaiters).map(({ queue }) => queue)
}

/**
 * Whether each of the queue's demands either is enabled or can preempt. A queue that must still wait in another session
 * may not preempt, because:
 *
 * 1. The queue would revoke a grant here, and still could not start.
 * 2. Another waiter would take the freed tokens.
 * 3. The queue would revoke that grant too, and so on without end.
 */
function isReady({ demands }: WaitQueue, session: Session, dependencies: Dependencies): boolean {
  return demands.every((demand) => {
    if (demand.preempts.length > 0) return true
    const isEnabled = demand.isEnabled()
    dependencies.add(session, demand.session, { kind: 'enabled', demand, isEnabled })
    return isEnabled
  })
}

/**
 * A simulation of the session as it will be once the revoked grants and the chosen victims have ended, and the
 * preempting waiters that have been considered so far have started.
 */
class PreemptionForecast {
  readonly marking: Marking
  readonly victims: Victims = new Map()
  /** The total counts with which each action is running under each of its rules, leaving out the victims. */
  private readonly running: Map<string, Map<EndRules, number>>
  /**
   * For each action, a fence from which on all its grants are victims already, so that no search visits those grants
   * again.
   */
  private readonly victimsFrom = new Map<string, number>()

  constructor(
    private readonly session: Session,
    private readonly maxCount: number,
  ) {
    this.marking = session.markingAfterRevoked()
    this.running = new Map(
      [...session.held].map(([action, holders]) => [action, new Map(session.endRulesAmong(action, holders))]),
    )
  }

  /** Whether the demand is enabled already, or would be if every grant that it may preempt were revoked. */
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
      for (const part of session.partsOf(grant)) {
        const [counts, rules] = [running.get(part.action), session.endRulesOf(grant, part)]
        counts?.set(rules, (counts.get(rules) ?? 0) - part.count)
      }
    }
    return choice !== undefined
  }

  /**
   * Whether revoking all grants of these actions would enable the demand. The test uses the total counts and not the
   * single grants, so a waiter that cannot be helped costs little.
   */
  private wouldSuffice(demand: Demand, actions: string[]): boolean {
    const trial = [...this.marking]
    for (const action of actions) {
      for (const [rules, count] of this.running.get(action) ?? [])
        this.session.forecastEnd(rules, 'abort', trial, count)
    }
    return demand.isEnabled(trial)
  }

  /** Returns the demand's `preempts` without the actions whose grants need not be revoked for it. */
  private neededAmong(demand: Demand): string[] {
    return demand.preempts.reduce((needed, action) => {
      const others = needed.filter((other) => other !== action)
      return this.wouldSuffice(demand, others) ? others : needed
    }, demand.preempts)
  }

  /** Takes grants from the youngest on until the demand is enabled, and then spares those that made no difference. */
  private choose(demand: Demand, actions: string[]): { grants: Request[]; isCutShort: boolean } | undefined {
    const trial = [...this.marking]
    const chosen: Request[] = []
    for (const grant of this.youngestFirst(actions)) {
      if (chosen.length >= this.maxCount) return { grants: chosen, isCutShort: true }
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

  /** Yields the grants of these actions that are not victims yet, beginning with the youngest. */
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
    for (const part of session.partsOf(grant))
      session.forecastEnd(session.endRulesOf(grant, part), 'abort', marking, times * part.count)
  }
}
