// `petrel quota` sets, lists and removes quotas.
import type { Command } from 'commander'
import { PetrelError } from '../../api/errors.js'
import { QUOTA_KEYS } from '../../api/quotas.js'
import { lacksUnit } from '../../base/duration.js'
import type { QuotaView } from '../../client/index.js'
import { setQuotaOperation } from '../../client/quotas.js'
import { unknownName } from '../../spec/spelling.js'
import { withClient } from '../cluster-access.js'
import { addVerb, type ClientFlags, parseChanges, repeated, text } from '../options.js'
import { report, tableOr } from '../output.js'

export function defineQuota(quota: Command): void {
  addVerb(
    quota,
    'set <pattern> [setting=value...]',
    `change some of ${QUOTA_KEYS.join(', ')} for a pattern such as 'semaphore/tenant-*', and keep the others`,
  )
    .option('--reset <setting>', 'remove a setting from the quota; may be repeated', repeated(text))
    .action(set)
  addVerb(quota, 'list', 'list the quotas').action(list)
  addVerb(quota, 'unset <pattern>', 'remove the quota of a pattern').action(unset)
}

async function set(pattern: string, pairs: string[], flags: ClientFlags & { reset?: string[] }): Promise<void> {
  const given = parseChanges('setting', pairs, flags.reset)
  // A bare 60 would mean 60 ms, which allows a thousand times as much as the 60 s that was probably meant.
  if (lacksUnit(given.get('per'))) throw new PetrelError('INVALID', 'per needs a unit, as in per=1s or per=500ms')
  const unknown = [...given.keys()].find((key) => !QUOTA_KEYS.some((known) => known === key))
  if (unknown !== undefined) throw new PetrelError('INVALID', unknownName('setting', unknown, QUOTA_KEYS))
  const quota = await withClient(flags, async (client) => {
    const present = (await client.listQuotas()).find((one) => one.pattern === pattern)
    const settings = QUOTA_KEYS.map((key) => [key, given.has(key) ? valueOf(given.get(key)) : present?.[key]] as const)
    // Building the operation converts `per` to milliseconds, in which a quota is reported.
    const { quota: merged } = setQuotaOperation(pattern, Object.fromEntries(settings))
    await client.setQuota(pattern, merged)
    return { pattern, ...merged }
  })
  report(quota, flags.json, () => [`the quota of ${pattern} is now ${describe(quota)}`])
}

/** Reads a setting's value. The result is undefined for a setting that is to be removed. */
function valueOf(given: string | null | undefined): number | string | undefined {
  return /^-?\d+(\.\d+)?$/.test(given ?? '') ? Number(given) : (given ?? undefined)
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
