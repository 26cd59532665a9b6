import { assemble } from '../../api/assemble.js'
import type { EncodedLeader } from '../../api/elections.js'
import type { ListItems, ListQueryOf, WithQueuePosition, Sectioned, Sections } from '../../api/lists.js'
import { NO_SESSION, type PictureLists, type SessionPicture } from '../../api/pictures.js'
import type { QuotaView } from '../../api/quotas.js'
import type {
  FairKeyView,
  HeldAction,
  RequestView,
  SessionCounts,
  SessionSummary,
  SessionView,
  WaitView,
} from '../../api/views/sessions.js'
import type { LimitUsage } from '../../api/views/usage.js'
import { assertDefined } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import type { SortedList } from '../../base/sorted-list.js'
import { isEnabled, tokensIn } from '../../petri/net.js'
import {
  above,
  allOf,
  entriesOf,
  keyAt,
  type Listing,
  merged,
  sectionedListing,
  singleListing,
} from '../core/listing.js'
import { requestKeyOf } from '../core/recalls.js'
import { leaderOf } from './elections.js'
import { type Explanation, explainWait } from './explain.js'
import { identityOf } from './identity.js'
import { hasLease } from './request-table.js'
import { revocationOf } from './revocation-view.js'
import type { RequestPart, Participant, Request } from './rows.js'
import { ReservationRules } from './scheduler/reservation-rules.js'
import type { WaitQueue } from './scheduler/wait-queue.js'
import type { WaitQueues } from './scheduler/wait-queues.js'
import { searchSessions } from './search.js'
import type { Session } from './session.js'
import type { SessionTable } from './session-table.js'
import { describeUsage, listLoads, listUsage, type RankedSession, type SessionLoad, type UsageFilter } from './usage.js'

/** Whether the caller's token covers a session. */
type IsVisible = (name: string) => boolean

export type PictureItem = Sectioned<{ [List in keyof PictureLists]: PictureLists[List][number] }>

export function pictureListsOf(items: PictureItem[]): PictureLists {
  const lists: PictureLists = { participants: [], running: [] }
  for (const item of items) {
    if (item.section === 'participants') lists.participants.push(item.value)
    else lists.running.push(item.value)
  }
  return lists
}

const reasonOf = ({ text, delayMs }: Explanation): Pick<WaitView, 'blockedBy' | 'delayMs'> =>
  delayMs === undefined ? { blockedBy: text } : { blockedBy: text, delayMs }

const fenceOf = ({ fence }: Request): number => fence

/** Returns the request's fair key and its own priority, each only if the request was made with it. */
function orderOptionsOf({ fair, priority }: Request): Pick<RequestView, 'fair' | 'priority'> {
  return { ...(fair && { fair }), ...(priority !== undefined && { priority }) }
}

function viewOf(request: Request, { action, participant, count }: RequestPart): RequestView {
  const { label, owner, lease } = request
  return {
    action,
    participant,
    label,
    lease: hasLease(request) ? lease : null,
    count,
    owner,
    ...identityOf(request),
    ...orderOptionsOf(request),
  }
}

const blockerOf = ({ session, request: other }: Explanation['blockers'][number]): WaitView['blockers'][number] => ({
  ...viewOf(other, assertDefined(session.partsOf(other)[0], 'its part')),
  id: requestKeyOf(other),
  session: session.name,
  fence: other.state === 'waiting' ? null : other.fence,
  parked: other.state === 'parked',
})

function listByArrival<Source extends { arrival: number }, Item>(
  list: SortedList<Source> | undefined,
  itemsOf: (source: Source) => Item[],
): Listing<Item> {
  return (after) => {
    const last = keyAt(after, 0, -Infinity)
    return entriesOf(list?.from(({ arrival }) => arrival <= last) ?? [], ({ arrival }) => [arrival], itemsOf)
  }
}

/** Lists a session's held and parked grants, in order of fence. */
function listGrants<Item>(session: Session | undefined, itemsOf: (grant: Request) => Item[]): Listing<Item> {
  return (after) => {
    const lists = session?.holders().map(([, grants]) => above(grants, keyAt(after, 0, -Infinity), fenceOf)) ?? []
    return entriesOf(merged(lists, fenceOf), ({ fence }) => [fence], itemsOf)
  }
}

function listFairKeys({ fairKeys }: Session): Listing<FairKeyView> {
  return (after) => {
    const last = keyAt(after, 0, '')
    return entriesOf(
      fairKeys?.from(({ key }) => after.length > 0 && key <= last) ?? [],
      ({ key }) => [key],
      (counts) => [{ ...counts }],
    )
  }
}

