// `petrel quota` sets, lists and removes quotas.
import type { Command } from 'commander'
import { PetrelError } from '../../api/errors.js'
import { QUOTA_KEYS } from '../../api/quotas.js'
import { lacksUnit } from '../../base/duration.js'
import type { QuotaView } from '../../client/index.js'
import { withClient } from '../cluster-access.js'
import { addVerb, type ClientFlags, parseChanges } from '../options.js'
import { report, tableOr } from '../output.js'

export function defineQuota(quota: Command): void {
  addVerb(
    quota,
    'set <pattern> <setting=value...>',
    `create or replace the quota of a pattern such as 'semaphore/tenant-*'; the settings are ${QUOTA_KEYS.join(', ')}`,
  ).action(set)
  addVerb(quota, 'list', 'list the quotas').action(list)
  addVerb(quota, 'unset <pattern>', 'remove the quota of a pattern').action(unset)
}

async function set(pattern: string, pairs: string[], flags: ClientFlags): Promise<void> {
  const given = parseChanges('setting', pairs)
  // A bare 60 would mean 60 ms, which allows a thousand times as much as the 60 s that was probably meant.
  if (lacksUnit(given.get('per'))) throw new PetrelError('INVALID', 'per needs a unit, as in per=1s or per=500ms')
  const quota = Object.fromEntries(
    [...given].map(([key, text]) => [key, /^\d+$/.test(text ?? '') ? Number(text) : text]),
  )
  await withClient(flags, (client) => client.setQuota(pattern, quota))
  report({ pattern, ...quota }, flags.json, () => [`the quota of ${pattern} is now ${pairs.join(' ')}`])
}

async function list(flags: ClientFlags): Promise<void> {
  report(await withClient(flags, (client) => client.listQuotas()), flags.json, (quotas) =>
    tableOr(
      'no quotas',
      ['PATTERN', 'SETTINGS'],
      quotas.map((quota) => [quota.pattern, describe(quota)]),
    ),
  )
}

async function unset(pattern: string, flags: ClientFlags): Promise<void> {
  await withClient(flags, (client) => client.unsetQuota(pattern))
  report({ unset: pattern }, flags.json, () => [`the quota of ${pattern} is removed`])
}

/** Writes the settings as `quota set` takes them. */
function describe(quota: QuotaView): string {
  return QUOTA_KEYS.flatMap((key) => {
    const value = quota[key]
    if (value === undefined) return []
    return key !== 'per' ? `${key}=${value}` : value % 1000 === 0 ? `per=${value / 1000}s` : `per=${value}ms`
  }).join(' ')
}
