import { getOrAdd } from '../../base/collections.js'
import { Ranked, RankedGroups } from '../../base/ranked.js'
import { SmallMap } from '../../base/small-map.js'
import { type Group, sizeOf } from '../../spec/move.js'
import type { Request } from './rows.js'

/** A participant can fill one place in a group. Each request of a client that has not enrolled counts as a party. */
type Party = string | Request

const participantOf = (request: Request): string | undefined => request.parts[0]?.participant ?? undefined
const partyOf = (request: Request): Party => participantOf(request) ?? request

/** The requests for one action, by arrival. */
interface Offers {
  size: number
  /** The earliest request of each party. */
  firsts: Ranked<Request>
  byParticipant: RankedGroups<string, Request>
}

/** The requests of one session whose `together` group is not complete. */
export class Gathering {
  private readonly byAction = new SmallMap<string, Offers>()

  get isEmpty(): boolean {
    return this.byAction.size === 0
  }

  countOf(action: string): number {
    return this.byAction.get(action)?.size ?? 0
  }

  /** The earliest request of each party that waits for the action. */
  firstsOf(action: string): Ranked<Request> {
    return this.byAction.get(action)?.firsts ?? new Ranked()
  }

  /** Adds a request for a `change` of 1. For -1 it removes the request, if that is here. */
  update(action: string, request: Request, change: 1 | -1): void {
    const offers = getOrAdd(this.byAction, action, () => ({
      size: 0,
      firsts: new Ranked<Request>(),
      byParticipant: new RankedGroups<string, Request>(),
    }))
    const { firsts, byParticipant } = offers
    const name = participantOf(request)
    const own = (): Ranked<Request> | undefined => (name === undefined ? firsts : byParticipant.get(name))
    if (change > 0 || own()?.get(request.arrival)) offers.size += change
    if (name === undefined && change > 0) firsts.add(request.arrival, request)
    else if (name === undefined) firsts.delete(request.arrival)
    else {
      firsts.delete(own()?.first?.arrival ?? 0)
      if (change > 0) byParticipant.file(name, request.arrival, request)
      else byParticipant.unfile(name, request.arrival)
      const first = own()?.first
      if (first) firsts.add(first.arrival, first)
    }
    if (offers.size === 0) this.byAction.delete(action)
  }

  hasEnoughFor({ members }: Group): boolean {
    return members.every(({ action, count }) => this.firstsOf(action.name).size >= count)
  }

  /** The earliest requests of distinct parties that complete the group, in order of arrival, if there are such. */
  gather(group: Group): Request[] | undefined {
    if (!this.hasEnoughFor(group)) return undefined
    const { members } = group
    // More parties than the whole group has could never be needed.
    const offers = members.map(({ action }) => this.firstsOf(action.name).take(-Infinity, sizeOf(group)))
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
}
