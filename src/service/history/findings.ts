// What a search has found, and how the findings of several searches are combined into one page.
import { type HistoryGap, type HistoryPage, RECORD_KINDS, type RecordKind } from '../../api/history.js'
import { comparePositions, type Position, type StoredRecord } from './block.js'
import type { Gap } from './manifest.js'

/** A page ends once its records have about this many characters as JSON. */
const MAX_PAGE_LENGTH = 256 * 1024

export const BEGINNING: Position = { index: 0, ordinal: 0 }

export interface Findings {
  /** Every match from `floor` on that is not in a gap, newest first. */
  records: StoredRecord[]
  /** The search has stopped here. This is `BEGINNING` if nothing is left to search. */
  floor: Position
  gaps: (Gap & { kind: RecordKind })[]
}

/** Combines findings into at most `limit` records. Only the range that all of them have searched is kept. */
export function combine(all: Findings[], gaps: Findings['gaps'], limit: number): Findings {
  let floor = all.map((one) => one.floor).reduce((a, b) => (comparePositions(a, b) > 0 ? a : b), BEGINNING)
  const records: StoredRecord[] = []
  let length = 0
  for (const record of all.flatMap((one) => one.records).sort((a, b) => comparePositions(b, a))) {
    const previous = records.at(-1)
    if (comparePositions(record, floor) < 0) break
    if (previous && comparePositions(previous, record) === 0) continue
    if (previous && (records.length >= limit || length >= MAX_PAGE_LENGTH)) {
      floor = { index: previous.index, ordinal: previous.ordinal }
      break
    }
    records.push(record)
    length += JSON.stringify(record).length
  }
  return { records, floor, gaps: gaps.filter(({ lastIndex }) => lastIndex >= floor.index) }
}

/** Adds another node's findings for the same search. A gap remains only where both nodes have one. */
export function fillGaps(own: Findings, other: Findings, limit: number): Findings {
  const gaps = own.gaps.flatMap((gap) =>
    other.gaps
      .filter(
        ({ kind, firstIndex, lastIndex }) =>
          kind === gap.kind && firstIndex <= gap.lastIndex && lastIndex >= gap.firstIndex,
      )
      .map((overlapping) => ({
        ...gap,
        firstIndex: Math.max(gap.firstIndex, overlapping.firstIndex),
        lastIndex: Math.min(gap.lastIndex, overlapping.lastIndex),
        since: Math.min(gap.until, Math.max(gap.since, overlapping.since)),
        until: Math.max(gap.since, Math.min(gap.until, overlapping.until)),
        reason: overlapping.reason === 'restored' ? overlapping.reason : gap.reason,
      })),
  )
  return combine([own, other], gaps, limit)
}

const idOf = ({ index, ordinal }: Position): string => `${index}-${ordinal}`
const isoOf = (date: number): string => new Date(date).toISOString()

export function positionOf(id: string): Position {
  const [index = 0, ordinal = 0] = id.split('-').map(Number)
  return { index, ordinal }
}

export function toPage({ records, floor, gaps }: Findings): HistoryPage {
  const byPeriod = new Map<string, HistoryGap>()
  for (const { since, until, reason, kind } of gaps.toSorted((a, b) => b.until - a.until)) {
    const key = `${since} ${until} ${reason}`
    const known = byPeriod.get(key)?.kinds ?? []
    const kinds = RECORD_KINDS.filter((one) => one === kind || known.includes(one))
    byPeriod.set(key, { since: since === 0 ? null : isoOf(since), until: isoOf(until), reason, kinds })
  }
  return {
    records: records.map(({ index, ordinal, at, ...rest }) => ({
      id: idOf({ index, ordinal }),
      at: isoOf(at),
      ...rest,
    })),
    gaps: [...byPeriod.values()],
    next: floor.index === 0 ? null : idOf(floor),
  }
}
