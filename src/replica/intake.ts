import { getOrAdd } from '../base/collections.js'

/** Senders are asked to slow down once this many windows of batches are queued. */
const BUSY_WINDOWS = 2
/**
 * When one source has `ofOneSource` bytes queued, or all sources together have `inAll`, further batches are dropped.
 * Each source may always queue `assured` bytes.
 */
const MOST_BYTES = { ofOneSource: 2 * 1024 * 1024, inAll: 16 * 1024 * 1024, assured: 4096 }

/** A source with no more than this queued is served within one round, so it is not asked to slow down. */
const MODEST_BYTES = 1024

/** Whether an unparsed frame or command holds a batch. A user's text cannot match, because its quotes are escaped. */
export const holdsBatch = (json: string): boolean => /"operations"\s*:/.test(json)

interface Line {
  batches: { bytes: number; admit: () => void }[]
  bytes: number
}

/**
 * Queues batches, unparsed, while a full window of work is admitted but not yet applied. The sources of the batches
 * take turns. Lease renewals bypass the queue, so under any load they wait behind one window at most. The window also
 * keeps each turn too short to delay a heartbeat.
 */
export class Intake {
  /** The queue of each connection or peer. The first one in the map is served next. */
  private readonly lines = new Map<unknown, Line>()
  private bytes = 0

  /** `inFlightBytes` returns the bytes that have been admitted and not yet applied. */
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

  /** Calls `admit` now if there is room, or else queues it. Returns false if the batch is dropped at a limit. */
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
    // A refused frame takes no room in the window, but parsing it takes time, so each call also has its own allowance.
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
