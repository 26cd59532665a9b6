import { fire, type Marking } from '../../petri/net.js'
import type { Demand } from './demand.js'
import { compareQueues, type Queue } from './queue.js'
import type { Ending, Request } from './rows.js'
import type { Session } from './session.js'

/** The fewest and youngest grants whose end would let the session's preempting waiters start, and for whom. */
export function victimsIn(session: Session, exempt: Request | undefined): Map<Request, Request> {
  const victims = new Map<Request, Request>()
  const forecast = [...session.row.marking]
  for (const grant of session.revoked) end(session, grant, grant.hold?.revokedAs ?? 'abort', forecast)
  for (const { queue, demand } of preemptingIn(session)) {
    for (const { lead, members } of queue.waiters) {
      if (exempt && members.includes(exempt)) continue
      const chosen = choose(demand, forecast, (grant) => !victims.has(grant) && !session.revoked.has(grant))
      if (!chosen) break
      for (const grant of chosen) {
        end(session, grant, 'abort', forecast)
        victims.set(grant, lead)
      }
      demand.fire(forecast)
    }
  }
  return victims
}

/** One that must still wait in another session would lose the freed tokens to others, and revoke again and again. */
function preemptingIn(session: Session): { queue: Queue; demand: Demand }[] {
  const isReady = ({ demands }: Queue): boolean => demands.every((one) => one.preempts.length > 0 || one.isEnabled())
  return [...session.lanes.values()]
    .filter(({ demand }) => demand.preempts.length > 0)
    .flatMap(({ demand, queues }) => [...queues].filter(isReady).map((queue) => ({ queue, demand })))
    .sort((a, b) => compareQueues(a.queue, b.queue))
}

/** Undefined if revoking all that it may would not be enough. */
function choose(demand: Demand, forecast: Marking, isFree: (grant: Request) => boolean): Request[] | undefined {
  const { session } = demand
  if (demand.isEnabled(forecast)) return []
  const trial = [...forecast]
  const chosen: Request[] = []
  for (const grant of youngestFirst(session, demand.preempts)) {
    if (!isFree(grant)) continue
    chosen.push(grant)
    end(session, grant, 'abort', trial)
    if (!demand.isEnabled(trial)) continue
    // A younger grant may have had none of the tokens that were short.
    return chosen.reverse().filter((spared) => {
      end(session, spared, 'abort', trial, -1)
      if (demand.isEnabled(trial)) return false
      end(session, spared, 'abort', trial)
      return true
    })
  }
  return undefined
}

function* youngestFirst(session: Session, actions: string[]): Generator<Request, undefined> {
  const walks = actions.flatMap((action) => session.held.get(action)?.reversed() ?? [])
  for (let fronts = walks.map((walk) => walk.next().value); ;) {
    const youngest = fronts.reduce((a, b) => ((b?.fence ?? 0) > (a?.fence ?? 0) ? b : a), undefined)
    if (!youngest) return
    yield youngest
    fronts = fronts.map((front, at) => (front === youngest ? walks[at]?.next().value : front))
  }
}

function end(session: Session, grant: Request, as: Ending, marking: Marking, times = 1): void {
  for (const { action: name, count } of session.partsOf(grant)) {
    const action = session.action(name)
    const ending = as === 'abort' ? action.onAbort : as
    if (ending !== 'park') fire(action[ending], marking, times * count)
  }
}
