// `petrel limits` and `petrel upgrade` change what is set for the whole cluster: its limits and its version.
import type { Command } from 'commander'
import { PetrelError, quote } from '../../api/errors.js'
import { type Limits, TUNABLE_LIMITS } from '../../api/limits.js'
import { budgetForHeap, formatBytes } from '../../api/memory.js'
import type { MemoryView } from '../../api/views/cluster.js'
import { checkEndpoints } from '../../client/connection/endpoints.js'
import { unknownName } from '../../spec/spelling.js'
import { accessFrom, withClient } from '../cluster-access.js'
import { type ClientFlags, withClientOptions } from '../options.js'
import { printError, report, table } from '../output.js'
import { memoryOf, statusOf } from './status.js'

const UNITS = ['', 'KiB', 'MiB', 'GiB', 'TiB']

export function defineLimits(command: Command): void {
  withClientOptions(command).action(limits)
}

export function defineUpgrade(command: Command): void {
  withClientOptions(command).action(upgrade)
}

function parseChange(pair: string): [string, number | null] {
  if (/=\d*\.\d/.test(pair))
    throw new PetrelError(
      'INVALID',
      `the number in ${quote(pair)} must be whole; for a size, use a smaller unit, such as 1536MiB for 1.5GiB`,
    )
  const [, name = '', value, unit = ''] = /^([^=]*)=(\d+|default$)(|[KMGT]iB)$/.exec(pair) ?? []
  if (!value) throw new PetrelError('INVALID', `write NAME=NUMBER, NAME=64MiB or NAME=default, not ${quote(pair)}`)
  if (Object.hasOwn(TUNABLE_LIMITS, name))
    return [name, value === 'default' ? null : Number(value) * 1024 ** UNITS.indexOf(unit)]
  throw new PetrelError('INVALID', unknownName('limit', name, Object.keys(TUNABLE_LIMITS)))
}

async function limits(pairs: string[], flags: ClientFlags): Promise<void> {
  const changes = Object.fromEntries(pairs.map(parseChange))
  const current = await withClient(flags, async ({ admin }) => {
    if (pairs.length > 0) await admin.setLimits(changes)
    return admin.limits()
  })
  report(current, flags.json, () =>
    table(
      ['LIMIT', 'NOW', 'DEFAULT', 'RANGE'],
      Object.entries(TUNABLE_LIMITS).map(([name, { initial, least, most }]) => [
        name,
        current[name as keyof Limits],
        initial,
        `${least} to ${most}`,
      ]),
    ),
  )
  if (typeof changes.memoryBytes !== 'number') return
  const { nodes } = await statusOf(checkEndpoints(flags.endpoints), await accessFrom(flags))
  const warning = describeIneffectiveLimit(changes.memoryBytes, memoryOf(nodes))
  if (warning !== undefined) printError(warning)
}

/** Returns a warning if the voters' heaps allow a smaller budget than this value of the limit `memoryBytes`. */
function describeIneffectiveLimit(memoryBytes: number, memory: MemoryView | undefined): string | undefined {
  const heapBudget = budgetForHeap(memory?.smallestHeapBytes ?? Infinity)
  if (memoryBytes <= heapBudget) return undefined
  return (
    `memoryBytes is set, but has no effect: the smallest voter's heap allows a budget of only ${formatBytes(heapBudget)}. ` +
    'To raise the budget, give every voter a larger heap'
  )
}

async function upgrade(flags: ClientFlags): Promise<void> {
  const version = await withClient(flags, (client) => client.admin.upgrade())
  report({ version }, flags.json, () => [`the cluster runs version ${version}, the newest that every member supports`])
}
