import type { Clock } from '../base/clock.js'
import type { Command } from '../wire/commands.js'

/** A node is quiet when a whole window passes with no more than a trickle of work. Renewals and ticks are not work. */
const WINDOW_MS = 2000
const TRICKLE = 40
/** About what a record takes on disk. */
const RECORD_BYTES = 128

/**
 * Estimates the space that finished work still takes up, in the log and as deleted records, and picks the moment to
 * give it back. A busy node would only fill it again.
 */
export class Slack {
  /** While the node is quiet, the last entry that it had applied when the latest quiet window began. */
  quietSince: number | undefined
  private window: { began: number; applied: number; work: number; bytes: number }
  /** Of the window before this one, whose entries stay. */
  private recentBytes = 0

  constructor(
    private readonly clock: Clock,
    applied: number,
    private bytes: number,
    private readonly leastBytes: number,
  ) {
    this.window = { began: clock.now(), applied, work: 0, bytes: 0 }
  }

  noteEntry(commands: Command[], bytes: number): void {
    let work = 0
    for (const command of commands) {
      if (command.type !== 'renew') work += command.type === 'batch' ? command.operations.length : 1
    }
    if (work > 0) this.add(work, bytes)
  }

  /** The end of one lease can delete any number of records, with no command at all. */
  noteDeletions(count: number): void {
    this.add(count, count * RECORD_BYTES)
  }

  advance(applied: number): void {
    const now = this.clock.now()
    if (now - this.window.began < WINDOW_MS) return
    if (this.window.work <= TRICKLE) this.quietSince = this.window.applied
    this.bytes += this.recentBytes
    this.recentBytes = this.window.bytes
    this.window = { began: now, applied, work: 0, bytes: 0 }
  }

  /** Giving it back rewrites the live records, and may cost an absent follower a snapshot of them. */
  outweighs(liveRecords: number): boolean {
    return this.bytes >= Math.max(this.leastBytes, (liveRecords * RECORD_BYTES) / 2)
  }

  clear(): void {
    this.bytes = 0
  }

  private add(work: number, bytes: number): void {
    this.window.bytes += bytes
    this.window.work += work
    if (this.window.work > TRICKLE) this.quietSince = undefined
  }
}
