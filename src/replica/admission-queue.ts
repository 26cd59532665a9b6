import { getOrAdd } from '../base/collections.js'

/** Senders are asked to slow down once this many windows of batches are queued. */
const BUSY_WINDOWS = 2
/**
 * When one source has `ofOneSource` bytes queued, or all sources together have `inAll`, further batches are dropped.
 * Each source may always queue `assured` bytes.
 */
const MAX_QUEUED_BYTES = { ofOneSource: 2 * 1024 * 1024, inAll: 16 * 1024 * 1024, assured: 4096 }

/** A source with no more than this queued is served within one round, so it is not asked to slow down. */
const SMALL_QUEUE_BYTES = 1024

interface SourceQueue {
  batches: { bytes: number; admit: () => void }[]
  bytes: number
}

/**
 * Queues batches, unparsed, while a full window of work is admitted but not yet applied. The sources of the batches
 * take turns. Lease renewals bypass the queue, so under any load they wait behind one window at most. The window also
 * keeps each turn too short to delay a heartbeat.
 */
export class AdmissionQueue {
  /** The queue of each connection or peer. The first one in the map is served next. */
  private readonly queues = new Map<unknown, SourceQueue>()
  private bytes = 0

  /** `inFlightBytes` returns the bytes that have been admitted and not yet applied. */
  constructor(
    private readonly windowBytes: number,
    private readonly inFlightBytes: () => number,
  ) {}

  has(source: unknown): boolean {
    return this.queues.has(source)
  }

  shouldSlow(source: unknown): boolean {
    return this.bytes > BUSY_WINDOWS * this.windowBytes && (this.queues.get(source)?.bytes ?? 0) > SMALL_QUEUE_BYTES
  }

  get canAdmit(): boolean {
    return this.queues.size > 0 && this.hasRoom
  }

  /** Calls `admit` now if there is room, or else queues it. Returns false if the batch is dropped at a limit. */
  offer(source: unknown, bytes: number, admit: () => void): boolean {
    if (this.queues.size === 0 && this.hasRoom) {
      admit()
      return true
    }
    const queued = this.queues.get(source)?.bytes ?? 0
    const full = queued >= MAX_QUEUED_BYTES.ofOneSource || this.bytes >= MAX_QUEUED_BYTES.inAll
    if (full && queued + bytes > MAX_QUEUED_BYTES.assured) return false
    const queue = getOrAdd(this.queues, source, () => ({ batches: [], bytes: 0 }))
    queue.batches.push({ bytes, admit })
    queue.bytes += bytes
    this.bytes += bytes
    return true
  }

  admitSome(): void {
    // A refused frame takes no room in the window, but parsing it takes time, so each call also has its own allowance.
    let allowance = this.windowBytes
    for (const [source, queue] of this.queues) {
      const batch = allowance > 0 && this.hasRoom && queue.batches.shift()
      if (!batch) return
      this.queues.delete(source)
      if (queue.batches.length > 0) this.queues.set(source, queue)
      queue.bytes -= batch.bytes
      this.bytes -= batch.bytes
      allowance -= batch.bytes
      batch.admit()
    }
  }

  forget(source: unknown): void {
    this.bytes -= this.queues.get(source)?.bytes ?? 0
    this.queues.delete(source)
  }

  private get hasRoom(): boolean {
    return this.inFlightBytes() < this.windowBytes
  }
}
