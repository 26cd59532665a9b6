// What a node sends on its clients' connections: batched into frames, and held back while a client is not reading.
import type { Clock } from '../base/clock.js'
import { Fifo } from '../base/fifo.js'
import { LIMITS } from '../wire/limits.js'
import type { Account } from './client-memory.js'

/** Each write is a system call that wakes another process. More of them in one turn would delay Raft's heartbeats. */
const WRITES_PER_TURN = 256
/** Past this much in all outboxes they are written at once, since only the sockets can tell which clients read. */
const MOST_BATCHED_BYTES = 4 * 1024 * 1024
/** While a socket has more than this unsent, no answer is computed for it. */
const BACKED_UP_BYTES = 256 * 1024
/** An estimate, for a closure and the request that it refers to. */
export const PENDING_ANSWER_BYTES = 512

/** A client's connection, whatever carries it. */
export interface ClientSocket {
  address: string
  send(frame: string): void
  /** What `send` was given and the system has not yet taken. Without this method, that is always nothing. */
  unsentBytes?(): number
  close(): void
}

/** Writes the outboxes that have been given messages, once the code that is producing those has returned. */
export class Flusher {
  /** The one that has waited longest is first. */
  private readonly unflushed = new Set<Outbox>()
  private bytes = 0
  private scheduled = false

  constructor(private readonly clock: Clock) {}

  added(outbox: Outbox, bytes: number): void {
    this.unflushed.add(outbox)
    this.bytes += bytes
    if (this.bytes > MOST_BATCHED_BYTES) for (const one of this.unflushed) one.flush()
    if (this.scheduled) return
    this.scheduled = true
    queueMicrotask(() => this.flushSome())
  }

  removed(outbox: Outbox, bytes: number): void {
    this.unflushed.delete(outbox)
    this.bytes -= bytes
  }

  private flushSome(): void {
    let writes = 0
    for (const outbox of this.unflushed) {
      if (writes++ === WRITES_PER_TURN) return this.clock.soon(() => this.flushSome())
      outbox.flush()
    }
    this.scheduled = false
  }
}

/** The output of one connection. */
export class Outbox {
  /** Encoded messages, joined by commas. */
  private batch = ''
  private readonly deferred = new Fifo<() => void>()
  private open = true

  /** The `account` pays for the answers that are held back. */
  constructor(
    private readonly socket: ClientSocket,
    private readonly flusher: Flusher,
    private readonly account: Account,
  ) {}

  send(encoded: string): void {
    // Many large answers in one frame would be more than a string or a client can take.
    if (this.batch.length >= LIMITS.frameBytes) this.flush()
    if (!this.open) return
    const text = this.batch === '' ? encoded : `,${encoded}`
    this.batch += text
    this.flusher.added(this, text.length)
  }

  flush(): void {
    const batch = this.takeBatch()
    if (batch !== '') this.socket.send(`[${batch}]`)
  }

  /**
   * Runs `answer` once the client has read most of what it was sent. So a client that asks for much at once gets it at
   * the speed at which it reads, and one that has stopped reading costs little.
   */
  whenWritable(answer: () => void): void {
    if (!this.open) return
    if (this.deferred.size === 0 && !this.isBackedUp) return answer()
    this.deferred.push(answer)
    this.account.add(PENDING_ANSWER_BYTES)
  }

  /** Call when the socket has sent something. */
  resume(): void {
    this.account.progress()
    for (let answer; this.deferred.size > 0 && !this.isBackedUp && (answer = this.deferred.shift());) {
      this.account.remove(PENDING_ANSWER_BYTES)
      answer()
    }
  }

  close(): void {
    this.open = false
    this.takeBatch()
    this.deferred.takeAll()
    this.account.close()
  }

  private get isBackedUp(): boolean {
    return (this.socket.unsentBytes?.() ?? 0) > BACKED_UP_BYTES
  }

  private takeBatch(): string {
    const { batch } = this
    this.batch = ''
    this.flusher.removed(this, batch.length)
    return batch
  }
}
