import { getOrAdd } from '../base/collections.js'

/** With this many windows of batches in line, senders are asked to slow down. */
const BUSY_WINDOWS = 2
/** Past either of the first two, a source may have only the third in line. */
const MOST_BYTES = { ofOneSource: 2 * 1024 * 1024, inAll: 16 * 1024 * 1024, assured: 4096 }

/** A source with less than this in line is served within a round, and need not slow down. */
const MODEST_BYTES = 1024

/** For a frame or a command that has not been parsed. Within a user's text, quotes would be escaped. */
export const holdsBatch = (json: string): boolean => /"operations"\s*:/.test(json)

interface Line {
  batches: { bytes: number; admit: () => void }[]
  bytes: number
}

/**
 * Where batches wait, unread, while the log has a window of work in hand. Their sources take turns. Renewals do not wait
 * here, so however much is offered they are behind one window at most, and no turn is long enough to cost a heartbeat.
 */
export class Intake {
  /** By connection or peer. The first is next. */
  private readonly lines = new Map<unknown, Line>()
  private bytes = 0

  /** `inHand` gives the bytes that have been admitted and not yet applied. */
  constructor(
    private readonly windowBytes: number,
    private readonly inHand: () => number,
  ) {}

  has(source: unknown): boolean {
    return this.lines.has(source)
  }

  shouldSlow(source: unknown): boolean {
    return this.bytes > BUSY_WINDOWS * this.windowBytes && (this.lines.get(source)?.bytes ?? 0) > MODEST_BYTES
  }

  get canAdmit(): boolean {
    return this.lines.size > 0 && this.hasRoom
  }

  /** False if it is past the limits, and so dropped. */
  offer(source: unknown, bytes: number, admit: () => void): boolean {
    if (this.lines.size === 0 && this.hasRoom) {
      admit()
      return true
    }
    const queued = this.lines.get(source)?.bytes ?? 0
    const full = queued >= MOST_BYTES.ofOneSource || this.bytes >= MOST_BYTES.inAll
    if (full && queued + bytes > MOST_BYTES.assured) return false
    const line = getOrAdd(this.lines, source, () => ({ batches: [], bytes: 0 }))
    line.batches.push({ bytes, admit })
    line.bytes += bytes
    this.bytes += bytes
    return true
  }

  admitSome(): void {
    // A frame that is refused takes up no room, but it has taken time.
    let allowance = this.windowBytes
    for (const [source, line] of this.lines) {
      const batch = allowance > 0 && this.hasRoom && line.batches.shift()
      if (!batch) return
      this.lines.delete(source)
      if (line.batches.length > 0) this.lines.set(source, line)
      line.bytes -= batch.bytes
      this.bytes -= batch.bytes
      allowance -= batch.bytes
      batch.admit()
    }
  }

  forget(source: unknown): void {
    this.bytes -= this.lines.get(source)?.bytes ?? 0
    this.lines.delete(source)
  }

  private get hasRoom(): boolean {
    return this.inHand() < this.windowBytes
  }
}
