import { tokensIn } from '../../petri/net.js'
import type { RequestView, SessionSummary, SessionView } from '../../wire/views.js'
import { explainObstacle, explainQueue } from './explain.js'
import { Order } from './order.js'
import type { Request } from './rows.js'
import type { LinesByAction, Session } from './session.js'

const countOf = (lines: LinesByAction): number => [...lines.values()].reduce((sum, line) => sum + line.size, 0)
const requestsOf = (lines: LinesByAction): Request[] => [...lines.values()].flatMap((line) => [...line])
const viewOf = ({ action, participant, label, lease }: Request): RequestView => ({ action, participant, label, lease })

export function summarize(session: Session): SessionSummary {
  return {
    name: session.row.name,
    protocol: session.protocol.definition.protocol,
    participants: session.participants.size,
    holders: countOf(session.held) + session.parked.size,
    waiters: countOf(session.waiting),
  }
}

export function describe(session: Session): SessionView {
  const { name, marking, started } = session.row
  const { definition, declaredPlaces } = session.protocol
  const order = new Order(session)
  const obstacles = new Map(order.heads.map(({ action }) => [action, explainObstacle(session, action)]))
  return {
    name,
    protocol: definition.protocol,
    definition,
    started,
    marking: Object.fromEntries([...declaredPlaces].map(([place, index]) => [place, tokensIn(marking, index)])),
    participants: [...session.participants.values()]
      .sort((a, b) => a.arrival - b.arrival)
      .map((participant) => ({ name: participant.name, role: participant.role })),
    holders: [...requestsOf(session.held), ...session.parked.values()]
      .sort((a, b) => a.fence - b.fence)
      .map((grant) => ({ ...viewOf(grant), fence: grant.fence, parked: grant.state === 'parked' })),
    waiters: requestsOf(session.waiting)
      .sort(order.compare)
      .map((waiter) => ({
        ...viewOf(waiter),
        blockedBy: obstacles.get(waiter.action) ?? explainQueue(session, waiter, order),
      })),
  }
}
