// `petrel session list` and `petrel session show`, and the tables that the other verbs print too.
import type { RequestView } from '../../../api/views/sessions.js'
import type { SessionCounts, SessionSummary, SessionView } from '../../../client/index.js'
import { describeSpan } from '../../../base/span.js'
import { ageOf } from '../../ages.js'
import { withClient, withSession } from '../../cluster-access.js'
import type { ClientFlags } from '../../options.js'
import { type Cell, report, shortened, table } from '../../output.js'

const SHOWN_OF_EACH_LIST = 100

/** A row maps headings to cells. `sparseTable` leaves out a column whose cells are all null. */
type Row = Record<string, Cell>

export async function list(flags: ClientFlags): Promise<void> {
  report(await withClient(flags, (client) => client.listSessions()), flags.json, (sessions) =>
    sessions.length > 0 ? sparseTable(sessions.map(summaryRow)) : ['no sessions'],
  )
}

export async function show(name: string, flags: ClientFlags & { limit?: number }): Promise<void> {
  const limit = flags.limit ?? (flags.json ? undefined : SHOWN_OF_EACH_LIST)
  const session = await withSession(flags, name, (client) =>
    limit === undefined
      ? client.getSession(name)
      : client.getSession(name, { participants: limit, holders: limit, waiters: limit, fairKeys: limit }),
  )
  report(session, flags.json, describe)
}

export function holderTable(holders: SessionView['holders']): string[] {
  return [...sparseTable(holders.map(holderRow), '  '), ...new Set(holders.flatMap(describeRevocation))]
}

function describeRevocation({ fence, revokedWaitsFor, revokedUntil }: SessionView['holders'][number]): string[] {
  if (!revokedWaitsFor) return []
  return [
    `  the revoked grant ${fence} waits for ${revokedWaitsFor}${revokedUntil ? `, until ${revokedUntil} at the latest` : ''}`,
  ]
}

export function paramTable({ definition, overrides, quota = {} }: SessionView): string[] {
  const rows = Object.entries(definition.params ?? {}).map(([name, value]) => ({
    PARAM: name,
    VALUE: String(value),
    NOTE: Object.hasOwn(overrides, name) ? 'set by an operator' : Object.hasOwn(quota, name) ? 'from a quota' : null,
  }))
  return sparseTable(rows, '  ')
}

function sparseTable(rows: Row[], indent = ''): string[] {
  if (rows.length === 0) return []
  const headings = Object.keys(rows[0] ?? {}).filter((heading) => rows.some((row) => row[heading] !== null))
  const cells = rows.map((row) => headings.map((heading) => row[heading] ?? null))
  return table(headings, cells, indent)
}

function summaryRow({ name, protocol, participants, holders, waiters, overrides, closing }: SessionSummary): Row {
  return {
    SESSION: name,
    PROTOCOL: protocol,
    PARTICIPANTS: participants,
    HOLDERS: holders,
    WAITERS: waiters,
    SET:
      Object.entries(overrides)
        .reduce((text, [param, value]) => `${text} ${param}=${value}`, '')
        .trim() || null,
    STATE: closing ? 'closing' : null,
  }
}

function requestRow({ action, count, participant, label, owner, lease, fair, priority, client }: RequestView): Row {
  const ACTION = count > 1 ? `${action} ×${count}` : action
  // One long name would widen every row of the table.
  const [PARTICIPANT = null, LABEL = null, OWNER = null] = [participant, label, owner].map(
    (text) => text && shortened(text),
  )
  const order = {
    'FAIR KEY': fair ? shortened(fair.key) : null,
    WEIGHT: fair?.weight ?? null,
    PRIORITY: priority ?? null,
  }
  return { ACTION, PARTICIPANT, LABEL, OWNER, ...order, CLIENT: client ? shortened(client) : null, LEASE: lease }
}

function holderRow(holder: SessionView['holders'][number]): Row {
  const STATE = holder.parked ? 'parked' : holder.revoked ? 'revoked' : null
  const elsewhere = holder.alsoHolds.map(({ session, action, onAbort }) => `${session}:${action} (onAbort: ${onAbort})`)
  const times = { 'HELD FOR': ageOf(holder.since), WAITED: holder.waitedMs ? describeSpan(holder.waitedMs) : null }
  return { ...requestRow(holder), FENCE: holder.fence, ...times, STATE, 'ALSO HOLDS': elsewhere.join(', ') || null }
}

function fairKeyRow({ key, holders, inUse, waiters }: SessionView['fairKeys'][number]): Row {
  return { 'FAIR KEY': shortened(key), HOLDERS: holders, 'IN USE': inUse, WAITERS: waiters }
}

function describe(session: SessionView & { counts?: SessionCounts }): string[] {
  const { name, protocol, started, closing, marking, participants, holders, waiters, fairKeys } = session
  const section = (title: string, lines: string[]): string[] => ['', `${title}:${lines[0] ? '' : ' none'}`, ...lines]
  const tabulate = (title: string, rows: Row[]): string[] => section(title, sparseTable(rows, '  '))
  const rest = (list: 'participants' | 'holders' | 'waiters'): string[] => {
    const left = (session.counts?.[list] ?? 0) - session[list].length
    return left > 0 ? [`  and ${left.toLocaleString('en-US')} newer ones: raise --limit, or use --json for all`] : []
  }
  const unstarted = started ? '' : ' (not started: a role is below its minimum)'
  const params = paramTable(session)
  return [
    `session ${name}, protocol ${protocol}${closing ? ' (closing: it is removed when its grants have ended)' : unstarted}`,
    ...(params.length > 0 ? section('params', params) : []),
    ...tabulate(
      'marking',
      Object.entries(marking).map(([PLACE, TOKENS]) => ({ PLACE, TOKENS })),
    ),
    ...tabulate(
      'participants',
      participants.map(({ name: NAME, role: ROLE }) => ({ NAME, ROLE })),
    ),
    ...rest('participants'),
    ...section('holders', holderTable(holders)),
    ...rest('holders'),
    ...tabulate(
      'waiters',
      waiters.map((waiter) => ({
        ...requestRow(waiter),
        ID: waiter.id,
        WAITED: ageOf(waiter.since),
        'BLOCKED BY': waiter.blockedBy,
      })),
    ),
    ...rest('waiters'),
    ...(fairKeys.length > 0 ? tabulate('fair keys', fairKeys.map(fairKeyRow)) : []),
  ]
}