function summaryOf({ name, protocol, participants, holderCount, waiterCount, row }: Session): SessionSummary {
  return {
    name,
    protocol: protocol.definition.protocol,
    participants: participants.size,
    holders: holderCount,
    waiters: waiterCount,
    overrides: row.overrides,
    closing: row.closing,
  }
}

function countsOf(session: Session): SessionCounts {
  const actions = new Map<string, SessionCounts['actions'][string]>()
  for (const [action, { first, size }] of session.holders())
    getOrAdd(actions, action, () => ({ running: 0, parked: 0 }))[first?.state === 'parked' ? 'parked' : 'running'] +=
      size
  const { participants, holders, waiters } = summaryOf(session)
  return { participants, holders, waiters, actions: Object.fromEntries(actions) }
}

function headOf(session: Session): Sections['session']['head'] {
  const { name, marking, started, overrides, closing, source } = session.row
  const { definition, declaredPlaces } = session.protocol
  return {
    name,
    protocol: definition.protocol,
    definition,
    started,
    overrides,
    closing,
    ...('quota' in source && { quota: source.quota }),
    marking: Object.fromEntries([...declaredPlaces].map(([place, index]) => [place, tokensIn(marking, index)])),
    counts: countsOf(session),
  }
}

/**
 * Everything that code outside the machine can read of sessions. A listing caches what it has worked out, so it must be
 * used for only one page.
 */
export class SessionViews {
  constructor(
    private readonly sessionTable: SessionTable,
    private readonly waitQueues: WaitQueues,
    private readonly channelsOf: (session: Session) => SessionPicture['channels'],
  ) {}

  listSessions(query: Omit<ListQueryOf<'sessions'>, 'type'>, isVisible: IsVisible): Listing<SessionSummary> {
    const { contains = '', search, after: start = '' } = query
    const listing = searchSessions(this.sessionTable.sorted, search, (session) =>
      session.name.includes(contains) && isVisible(session.name) ? () => [summaryOf(session)] : undefined,
    )
    return (after) => listing(after.length > 0 ? after : [start])
  }

  listSession(name: string, isVisible: IsVisible, section?: string): Listing<ListItems['session']> {
    const session = this.sessionTable.find(name)
    const explain = this.explainer(isVisible)
    const holdersOf = (grant: Request): SessionView['holders'] => {
      const state = {
        fence: grant.fence,
        parked: grant.state === 'parked',
        waitedMs: grant.waitedMs ?? null,
        ...revocationOf(grant, this.sessionTable.calendar),
      }
      const alsoHolds = this.heldActions(grant, (other) => other !== name && isVisible(other))
      // Only the first entry has the list, because repeating it for each action could make one grant megabytes long.
      return session
        .partsOf(grant)
        .map((part, index) => ({ ...viewOf(grant, part), ...state, alsoHolds: index === 0 ? alsoHolds : [] }))
    }
    const waitersOf = (request: Request): Sections['session']['waiters'][] => {
      const explanation = explain(request)
      const blockedIn = explanation.sessions?.filter((other) => other !== name) ?? []
      const about = {
        id: requestKeyOf(request),
        ...reasonOf(explanation),
        ...(blockedIn.length > 0 && { blockedIn }),
        place: this.queuePositionOf(request),
      }
      return session.partsOf(request).map((part) => ({ ...viewOf(request, part), ...about }))
    }
    // Holders come before waiters, so that a request that is granted between two pages does not appear as both.
    return sectionedListing<Sections['session']>(
      {
        head: singleListing(() => headOf(session)),
        participants: this.listParticipants(name, ({ name: participant, role }) => [{ name: participant, role }]),
        holders: listGrants(session, holdersOf),
        waiters: listByArrival(session.waitList, waitersOf),
        fairKeys: listFairKeys(session),
      },
      section,
    )
  }

  listUsage(filter: UsageFilter): Listing<RankedSession> {
    return listUsage(this.sessionTable.sorted, filter)
  }

  describeUsage(names: string[], order: UsageFilter['order']): LimitUsage[] {
    return describeUsage(
      names.flatMap((name) => this.sessionTable.get(name) ?? []),
      order,
    )
  }

  listLoads(): Listing<SessionLoad> {
    return listLoads(this.sessionTable.sorted)
  }

  listQuotas(isVisible: IsVisible): Listing<QuotaView> {
    return this.sessionTable.quotaTable.list(isVisible)
  }

  /** Lists a session's participants in order of arrival. The list is empty if the session does not exist. */
  listParticipants<Item>(session: string, itemsOf: (participant: Participant) => Item[]): Listing<Item> {
    return listByArrival(this.sessionTable.get(session)?.participantList, itemsOf)
  }

