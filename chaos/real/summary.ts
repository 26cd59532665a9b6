import { printable } from '../../src/api/errors.js'
import { fieldsText } from '../history/format.js'
import type { History } from '../history/history.js'
import { groupBy, type Operation } from '../history/operation.js'
import { type CheckResult, grantsAmong } from './check-history.js'
import { type Language, languageOf } from './python.js'

const MAX_FINDINGS_PRINTED = 5

export interface Summary extends CheckResult {
  /** `seed`, `command` and `seconds` are absent for a key-value history. */
  seed?: number
  command?: string
  seconds?: number
  operations: Record<'total' | Operation['status'], number>
  /** How many grants the clients of each language had. It is empty for a key-value history. */
  grants: Record<string, number>
  /** How often each of the chosen faults was injected. */
  faults: Record<string, number>
  observed: Record<string, number>
}

export function tally(operations: Operation[]): Summary['operations'] {
  const counts = { total: operations.length, ok: 0, fail: 0, unknown: 0 }
  for (const { status } of operations) counts[status]++
  return counts
}

function grantsByLanguage(operations: Operation[]): Record<Language, number> {
  const counts = { JavaScript: 0, 'blocking Python': 0, 'asyncio Python': 0 }
  for (const { process } of grantsAmong(operations)) counts[languageOf(process)]++
  return counts
}

export function summarize({ operations, run }: History, { verdict, findings }: CheckResult): Summary {
  const struck = groupBy(run?.faults ?? [], ({ name }) => name)
  const overlapping = run?.faults.filter((a) => run.faults.some((b) => a !== b && a.at < b.end && b.at < a.end))
  return {
    verdict,
    ...(run && { seed: run.settings.seed, command: run.settings.command, seconds: Math.round(run.end.at / 100) / 10 }),
    operations: tally(operations),
    grants: run ? grantsByLanguage(operations) : {},
    faults: Object.fromEntries(run?.settings.faults.map((name) => [name, struck.get(name)?.length ?? 0]) ?? []),
    observed: run ? { 'faults that overlapped': overlapping?.length ?? 0, ...run.end.counts } : {},
    findings,
  }
}

export function summaryLines({ verdict, findings, operations, grants, faults, observed }: Summary): string[] {
  const { total, ok, fail, unknown } = operations
  const counted = (title: string, counts: Record<string, number>): string[] =>
    Object.keys(counts).length === 0 ? [] : [`${title}: ${fieldsText(counts)}`]
  const more = findings.length - MAX_FINDINGS_PRINTED
  return [
    `Calls: ${total}, of which ${ok} succeeded, ${fail} were not applied and ${unknown} are in doubt`,
    ...counted('Grants', grants),
    ...counted('Faults', faults),
    ...counted('Seen', observed),
    ...findings.slice(0, MAX_FINDINGS_PRINTED).map(({ kind, check, message }) => `${kind} (${check}): ${message}`),
    ...(more > 0 ? [`and ${more} more in the report`] : []),
    `Verdict: ${verdict}`,
  ].flatMap((line) => line.split('\n').map(printable))
}
