import { getOrAdd } from '../../../base/collections.js'
import { SmallMap } from '../../../base/small-map.js'
import { SortedMap, SortedMultiMap } from '../../../base/sorted-map.js'
import { type TogetherGroup, sizeOf } from '../../../spec/action.js'
import type { Request } from '../rows.js'

/**
 * A party of a group. A participant counts once however many requests it has, whereas each request of a client that has
 * not enrolled is a party of its own.
 */
type Party = string | Request

const participantOf = (request: Request): string | undefined => request.parts[0]?.participant ?? undefined
const partyOf = (request: Request): Party => participantOf(request) ?? request

/** The requests for one action that wait for partners, in order of arrival. */
interface ActionRequests {
  size: number
  /** The earliest request of each party. */
  firsts: SortedMap<Request>
  byParticipant: SortedMultiMap<string, Request>
}

/**
 * The requests of one session that wait for the other members of their `together` group. These requests are in no queue
 * and reserve nothing. Once `match` finds a complete group, that group becomes one waiter.
 */
export class IncompleteGroups {
  private readonly byAction = new SmallMap<string, ActionRequests>()

  get isEmpty(): boolean {
    return this.byAction.size === 0
  }

  countOf(action: string): number {
    return this.byAction.get(action)?.size ?? 0
  }

  /** Returns the earliest request of each party that waits for the action. */
  firstsOf(action: string): SortedMap<Request> {
    return this.byAction.get(action)?.firsts ?? new SortedMap()
  }

  /** Adds the request if `change` is 1. If `change` is -1, removes the request if it is present. */
  update(action: string, request: Request, change: 1 | -1): void {
    const actionRequests = getOrAdd(this.byAction, action, () => ({
      size: 0,
      firsts: new SortedMap<Request>(),
      byParticipant: new SortedMultiMap<string, Request>(),
    }))
    const { firsts, byParticipant } = actionRequests
    const name = participantOf(request)
    const own = (): SortedMap<Request> | undefined => (name === undefined ? firsts : byParticipant.get(name))
    if (change > 0 || own()?.get(request.arrival)) actionRequests.size += change
    if (name === undefined && change > 0) firsts.add(request.arrival, request)
    else if (name === undefined) firsts.delete(request.arrival)
    else {
      firsts.delete(own()?.first?.arrival ?? 0)
      if (change > 0) byParticipant.addTo(name, request.arrival, request)
      else byParticipant.deleteFrom(name, request.arrival)
      const first = own()?.first
      if (first) firsts.add(first.arrival, first)
    }
    if (actionRequests.size === 0) this.byAction.delete(action)
  }

  hasEnoughFor({ members }: TogetherGroup): boolean {
    return members.every(({ action, count }) => this.firstsOf(action.name).size >= count)
  }

  /**
   * Returns the earliest requests of distinct parties that make up the whole group, in order of arrival. Returns
   * undefined if the waiting requests cannot complete the group.
   */
  match(group: TogetherGroup): Request[] | undefined {
    if (!this.hasEnoughFor(group)) return undefined
    const { members } = group
    // No action can need more parties to choose from than the whole group has.
    const actionRequests = members.map(({ action }) => this.firstsOf(action.name).take(-Infinity, sizeOf(group)))
    const placed = new Map<Party, { member: number; request: Request }>()
    const cursors = members.map(() => 0)
    // This is bipartite matching by augmenting paths. A party may have asked for several of the group's actions, and
    // can move to this action if another party can take over the action that it was matched with.
    const fill = (member: number, tried: Set<number>): boolean => {
      tried.add(member)
      const requests = actionRequests[member] ?? []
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
