import type { Clock } from '../base/clock.js'

/**
 * A node is idle once a window of this length passes with at most `MAX_QUIET_WORK` operations and deletions. Lease
 * renewals and ticks do not count.
 */
const WINDOW_MS = 2000
const MAX_QUIET_WORK = 40
/** The approximate size of a record on disk. */
const RECORD_BYTES = 128

/**
 * Estimates the disk space that finished work still takes up, as old log entries and deleted records, and decides when
 * to reclaim it. The policy waits until the node is idle, because a busy node would only fill the space again.
 */
export class IdleCompactionPolicy {
  /** While the node is idle, this is the index that it had applied when the latest idle window began. */
  quietSince: number | undefined
  /** The last time at which a window had more work than an idle node does. */
  lastBusyAt = -Infinity
  private window: { began: number; applied: number; work: number; bytes: number }
  /** The bytes of the previous window. They do not count as reclaimable yet, because that window's entries are kept. */
  private recentBytes = 0

  constructor(
    private readonly clock: Clock,
    applied: number,
    private bytes: number,
    private readonly minBytes: number,
  ) {
    this.window = { began: clock.now(), applied, work: 0, bytes: 0 }
  }

  noteEntry(work: number, bytes: number): void {
    if (work > 0) this.add(work, bytes)
  }

  /** Counts deleted records as work, because the end of one lease can delete any number of them without a command. */
  noteDeletions(count: number): void {
    this.add(count, count * RECORD_BYTES)
  }

  advance(applied: number): void {
    const now = this.clock.now()
    if (now - this.window.began < WINDOW_MS) return
    if (this.window.work <= MAX_QUIET_WORK) this.quietSince = this.window.applied
    this.bytes += this.recentBytes
    this.recentBytes = this.window.bytes
    this.window = { began: now, applied, work: 0, bytes: 0 }
  }

  /**
   * Whether the space is worth reclaiming. Compaction rewrites the live records, and an absent follower may then need a
   * snapshot of them.
   */
  isWorthCompacting(liveRecords: number): boolean {
    return this.bytes >= Math.max(this.minBytes, (liveRecords * RECORD_BYTES) / 2)
  }

  clear(): void {
    this.bytes = 0
  }

  private add(work: number, bytes: number): void {
    this.window.bytes += bytes
    this.window.work += work
    if (this.window.work <= MAX_QUIET_WORK) return
    this.quietSince = undefined
    this.lastBusyAt = this.clock.now()
  }
}
