/** With this much in line, about a tenth of a second's work, senders are asked to slow down. */
const BUSY_WINDOWS = 4
const MOST_BYTES = { ofOneSource: 4 * 1024 * 1024, inAll: 32 * 1024 * 1024 }

/** One connection or peer. It counts what it has in line. */
export interface Source {
  queuedBytes: number
}

/** How batches begin, both in the library's frames and in the log. */
export const BATCH_START = '{"type":"batch"'

interface Waiting {
  source: Source
  bytes: number
  admit: () => void
}

/**
 * The line in which batches wait, unread, while the log has a window of work in hand. Renewals do not stand in it, so
 * however much is offered they wait for one window at most, and no turn is long enough to cost a heartbeat.
 */
export class Intake {
  private line: Waiting[] = []
  private queuedBytes = 0

  /** `inHand` gives the bytes that have been admitted and not yet applied. */
  constructor(
    private readonly windowBytes: number,
    private readonly inHand: () => number,
  ) {}

  get busy(): boolean {
    return this.queuedBytes > BUSY_WINDOWS * this.windowBytes
  }

  get canAdmit(): boolean {
    return this.line.length > 0 && this.hasRoom
  }

  /** What is offered past the limits is dropped, and its client sends it again. */
  offer(source: Source, bytes: number, admit: () => void): void {
    if (this.line.length === 0 && this.hasRoom) return admit()
    if (source.queuedBytes >= MOST_BYTES.ofOneSource || this.queuedBytes >= MOST_BYTES.inAll) return
    this.line.push({ source, bytes, admit })
    source.queuedBytes += bytes
    this.queuedBytes += bytes
  }

  admitSome(): void {
    let count = 0
    // A frame that is refused, or whose connection has closed, takes up no room but may have taken time.
    for (let allowance = this.windowBytes, next; allowance > 0 && (next = this.line[count]) && this.hasRoom; count++) {
      next.source.queuedBytes -= next.bytes
      this.queuedBytes -= next.bytes
      allowance -= next.bytes
      next.admit()
    }
    if (count > 0) this.line = this.line.slice(count)
  }

  private get hasRoom(): boolean {
    return this.inHand() < this.windowBytes
  }
}
