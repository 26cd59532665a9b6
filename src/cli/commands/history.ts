// `petrel history` tells who held what, and what operators have done.
import { type Command, Option } from 'commander'
import { ACTIVITY_TYPES, type HistoryPage } from '../../api/history.js'
import { describeGap, detailsOf, eventOf } from '../../api/history-text.js'
import { toHistoryPeriod } from '../../api/history-times.js'
import type { HistoryOptions } from '../../client/history.js'
import { withClient } from '../cluster-access.js'
import { type ClientFlags, once, positive, text, withClientOptions } from '../options.js'
import { report, tableOr } from '../output.js'
import { describeEarlierGrants, explainEmpty } from './history-notes.js'

type Flags = ClientFlags & Omit<HistoryOptions, 'session' | 'token'> & { tokenName?: string }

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
    ...gaps.map((gap) => `gap: ${describeGap(gap)}`),
    ...(next === null ? [] : [`there may be older records; add --before ${next}, or raise --limit`]),
  ]
}