  listWaits(query: Omit<ListQueryOf<'waits'>, 'type'>, isVisible: IsVisible): Listing<ListItems['waits']> {
    const { label, session: name } = query
    const leases = new Set(query.alsoLeases)
    const matches = (request: Request): boolean =>
      leases.has(request.lease) ||
      ((label ?? request.label) === request.label && request.parts.some(({ session }) => (name ?? session) === session))
    const explain = this.explainer(isVisible)
    // The waits of one queue share an explanation, whose blockers are then described once.
    const described = new Map<Explanation['blockers'], WaitView['blockers']>()
    const describe = (request: Request): ListItems['waits'] => {
      const explanation = explain(request)
      const { blockers } = explanation
      return {
        id: requestKeyOf(request),
        label: request.label,
        lease: request.lease,
        ...identityOf(request),
        ...orderOptionsOf(request),
        // An answer may be sent in a later turn, and a request's parts change when its grant is orphaned.
        asks: request.parts.map((part) => ({ ...part })),
        ...reasonOf(explanation),
        blockers: getOrAdd(described, blockers, () => blockers.map(blockerOf)),
        place: this.queuePositionOf(request),
      }
    }
    const candidates =
      name === undefined || leases.size > 0 ? this.waitQueues.sorted : this.sessionTable.get(name)?.waitList
    return listByArrival(candidates, (request) =>
      matches(request) && request.parts.every(({ session }) => isVisible(session)) ? [describe(request)] : [],
    )
  }

  /**
   * Returns a watcher's picture of a session, with its lists left empty. The session may not exist, as when a lock is
   * idle.
   */
  pictureHead(name: string): SessionPicture {
    const session = this.sessionTable.get(name)
    if (!session) return NO_SESSION
    const actions = [...session.protocol.actions.keys()]
    return { ...NO_SESSION, exists: true, actions, enabled: this.enabled(name), channels: this.channelsOf(session) }
  }

  listPicture(name: string): Listing<PictureItem> {
    const session = this.sessionTable.get(name)
    const runningOf = (grant: Request): PictureLists['running'] => {
      const { label, fence, state } = grant
      const parts = state === 'held' ? (session?.partsOf(grant) ?? []) : []
      return parts.map(({ action, participant }) => ({ action, participant, label, fence, ...identityOf(grant) }))
    }
    return sectionedListing({
      participants: this.listParticipants(name, ({ name: participant, role }) => [{ name: participant, role }]),
      running: listGrants(session, runningOf),
    })
  }

  channelsIn(name: string): SessionPicture['channels'] {
    return this.channelsOf(this.sessionTable.find(name))
  }

  enabled(name: string): SessionPicture['enabled'] {
    const session = this.sessionTable.get(name)
    if (!session?.row.started || session.row.closing) return []
    const actions = [...session.protocol.actions.values()]
    return actions
      .filter((action) => isEnabled((action.group ?? action).start, session.row.marking))
      .map((one) => ({ action: one.name, roles: one.roles ?? null }))
  }

  // The next four methods build a whole answer in one step. They are for inspecting a machine that serves no clients.

  list(): SessionSummary[] {
    return allOf(this.listSessions({}, () => true))
  }

  describe(name: string): SessionView {
    return assemble('session', allOf(this.listSession(name, () => true)))
  }

  waits(): WaitView[] {
    return assemble('waits', allOf(this.listWaits({}, () => true)))
  }

  picture(name: string): SessionPicture {
    return { ...this.pictureHead(name), ...pictureListsOf(allOf(this.listPicture(name))) }
  }

  /** A request names at most `LIMITS.targets` actions, which bounds the length of this list. */
  private heldActions(grant: Request, isListed: IsVisible): HeldAction[] {
    return grant.parts
      .filter(({ session }) => isListed(session))
      .map((part) => ({
        session: part.session,
        action: part.action,
        onAbort: this.sessionTable.find(part.session).endRulesOf(grant, part).onAbort,
      }))
  }

  private queuePositionOf(request: Request): WithQueuePosition['place'] {
    const waiter = this.waitQueues.waiterOf(request)
    return waiter ? { priority: waiter.queue.priority, number: waiter.position } : null
  }

  /**
   * Returns a function that explains waits. All the waiters of a queue that is short of tokens share one explanation.
   */
  private explainer(isVisible: IsVisible): (request: Request) => Explanation {
    const rules = new ReservationRules()
    const ofQueue = new Map<WaitQueue, Explanation>()
    return (request) => {
      const explain = (): Explanation => explainWait(this.sessionTable, this.waitQueues, request, rules, isVisible)
      const queue = this.waitQueues.waiterOf(request)?.queue
      const isShort = queue && (ofQueue.has(queue) || queue.demands.some((demand) => !demand.isEnabled()))
      return isShort ? getOrAdd(ofQueue, queue, explain) : explain()
    }
  }

  leaderOf(election: string): EncodedLeader | null {
    return leaderOf(this.sessionTable.get(`election/${election}`))
  }
}
