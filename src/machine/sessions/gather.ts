import type { Group } from '../../spec/move.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'

/** A participant can fill one place in a group. Each request of a client that has not enrolled counts as a party. */
type Party = string | Request

const partyOf = (request: Request): Party => request.parts[0]?.participant ?? request

/** The earliest requests of distinct parties that complete the group, in order of arrival, if there are such. */
export function gather(session: Session, { members }: Group): Request[] | undefined {
  if (members.some(({ action, count }) => (session.gathering.get(action.name)?.size ?? 0) < count)) return undefined
  const size = members.reduce((sum, { count }) => sum + count, 0)
  const offers = members.map(({ action }) => firstOfEachParty(session.gathering.get(action.name) ?? [], size))
  const placed = new Map<Party, { member: number; request: Request }>()
  const cursors = members.map(() => 0)

  // Bipartite matching: a party that could serve here may have to hand the place that it has to someone else.
  const fill = (member: number, tried: Set<number>): boolean => {
    tried.add(member)
    const requests = offers[member] ?? []
    const place = (request: Request): boolean => Boolean(placed.set(partyOf(request), { member, request }))
    for (let at = cursors[member] ?? 0, request; (request = requests[at]); cursors[member] = ++at) {
      if (!placed.has(partyOf(request))) return place(request)
    }
    return requests.some((request) => {
      const other = placed.get(partyOf(request))?.member ?? member
      return !tried.has(other) && fill(other, tried) && place(request)
    })
  }

  for (const [member, { count }] of members.entries()) {
    for (let filled = 0; filled < count; filled++) if (!fill(member, new Set())) return undefined
  }
  return [...placed.values()].map(({ request }) => request).sort((a, b) => a.arrival - b.arrival)
}

/** More than `limit`, the size of the whole group, could never be needed. */
function firstOfEachParty(requests: Iterable<Request>, limit: number): Request[] {
  const firsts = new Map<Party, Request>()
  for (const request of requests) {
    if (!firsts.has(partyOf(request))) firsts.set(partyOf(request), request)
    if (firsts.size === limit) break
  }
  return [...firsts.values()]
}
