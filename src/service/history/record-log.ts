import type { GapReason, RecordKind } from '../../api/history.js'
import { type Block, BlockWriter, type Span } from './block.js'
import type { HistoryFiles } from './files.js'
import { diskBytesOf, type Gap, type Segment } from './manifest.js'

/** While the disk is slow or failing, at most this many bytes of blocks wait for it. Later blocks become a gap. */
const MAX_UNWRITTEN_BYTES = 8 * 1024 * 1024
const MAX_GAPS = 32

export const joinSpans = (older: Span, newer: Span): Span => ({
  firstIndex: Math.min(older.firstIndex, newer.firstIndex),
  lastIndex: Math.max(older.lastIndex, newer.lastIndex),
  since: Math.min(older.since, newer.since),
  until: Math.max(older.until, newer.until),
})

const spanOf = (span: Span): Span => joinSpans(span, span)

/** The records of one kind, oldest first: the segments on disk, then the unwritten blocks, then the open block. */
export class RecordLog {
  readonly openBlock = new BlockWriter()
  readonly unwritten: Block[] = []
  unwrittenBytes = 0
  /** The gap to which dropped blocks are added, until a block is kept again. */
  private growingGap: Gap | undefined

  constructor(
    readonly kind: RecordKind,
    readonly segments: Segment[] = [],
    public gaps: Gap[] = [],
  ) {}

  get diskBytes(): number {
    return diskBytesOf(this.segments)
  }

  /** Call this only between log entries, so that a block holds whole entries. */
  closeBlock(): void {
    const block = this.openBlock.toBlock()
    if (!block) return
    this.openBlock.clear()
    if (this.unwrittenBytes < MAX_UNWRITTEN_BYTES) {
      this.unwritten.push(block)
      this.unwrittenBytes += block.frame.length
      this.growingGap = undefined
    } else if (this.growingGap && this.gaps.includes(this.growingGap)) {
      Object.assign(this.growingGap, joinSpans(this.growingGap, block))
    } else this.growingGap = this.addGap(block, 'overloaded')
  }

  /** When there are too many gaps, the two oldest become one that spans both. */
  addGap(span: Span, reason: GapReason): Gap {
    const gap = { ...spanOf(span), reason }
    const [trimmed, others] = this.splitGaps()
    const [oldest, second] = others
    if (others.length >= MAX_GAPS && oldest && second) others.splice(0, 2, { ...second, ...joinSpans(oldest, second) })
    this.gaps = [...trimmed, ...others, gap]
    return gap
  }

  /** Writes the blocks up to the log index `through`. If a write fails, its blocks stay for the next attempt. */
  async write(files: HistoryFiles, through: number, segmentBytes: number): Promise<void> {
    for (let first; (first = this.unwritten[0]) && first.lastIndex <= through;) {
      const last = this.segments.at(-1)
      const name = `${this.kind}-${first.firstIndex}`
      const segment =
        last?.isClosed === false ? last : { ...spanOf(first), name, bytes: 0, isClosed: false, keyBytes: null }
      const blocks: Block[] = []
      let bytes = segment.bytes
      for (const block of this.unwritten) {
        if (block.lastIndex > through || (bytes >= segmentBytes && blocks.length > 0)) break
        blocks.push(block)
        bytes += block.frame.length
      }
      await files.write(segment.name, segment.bytes, Buffer.concat(blocks.map(({ frame }) => frame)))
      this.unwritten.splice(0, blocks.length)
      this.unwrittenBytes -= bytes - segment.bytes
      Object.assign(segment, blocks.reduce<Span>(joinSpans, segment), { bytes, isClosed: bytes >= segmentBytes })
      if (segment !== last) this.segments.push(segment)
    }
  }

  /** Forgets the oldest segments until the rest are within both bounds, and returns them so that their files can go. */
  trim(maxBytes: number, oldestDate: number): Segment[] {
    const removed = this.removeOldest(this.diskBytes - maxBytes, oldestDate)
    if (removed.length === 0) return removed
    const [trimmed, others] = this.splitGaps()
    const all = [...trimmed, ...removed].reduce(joinSpans, { firstIndex: 0, lastIndex: 0, since: 0, until: 0 })
    this.gaps = [{ ...all, reason: 'trimmed' }, ...others.filter(({ lastIndex }) => lastIndex > all.lastIndex)]
    return removed
  }

  /** Like `trim`, for a disk that is nearly full. The gap has its own reason, since other members may have the records. */
  makeRoom(bytes: number): Segment[] {
    const removed = this.removeOldest(bytes, -Infinity)
    if (removed.length === 0) return removed
    const earlier = this.gaps.filter(({ reason }) => reason === 'disk-full')
    this.gaps = this.gaps.filter((gap) => !earlier.includes(gap))
    const spans: Span[] = [...earlier, ...removed]
    this.addGap(spans.reduce(joinSpans), 'disk-full')
    return removed
  }

  /** The newest segment is removed only for its age. */
  private removeOldest(excessBytes: number, oldestDate: number): Segment[] {
    const removed: Segment[] = []
    for (let oldest; (oldest = this.segments[0]); this.segments.shift()) {
      if (oldest.until >= oldestDate && (excessBytes <= 0 || this.segments.length === 1)) break
      excessBytes -= diskBytesOf([oldest])
      removed.push(oldest)
    }
    return removed
  }

  private splitGaps(): [trimmed: Gap[], others: Gap[]] {
    const isTrimmed = ({ reason }: Gap): boolean => reason === 'trimmed'
    return [this.gaps.filter(isTrimmed), this.gaps.filter((gap) => !isTrimmed(gap))]
  }
}
