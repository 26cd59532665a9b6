import { obstacleTo, tokensIn } from '../../petri/net.js'
import { printable, quote } from '../../wire/errors.js'
import { Order } from './order.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'

const HOLDERS_NAMED = 3

/** Says in a sentence why a waiter has not been granted. */
export function explainWait(session: Session, request: Request): string {
  return explainObstacle(session, request.action) ?? explainQueue(session, request, new Order(session))
}

export function explainQueue(session: Session, request: Request, order: Order): string {
  const ahead = order.reservationAgainst(request) ?? session.waiting.get(request.action)?.first ?? request
  return `${who(ahead)} is ahead in the queue, for ${quote(ahead.action)}`
}

/** Says why nobody can start the action, if that is so. */
export function explainObstacle(session: Session, action: string): string | undefined {
  const { marking, started } = session.row
  if (!started) {
    const short = [...session.protocol.roles.values()].filter(({ place, min }) => tokensIn(marking, place) < min)
    const needs = short.map(({ name, place, min }) => `${quote(name)} has ${tokensIn(marking, place)} of ${min}`)
    return `the session starts when every role has its minimum: ${needs.slice(0, HOLDERS_NAMED).join(', ')}`
  }
  const obstacle = obstacleTo(session.action(action).start, marking)
  if (!obstacle) return undefined
  if (obstacle.kind === 'guard') return `its guard is false: ${printable(obstacle.guard.text)}`
  const { place, weight } = obstacle.arc
  const count = tokensIn(marking, place)
  const has = `place ${quote(session.protocol.net.places[place] ?? '')} has ${count} token${count === 1 ? '' : 's'}`
  if (obstacle.kind === 'inhibited') return `${has} and must ${weight === 1 ? 'be empty' : `have fewer than ${weight}`}`
  const holders = holdersOf(session, place).map(
    (grant) => `${who(grant)} (fence ${grant.fence}${grant.state === 'parked' ? ', parked' : ''})`,
  )
  if ('recipe' in session.row.source) return `${quote(session.row.name)} is held by ${holders.join(', ')}`
  return `${has} and needs ${weight}${holders.length > 0 ? `; held by ${holders.join(', ')}` : ''}`
}

function who({ participant, label, lease }: Request): string {
  const name = participant ?? label
  return name === null ? `lease ${lease}` : quote(name)
}

/** The oldest few. Replies are replicated, so the choice must not depend on the order of a Map. */
function holdersOf(session: Session, place: number): Request[] {
  const holders = [...session.parked.values()].filter(({ action }) => session.action(action).takes.has(place))
  for (const [action, grants] of session.held) {
    if (!session.action(action).takes.has(place)) continue
    let named = 0
    for (const grant of grants) {
      holders.push(grant)
      if (++named === HOLDERS_NAMED) break
    }
  }
  return holders.sort((a, b) => a.fence - b.fence).slice(0, HOLDERS_NAMED)
}
