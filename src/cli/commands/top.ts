// `petrel top` lists the sessions in use, with the most stuck first.
import { type Command, Option } from 'commander'
import { quote } from '../../api/errors.js'
import { USAGE_ORDERS, USAGE_ROWS } from '../../api/usage.js'
import type { LimitUsage, ListLimitsOptions } from '../../client/index.js'
import { ageOf } from '../ages.js'
import { withClient } from '../cluster-access.js'
import { type ClientFlags, once, wholeNumber, withClientOptions } from '../options.js'
import { type Cell, report, shortened, tableOr } from '../output.js'

const DEFAULT_ROWS = 20
const HEADINGS = [
  'SESSION',
  'IN USE',
  'WAITERS',
  'STALLED',
  'LONGEST WAIT',
  'LONGEST HOLD',
  'HELD BY',
  'LABEL',
  'FENCE',
]

export function defineTop(command: Command): void {
  const order = 'put first the queue that has stood still longest, or the oldest grant (default: stuck)'
  withClientOptions(command)
    .addOption(new Option('--order <order>', order).choices(USAGE_ORDERS))
    .option(
      '--limit <count>',
      `list at most this many (default: ${DEFAULT_ROWS})`,
      once(wholeNumber(1, USAGE_ROWS.most)),
    )
    .action(top)
}

function describeHolder({ client, lease, parked, revoked }: NonNullable<LimitUsage['holder']>): string {
  const state = parked ? ' (parked)' : revoked ? ' (revoked)' : lease === null ? ' (kept for its owner)' : ''
  return `${client === null ? (lease === null ? '-' : `lease ${lease}`) : shortened(client)}${state}`
}

function rowOf({ name, inUse, capacity, waiters, stalledSince, waitingSince, holder }: LimitUsage): Cell[] {
  const label = holder?.label ?? holder?.participant
  return [
    shortened(name),
    capacity === null ? inUse : `${inUse}/${capacity}`,
    waiters,
    ...[stalledSince, waitingSince, holder?.since].map(ageOf),
    holder && describeHolder(holder),
    label && shortened(label),
    holder?.fence,
  ]
}

async function top(search: string | undefined, flags: ClientFlags & ListLimitsOptions): Promise<void> {
  const { order, limit = DEFAULT_ROWS } = flags
  const none = search === undefined ? 'nothing is in use' : `no session in use matches ${quote(search)}`
  report(await withClient(flags, (client) => client.listLimits({ search, order, limit })), flags.json, (rows) => [
    ...tableOr(none, HEADINGS, rows.map(rowOf)),
    ...(rows.length === limit ? ['there may be more: raise --limit, or give a text to search for'] : []),
  ])
}
