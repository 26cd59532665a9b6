// Lists the sessions in use, each with the rank by which the reader picks the most stuck ones.
import type { UsageQuery } from '../../api/usage.js'
import type { LimitUsage } from '../../api/views/usage.js'
import type { SortedList } from '../../base/sorted-list.js'
import { tokensIn } from '../../petri/net.js'
import { isoOf } from '../core/calendar.js'
import { entriesOf, keyAt, type Listing } from '../core/listing.js'
import { identityOf } from './identity.js'
import { isRate, termsOf } from './rate-terms.js'
import { hasLease } from './request-table.js'
import type { Request } from './rows.js'
import { searchSessions } from './search.js'
import type { Session } from './session.js'

/** Ranks are compared number by number, and the lower one comes first. */
export type Rank = number[]

export interface RankedSession {
  rank: Rank
  name: string
}

export interface UsageFilter extends Pick<UsageQuery, 'search' | 'order'> {
  isVisible: (session: string) => boolean
  /** Sessions that do not come before this rank are left out. */
  cutoff: Rank | undefined
}

/** A request from cluster version 1 has no date, and is older than all that have one. */
const UNDATED = -Number.MAX_SAFE_INTEGER
const LAST = Number.MAX_SAFE_INTEGER

export function compareRanks(a: Rank, b: Rank): number {
  for (let at = 0; at < a.length; at++) if (a[at] !== b[at]) return (a[at] ?? 0) - (b[at] ?? 0)
  return 0
}

const recipeOf = ({ row: { source } }: Session): string | undefined => ('recipe' in source ? source.recipe : undefined)

/** Whether the waiters want something to happen. The candidates of an election that has a leader are only standing by. */
const isContended = (session: Session): boolean =>
  session.waiterCount > 0 && !(recipeOf(session) === 'election' && session.holderCount > 0)

function oldestGrantOf(session: Session): Request | undefined {
  let oldest: Request | undefined
  for (const [, { first }] of session.holders()) if (first && first.fence < (oldest?.fence ?? Infinity)) oldest = first
  return oldest
}

function fillOf(session: Session): Pick<LimitUsage, 'inUse' | 'capacity'> {
  const recipe = recipeOf(session)
  if (recipe === 'rate') {
    const { limit, available } = termsOf(session)
    return { inUse: limit - tokensIn(session.row.marking, available), capacity: limit }
  }
  if (recipe !== 'semaphore')
    return { inUse: session.holderCount, capacity: recipe === 'lock' || recipe === 'election' ? 1 : null }
  const inUse = session.holders().reduce((sum, [, { count }]) => sum + count, 0)
  return { inUse, capacity: Number(session.protocol.definition.params?.permits) }
}

/** The default order is by the start of the stall, then of the oldest wait, and then of the oldest hold. */
function rankOf(session: Session, order: UsageFilter['order']): Rank {
  const grant = oldestGrantOf(session)
  const [held, fence] = grant ? [grant.since ?? UNDATED, grant.fence] : [LAST, LAST]
  const waiter = isContended(session) ? session.waitList?.first : undefined
  // Time alone ends a wait for a rate, so a rate comes after every queue that a holder can block.
  const stalledSince = isRate(session) ? LAST - 1 : (session.row.stalledSince ?? UNDATED)
  const [stalled, arrival] = waiter ? [stalledSince, waiter.arrival] : [LAST, LAST]
  return order === 'hold' ? [held, fence, stalled, arrival] : [stalled, arrival, held, fence]
}

const isInUse = (session: Session): boolean => session.inUse || (isRate(session) && fillOf(session).inUse > 0)

/** Describes the sessions that a reader has picked. They are ranked again, since they may have changed meanwhile. */
export function describeUsage(sessions: Session[], order: UsageFilter['order']): LimitUsage[] {
  const ranked = sessions.filter(isInUse).map((session) => ({ session, rank: rankOf(session, order) }))
  return ranked.sort((a, b) => compareRanks(a.rank, b.rank)).map(({ session }) => usageOf(session))
}

function usageOf(session: Session): LimitUsage {
  const grant = oldestGrantOf(session)
  return {
    name: session.name,
    protocol: session.protocol.definition.protocol,
    ...fillOf(session),
    holders: session.holderCount,
    waiters: session.waiterCount,
    waitingSince: isoOf(session.waitList?.first?.since),
    stalledSince: isContended(session) ? isoOf(session.row.stalledSince) : null,
    holder: grant
      ? {
          ...identityOf(grant),
          label: grant.label,
          participant: session.partsOf(grant)[0]?.participant ?? null,
          lease: hasLease(grant) ? grant.lease : null,
          fence: grant.fence,
          parked: grant.state === 'parked',
          revoked: grant.hold?.revokedAs != null,
        }
      : null,
  }
}

/** Lists the sessions in use by name, each with its rank. */
export function listUsage(sessions: SortedList<Session>, filter: UsageFilter): Listing<RankedSession> {
  const { isVisible, cutoff, order, search } = filter
  return searchSessions(sessions, search, (session) => {
    const { name } = session
    if (!isInUse(session) || !isVisible(name)) return undefined
    const rank = rankOf(session, order)
    return !cutoff || compareRanks(rank, cutoff) < 0 ? () => [{ rank, name }] : undefined
  })
}

/** What the metrics need to know of one session. The times are dates, and are undefined where there is none. */
export interface SessionLoad extends Pick<LimitUsage, 'name' | 'inUse' | 'capacity' | 'waiters'> {
  isContended: boolean
  waitingSince: number | undefined
  heldSince: number | undefined
  stalledSince: number | undefined
}

function loadOf(session: Session): SessionLoad {
  const { inUse, capacity } = fillOf(session)
  const contended = isContended(session)
  return {
    name: session.name,
    inUse,
    capacity,
    waiters: session.waiterCount,
    isContended: contended,
    waitingSince: session.waitList?.first?.since,
    heldSince: oldestGrantOf(session)?.since,
    stalledSince: contended ? (session.row.stalledSince ?? undefined) : undefined,
  }
}

/** Lists the sessions that are in use. A rate is always listed, since its tokens stay spent when nobody holds it. */
export function listLoads(sessions: SortedList<Session>): Listing<SessionLoad> {
  const isListed = (session: Session): boolean => session.inUse || isRate(session)
  return (after) => {
    const last = keyAt(after, 0, '')
    return entriesOf(
      sessions.from(({ name }) => name <= last),
      ({ name }) => [name],
      (session) => (isListed(session) ? [loadOf(session)] : []),
    )
  }
}
