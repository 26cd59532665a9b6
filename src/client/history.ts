// Reads the cluster's history for `client.history`.
import { PetrelError } from '../api/errors.js'
import { ACTIVITY_TYPES, type ActivityType, HISTORY_PAGE, type HistoryGap, type HistoryPage } from '../api/history.js'
import { toHistoryPeriod } from '../api/history-times.js'
import { checkCount, checkOptions } from './arguments.js'
import type { ClientContext } from './context.js'

const MAX_RECORDS = 1_000_000

/** A record must match all the options that are given. Names must match exactly. */
export interface HistoryOptions {
  /** The name of a session, such as `lock/report`. */
  session?: string
  client?: string
  label?: string
  /** The name of an access token. */
  token?: string
  type?: ActivityType
  /** A `Date`, an ISO 8601 time, or an age such as `2h`. */
  since?: Date | string
  until?: Date | string
  /** The most records to return. The default is 100. */
  limit?: number
  /** The `next` of an earlier answer, or the `id` of a record. Only older records are returned. */
  before?: string
}

const OPTIONS = ['session', 'client', 'label', 'token', 'type', 'since', 'until', 'limit', 'before']

export async function readHistory(context: ClientContext, options: HistoryOptions): Promise<HistoryPage> {
  checkOptions(options, OPTIONS, 'history')
  const { type: recordType, limit = HISTORY_PAGE.usual, since, until, ...filters } = options
  if (recordType !== undefined && !ACTIVITY_TYPES.includes(recordType))
    throw new PetrelError('INVALID', `history: type: expected one of ${ACTIVITY_TYPES.join(', ')}`)
  checkCount(limit, 'limit', MAX_RECORDS)
  const now = context.options.virtualTime?.date() ?? Date.now()
  const query = { ...filters, ...toHistoryPeriod({ since, until }, now), type: 'history', recordType } as const
  // A node of the first release closes the connection at a query that it does not know.
  await context.confirmVersion({ feature: 'history', version: 2 })
  const records: HistoryPage['records'] = []
  const gaps = new Map<string, HistoryGap>()
  for (let { before } = options; ;) {
    const most = Math.min(HISTORY_PAGE.most, limit - records.length)
    const page = await context.queryChecked({ ...query, before, limit: most }, 'history')
    records.push(...page.records)
    for (const gap of page.gaps) gaps.set(JSON.stringify(gap), gap)
    if (page.next === null || records.length >= limit) return { records, gaps: [...gaps.values()], next: page.next }
    before = page.next
  }
}
