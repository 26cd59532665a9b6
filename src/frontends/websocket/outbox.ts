// The output of a node's client connections. Messages are batched into frames, and answers are held back while a client
// is not reading.
import { LIMITS } from '../../api/limits.js'
import type { Clock } from '../../base/clock.js'
import { Fifo } from '../../base/fifo.js'
import type { Account } from '../../service/client-memory.js'

/**
 * The most sockets that are written in one turn. Each write is a system call, and more would delay Raft's heartbeats.
 */
const WRITES_PER_TURN = 256
/**
 * When all outboxes together hold more than this, they are flushed at once. Only the sockets show which clients read.
 */
const MAX_BATCHED_BYTES = 4 * 1024 * 1024
/** While a socket has more than this many bytes unsent, no answer is computed for it. */
const BACKED_UP_BYTES = 256 * 1024
/** The estimated memory of an answer that is held back: a closure, and the request that it refers to. */
export const PENDING_ANSWER_BYTES = 512

/** A client's connection, which is a WebSocket in production and a fake in the simulator. */
export interface ClientSocket {
  address: string
  send(frame: string): void
  /** Returns the bytes that `send` was given and the system has not taken. A socket without the method has none. */
  unsentBytes?(): number
  close(): void
}

/** Flushes the outboxes that have messages, once the code that is producing the messages has returned. */
export class Flusher {
  /** The outboxes that have messages to write. The one that has waited longest is first. */
  private readonly unflushed = new Set<Outbox>()
  private bytes = 0
  private scheduled = false

  constructor(private readonly clock: Clock) {}

  added(outbox: Outbox, bytes: number): void {
    this.unflushed.add(outbox)
    this.bytes += bytes
    if (this.bytes > MAX_BATCHED_BYTES) for (const one of this.unflushed) one.flush()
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
  /** The encoded messages of the next frame, joined by commas. */
  private batch = ''
  private readonly deferred = new Fifo<() => void>()
  private open = true

  /** `account` is charged for the answers that are held back. */
  constructor(
    private readonly socket: ClientSocket,
    private readonly flusher: Flusher,
    private readonly account: Account,
  ) {}

  send(encoded: string): void {
    // A full batch is flushed first, because many large answers in one frame could exceed what a string or a client
    // holds.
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

  /** Computes the answers that were held back, as far as there is room. Call it when the socket has sent something. */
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
