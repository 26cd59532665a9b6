// Searches one node's history, newest first, in short steps.
import { coversSession, type Scope } from '../../api/admin.js'
import { HISTORY_PAGE, type HistoryQuery, RECORD_KINDS, type RecordKind } from '../../api/history.js'
import { BlockReader, mayMatch, type RowFilter, type Span, type StoredRecord, textsRequiredBy } from './block.js'
import { bodyOf, splitFrames } from './checksum.js'
import { BEGINNING, combine, type Findings, positionOf } from './findings.js'
import { mayContainAll } from './key-file.js'
import { type Gap, keyFileOf, type Segment } from './manifest.js'
import type { RecordLog } from './record-log.js'
import type { HistoryStore } from './store.js'
import { coversEverything, visiblePartOf } from './visibility.js'

/** A search lets the node handle its input after working for this long. */
const STEP_MS = 3

/** A query with an upper bound, so that all nodes search the same range. */
export type Search = HistoryQuery & { before: string; scope: Scope }

export const limitOf = ({ limit }: Search): number => limit ?? HISTORY_PAGE.usual

/**
 * Searches until a page is full or `budgetMs` have passed. A node without a store finds nothing, and reports that as a
 * gap.
 */
export async function searchHistory(
  store: HistoryStore | undefined,
  search: Search,
  { budgetMs, date }: { budgetMs: number; date: number },
): Promise<Findings> {
  const { session, client, label, token, recordType: type, since = 0, until = Infinity, scope } = search
  const filter: RowFilter = { session, client, label, token, type, since, until, before: positionOf(search.before) }
  const kinds = RECORD_KINDS.filter((kind) => type === undefined || (kind === 'grants') === (type !== 'admin'))
  const deadline = (store?.options.clock.now() ?? 0) + budgetMs
  const lastWanted = filter.before.index - (filter.before.ordinal === 0 ? 1 : 0)
  const unseen = { firstIndex: (store?.lastIndex ?? 0) + 1, lastIndex: lastWanted, since: 0, until: date }
  const gaps: Findings['gaps'] = []
  if (unseen.firstIndex <= lastWanted) for (const kind of kinds) gaps.push({ ...unseen, reason: 'not-recorded', kind })
  const all: Findings[] = []
  // The grants go last, because only they are likely to use up the time.
  for (const kind of kinds.toReversed()) {
    if (store) all.push(await new LogSearch(store, kind, filter, scope, limitOf(search)).run(deadline))
  }
  const relevant = [...gaps, ...all.flatMap((one) => one.gaps)].filter((gap) => mayMatch(gap, filter))
  return combine(all, relevant, limitOf(search))
}

/** One search through the records of one kind. */
class LogSearch {
  private readonly log: RecordLog
  private readonly filter: RowFilter
  private readonly records: StoredRecord[] = []
  private readonly damage: Gap[] = []
  private stepBegan: number

  constructor(
    private readonly store: HistoryStore,
    kind: RecordKind,
    filter: RowFilter,
    private readonly scope: Scope,
    private readonly limit: number,
  ) {
    this.log = store.logs[kind]
    this.stepBegan = store.options.clock.now()
    const isScoped = kind === 'grants' && !coversEverything(scope)
    this.filter = isScoped ? { ...filter, coversSession: (session) => coversSession(scope, session) } : filter
  }

  async run(deadline: number): Promise<Findings> {
    const { log, filter } = this
    // The lists are copied in one step, because a flush may move blocks into a segment while the search waits.
    const segments = log.segments.filter((segment) => mayMatch(segment, filter)).map((segment) => ({ ...segment }))
    await this.searchFrames([...log.unwritten, log.openBlock.toBlock() ?? []].flat().map(({ frame }) => frame))
    let floor = BEGINNING
    for (let segment; !this.isFull && (segment = segments.pop());) {
      await this.searchSegment(segment)
      if (segments.length === 0 || this.store.options.clock.now() < deadline) continue
      floor = { index: segment.firstIndex, ordinal: 0 }
      break
    }
    const gaps = [...log.gaps, ...this.damage].map((gap) => ({ ...gap, kind: log.kind }))
    return { records: this.records, floor, gaps }
  }

  /** One record more than the limit shows whether there is another page. */
  private get isFull(): boolean {
    return this.records.length > this.limit
  }

  private async searchSegment(segment: Segment): Promise<void> {
    const read = (name: string): Promise<Buffer | undefined> =>
      this.store.options.files.read(name).catch(() => undefined)
    const texts = textsRequiredBy(this.filter)
    if (texts.length > 0 && segment.keyBytes && !mayContainAll(await read(keyFileOf(segment)), texts)) return
    const bytes = (await read(segment.name))?.subarray(0, segment.bytes) ?? Buffer.alloc(0)
    this.stepBegan = this.store.options.clock.now()
    const isWhole = (await this.searchFrames(splitFrames(bytes))) && bytes.length === segment.bytes
    // A segment that has been trimmed meanwhile is covered by the gap for trimming.
    if (!isWhole && this.log.segments.some(({ name }) => name === segment.name)) this.noteDamage(segment)
  }

  private noteDamage({ firstIndex, lastIndex, since, until }: Span): void {
    this.damage.push({ firstIndex, lastIndex, since, until, reason: 'damaged' })
  }

  /** Returns false if it has met a damaged frame. */
  private async searchFrames(frames: Buffer[]): Promise<boolean> {
    const { clock } = this.store.options
    let isWhole = true
    for (let frame; !this.isFull && (frame = frames.pop());) {
      const body = bodyOf(frame)
      isWhole &&= body !== undefined
      const found = body ? new BlockReader(body).find(this.filter) : []
      for (let record; !this.isFull && (record = found.pop());) {
        const visible = visiblePartOf(record, this.scope)
        if (visible) this.records.push(visible)
      }
      if (clock.now() - this.stepBegan < STEP_MS) continue
      await this.store.pause()
      this.stepBegan = clock.now()
    }
    return isWhole
  }
}
