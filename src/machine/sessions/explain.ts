import { present } from '../../base/assert.js'
import { tokensIn } from '../../petri/net.js'
import type { Group } from '../../spec/move.js'
import { printable, quote } from '../../wire/errors.js'
import { LIMITS } from '../../wire/limits.js'
import type { Demand } from './demand.js'
import type { Directory } from './directory.js'
import type { Order } from './order.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'
import type { Waiting } from './waiting.js'

const NAMED = 3

/** Why a request has not been granted, in a sentence, and who stands in its way. */
export interface Explanation {
  text: string
  blockers: { session: Session; request: Request }[]
}

export function explainWait(directory: Directory, waiting: Waiting, request: Request, order: Order): Explanation {
  const waiter = waiting.waiterOf(request)
  if (!waiter) {
    const session = present(directory.sessionsOf(request)[0], 'its session')
    return { text: explainGathering(session, present(waiting.groupOf(request), 'its group')), blockers: [] }
  }
  const { queue } = waiter
  const obstacles = queue.demands.flatMap((demand) => explainObstacle(demand, queue.spansSessions) ?? [])
  if (obstacles.length > 0) {
    const texts = obstacles.slice(0, NAMED).map(({ text }) => text)
    return { text: texts.join('; and '), blockers: obstacles.flatMap(({ blockers }) => blockers) }
  }
  const { head, demands, home } = order.blockerOf(waiter) ?? queue
  const session =
    demands.find((theirs) => queue.demands.some((ours) => ours.session === theirs.session))?.session ?? home
  const action = quote(session.partsOf(head.lead)[0]?.action ?? '')
  const text = `${who(head.lead)} is ahead in the queue, for ${action}${queue.spansSessions ? ` in ${quote(session.name)}` : ''}`
  return { text, blockers: [{ session, request: head.lead }] }
}

export function who({ parts, label, owner, lease }: Request): string {
  const name = parts.find(({ participant }) => participant !== null)?.participant ?? label ?? owner
  return name === null ? `lease ${lease}` : quote(name)
}

function explainGathering({ gathering }: Session, { members }: Group): string {
  const short = members.flatMap(({ action: { name }, count }) => {
    const waiting = gathering.get(name)?.size ?? 0
    return waiting < count ? `${quote(name)} has ${waiting} of ${count} waiting` : []
  })
  return `it starts together with others: ${short.slice(0, NAMED).join(', ') || 'they must be distinct participants'}`
}

function explainObstacle(demand: Demand, amongSessions: boolean): Explanation | undefined {
  const { session } = demand
  const { row, protocol } = session
  const where = amongSessions ? `in ${quote(session.name)}, ` : ''
  if (!row.started) {
    const short = [...protocol.roles.values()].filter(({ place, min }) => tokensIn(row.marking, place) < min)
    const needs = short.map(({ name, place, min }) => `${quote(name)} has ${tokensIn(row.marking, place)} of ${min}`)
    return {
      text: `${where}the session starts when every role has its minimum: ${needs.slice(0, NAMED).join(', ')}`,
      blockers: [],
    }
  }
  const obstacle = demand.obstacle(row.marking)
  if (!obstacle) return undefined
  const places = obstacle.kind === 'guard' ? obstacle.guard.reads : [obstacle.arc.place]
  const holders = holdersOf(session, places)
  const blockers = holders.map((request) => ({ session, request }))
  const named = holders
    .slice(0, NAMED)
    .map((grant) => `${who(grant)} (fence ${grant.fence}${grant.state === 'parked' ? ', parked' : ''})`)
    .join(', ')
  const withHolders = (text: string, link: string): Explanation => ({
    text: `${where}${text}${named && `; ${link} ${named}`}`,
    blockers,
  })
  const ofRecipe = 'recipe' in row.source
  if (ofRecipe && protocol.definition.params?.permits === undefined) {
    return { text: `${quote(session.name)} is held by ${named}`, blockers }
  }
  if (obstacle.kind === 'guard')
    return withHolders(`its guard is false: ${printable(obstacle.guard.text)}`, 'it waits for')
  const { place, weight } = obstacle.arc
  const count = tokensIn(obstacle.marking, place)
  if (ofRecipe) {
    const free = `${Math.max(0, count)} of ${protocol.definition.params?.permits} permits free`
    return {
      text: `${quote(session.name)} has ${free} and this needs ${weight}${named && `; held by ${named}`}`,
      blockers,
    }
  }
  const has = `place ${quote(protocol.net.places[place] ?? '')} has ${count} token${count === 1 ? '' : 's'}`
  if (obstacle.kind === 'short') return withHolders(`${has} and needs ${weight}`, 'held by')
  return withHolders(`${has} and must ${weight === 1 ? 'be empty' : `have fewer than ${weight}`}`, 'it waits for')
}

/** The oldest grants whose end changes one of the places. Replies are replicated, so no Map's order may matter. */
function holdersOf(session: Session, places: number[]): Request[] {
  const affects = (name: string): boolean => {
    const { finish, rollback } = session.action(name)
    return [...finish.effect, ...rollback.effect].some(({ place }) => places.includes(place))
  }
  const parked = [...session.parked.values()]
  const holders = new Set(parked.filter((grant) => session.partsOf(grant).some(({ action }) => affects(action))))
  for (const [action, grants] of session.held) {
    let taken = 0
    for (const grant of affects(action) ? grants : []) {
      holders.add(grant)
      if (++taken === LIMITS.blockers) break
    }
  }
  return [...holders].sort((a, b) => a.fence - b.fence).slice(0, LIMITS.blockers)
}
