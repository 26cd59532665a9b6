import type { Marking } from '../../petri/net.js'
import type { Demand } from './demand.js'
import { compareQueues, type Queue } from './queue.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'

/** The fewest and youngest grants whose end would let the session's preempting waiters start, and for whom. */
export function victimsIn(session: Session, exempt: Request | undefined): Map<Request, Request> {
  const victims = new Map<Request, Request>()
  const preempting = preemptingIn(session)
  if (preempting.length === 0) return victims
  const forecast = session.markingAfterRevoked()
  /** How many times over each action runs, without the victims. */
  const left = new Map([...session.held].map(([action, { count }]) => [action, count]))
  for (const { queue, demand } of preempting) {
    for (const { lead, members } of queue.waiters) {
      if (exempt && members.includes(exempt)) continue
      if (!demand.isEnabled(forecast)) {
        const chosen = couldFree(demand, forecast, left) && choose(demand, forecast, victims)
        if (!chosen) break
        for (const grant of chosen) {
          abort(session, grant, forecast)
          victims.set(grant, lead)
          for (const { action, count } of session.partsOf(grant)) left.set(action, (left.get(action) ?? 0) - count)
        }
      }
      demand.fire(forecast)
    }
  }
  return victims
}

/** One that must still wait in another session would lose the freed tokens to others, and revoke again and again. */
function preemptingIn(session: Session): { queue: Queue; demand: Demand }[] {
  const isReady = (queue: Queue): boolean => {
    session.dependOn(queue)
    return queue.demands.every((one) => one.preempts.length > 0 || one.isEnabled())
  }
  return session.lanes
    .values()
    .filter(({ demand }) => demand.preempts.length > 0)
    .flatMap(({ demand, queues }) => [...queues].filter(isReady).map((queue) => ({ queue, demand })))
    .sort((a, b) => compareQueues(a.queue, b.queue))
}

/** Whether revoking all that it may would be enough. It goes by counts, so that a hopeless waiter costs little. */
function couldFree(demand: Demand, forecast: Marking, left: Map<string, number>): boolean {
  const trial = [...forecast]
  for (const action of demand.preempts) demand.session.forecastEnd(action, 'abort', trial, left.get(action) ?? 0)
  return demand.isEnabled(trial)
}

function choose(demand: Demand, forecast: Marking, taken: Map<Request, Request>): Request[] | undefined {
  const { session } = demand
  const trial = [...forecast]
  const chosen: Request[] = []
  for (const grant of youngestFirst(session, demand.preempts)) {
    if (taken.has(grant)) continue
    chosen.push(grant)
    abort(session, grant, trial)
    if (!demand.isEnabled(trial)) continue
    // A younger grant may have had none of the tokens that were short.
    return chosen.reverse().filter((spared) => {
      abort(session, spared, trial, -1)
      if (demand.isEnabled(trial)) return false
      abort(session, spared, trial)
      return true
    })
  }
  return undefined
}

function* youngestFirst(session: Session, actions: string[]): Generator<Request, undefined> {
  for (let fence = Infinity; ;) {
    const [youngest] = actions
      .flatMap((action) => session.held.get(action)?.below(fence) ?? [])
      .sort((a, b) => b.fence - a.fence)
    if (!youngest) return
    yield youngest
    fence = youngest.fence
  }
}

function abort(session: Session, grant: Request, marking: Marking, times = 1): void {
  for (const { action, count } of session.partsOf(grant)) session.forecastEnd(action, 'abort', marking, times * count)
}
