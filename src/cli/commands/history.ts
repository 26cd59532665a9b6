// `petrel history` tells who held what, and what operators have done.
import { type Command, Option } from 'commander'
import {
  ACTIVITY_TYPES,
  type HistoryGap,
  type HistoryPage,
  type HistoryRecord,
  RECORD_KINDS,
} from '../../api/history.js'
import { toHistoryPeriod } from '../../api/history-times.js'
import { describePeriod } from '../../base/duration.js'
import type { HistoryOptions } from '../../client/history.js'
import { withClient } from '../cluster-access.js'
import { type ClientFlags, once, positive, text, withClientOptions } from '../options.js'
import { report, tableOr } from '../output.js'
import { describeEarlierGrants, explainEmpty } from './history-notes.js'

type Flags = ClientFlags & Omit<HistoryOptions, 'session' | 'token'> & { tokenName?: string }

const CAUSES: Record<HistoryGap['reason'], string> = {
  trimmed: "they were beyond the history's age or size",
  snapshot: 'the node caught up from a snapshot',
  restored: 'the cluster was restored from a backup or recovered',
  'not-recorded': 'the node was not recording',
  overloaded: "the node's disk was too slow, or failing",
  'disk-full': "the node's disk was nearly full",
  damaged: 'a file is damaged or missing',
}

const KINDS = { grants: 'grants', changes: 'changes that clients may make', admin: 'acts that need an admin' }

export function defineHistory(command: Command): void {
  withClientOptions(command)
    .option('--since <time>', 'an age such as 2h, or a time such as 2030-01-31T09:00Z', once(text))
    .option('--until <time>', 'an age or a time, as for --since', once(text))
    .option('--client <name>', 'only this client', once(text))
    .option('--label <label>', 'only requests with this label', once(text))
    .option('--token-name <name>', 'only what was done with the token of this name', once(text))
    .addOption(new Option('--type <type>', 'only records of this type').choices(ACTIVITY_TYPES))
    .option('--limit <count>', 'show at most this many records (default: 100)', once(positive))
    .option('--before <id>', 'continue with the records that are older than this one', once(text))
    .action(show)
}

async function show(session: string | undefined, flags: Flags): Promise<void> {
  const { client: name, label, tokenName: token, type, limit, before } = flags
  // An age becomes a time only once, so that the records and the notes are about the same period.
  const period = toHistoryPeriod(flags, Date.now())
  const [since, until] = [period.since, period.until].map((time) => (time === undefined ? undefined : new Date(time)))
  const options = { session, since, until, client: name, label, token, type, limit, before }
  const { page, notes } = await withClient(flags, async (client) => {
    const page = await client.history(options)
    const notes = flags.json ? [] : await explainEmpty(client, options, page)
    const isWholePeriod = page.next === null && (name ?? label ?? token ?? type ?? before) === undefined
    if (!flags.json && isWholePeriod && session !== undefined && since && since.getTime() <= Date.now())
      notes.push(...(await describeEarlierGrants(client, session, since)))
    return { page, notes }
  })
  report(page, flags.json, () => [...describePage(page), ...notes])
}

function describePage({ records, gaps, next }: HistoryPage): string[] {
  const rows = records.map((record) => {
    const { at, sessions, client, label, fence, token } = record
    return [at, eventOf(record), sessions.join(', ') || null, client, label, fence, token, detailsOf(record)]
  })
  return [
    ...tableOr('no records', ['TIME', 'EVENT', 'SESSION', 'CLIENT', 'LABEL', 'FENCE', 'TOKEN', 'DETAILS'], rows),
    ...gaps.map(describeGap),
    ...(next === null ? [] : [`there may be older records; add --before ${next}, or raise --limit`]),
  ]
}

function eventOf({ type, outcome, operation }: HistoryRecord): string {
  if (operation !== null) return operation === 'resolve' ? 'force release' : operation
  return outcome === null ? type : `${type} (${outcome})`
}

function detailsOf({ type, sessions, actions, lease, waitedMs, heldMs, details }: HistoryRecord): string {
  if (type === 'lease-lost') return `lease ${lease}`
  const fields = Object.entries(details ?? {}).filter(([field]) => field !== 'fence')
  return [
    ...(sessions.length > 0 && actions.length > 0 ? [actions.join(' + ')] : []),
    ...(heldMs !== null ? [`held ${describePeriod(heldMs)}`] : waitedMs ? [`waited ${describePeriod(waitedMs)}`] : []),
    ...fields.map(([field, value]) => `${field}=${typeof value === 'string' ? value : JSON.stringify(value)}`),
  ].join(', ')
}

function describeGap({ since, until, reason, kinds }: HistoryGap): string {
  const what =
    kinds.length === RECORD_KINDS.length ? 'records' : `records of ${kinds.map((kind) => KINDS[kind]).join(' and ')}`
  const period = since === null ? `before ${until}` : `from ${since} to ${until}`
  return `gap: ${what} may be missing ${period}, because ${CAUSES[reason]}`
}
