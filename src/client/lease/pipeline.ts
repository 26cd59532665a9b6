import type { Operation, Reply } from '../../api/commands.js'
import { outcomeUnknown, PetrelError } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { rulesOf } from '../../api/operations.js'
import { toShorthand } from '../../api/shorthand.js'
import { exceedsBytes } from '../../api/validate.js'
import type { Clock } from '../../base/clock.js'

const RESEND_MS = { first: 400, max: 2000 }
/** The room in a frame that is reserved for everything but its operations. */
const ENVELOPE_BYTES = 1024
/**
 * The window is how many operations may be in flight. It halves when the node reports that it is busy, and grows with
 * each reply.
 */
const WINDOW = { min: 8, first: 256, max: LIMITS.unansweredCommands, growth: 0.25 }
const SKIP = JSON.stringify({ type: 'skip' } satisfies Operation)

/** The lease ended before the call had left the client, so the call can safely be made again under a new lease. */
export class NeverSent extends PetrelError {
  constructor(message: string) {
    super('UNAVAILABLE', message)
  }
}

export interface CallHandler {
  replied(reply: Reply): void
  failed(error: PetrelError): void
  /**
   * Receives a reply that arrives after `failed` was called. Unless the call is persistent, the reply may be that of
   * the `skip` which replaced it.
   */
  late?: (reply: Reply) => void
}

export interface Call {
  readonly seq: number
  readonly beganAt: number
  readonly handler: CallHandler
  /** A persistent call, such as one that gives back tokens, is still sent after its caller has stopped waiting. */
  readonly persistent: boolean
  encoded: string
  sent: boolean
  abandoned: boolean
}

/**
 * Numbers the operations of one lease, and sends each again until it is answered. The cluster applies them in the order
 * of their numbers and remembers their replies, so each takes effect exactly once however often it is sent.
 */
export class Pipeline {
  /** The lowest sequence number that is unanswered. */
  ack = 0
  nextSeq = 0
  private readonly calls = new Map<number, Call>()
  private nextToSend = 0
  private window = WINDOW.first
  private answeredAt = -Infinity
  private resendAt = Infinity
  private resendDelay = RESEND_MS.first

  constructor(
    private readonly clock: Clock,
    private readonly limits: { readonly frameBytes: number },
  ) {}

  get busy(): boolean {
    return this.calls.size > 0
  }

  /** Whether replies have been arriving lately, which shows that an unanswered call is only queued behind others. */
  get moving(): boolean {
    return this.clock.now() - this.answeredAt < RESEND_MS.max / 2
  }

  add(operation: Operation, handler: CallHandler, beganAt: number): Call {
    const givesBack = rulesOf(operation).persistent
    const persistent = givesBack && !('dryRun' in operation)
    if (this.calls.size >= LIMITS.pendingCalls && !givesBack && operation.type !== 'skip') {
      throw new PetrelError(
        'LIMIT',
        `this client has ${LIMITS.pendingCalls} calls unanswered, so wait for some of them`,
      )
    }
    const encoded = JSON.stringify(toShorthand(operation))
    // A call that is too large is refused here. A node would reject its frame every time, and all later calls would
    // wait behind it.
    checkCallSize(encoded, this.limits.frameBytes)
    const call = { seq: this.nextSeq++, beganAt, handler, persistent, encoded, sent: false, abandoned: false }
    this.calls.set(call.seq, call)
    return call
  }

  /**
   * Reacts to a busy node. The resend is postponed, since it would only lengthen the queue in which the last batch
   * waits.
   */
  slowDown(): void {
    this.window = Math.max(WINDOW.min, this.window / 2)
    if (this.resendAt < Infinity) this.resendAt = this.clock.now() + RESEND_MS.max
  }

  /** Makes the next `takeBatches` send every unanswered operation again. */
  rewind(): void {
    this.nextToSend = this.ack
    this.resendAt = Infinity
  }

  /** Returns the encoded batch commands that should be sent now, and marks their calls as sent. */
  takeBatches(lease: number): string[] {
    const now = this.clock.now()
    if (now >= this.resendAt) {
      this.rewind()
      this.resendDelay = Math.min(2 * this.resendDelay, RESEND_MS.max)
    }
    this.nextToSend = Math.max(this.nextToSend, this.ack)
    const end = Math.min(this.nextSeq, this.ack + Math.floor(this.window))
    const batches: string[] = []
    // The limit is in characters, and a character takes at most three bytes in UTF-8.
    const max = this.limits.frameBytes / 4
    while (this.nextToSend < end) {
      const seq = this.nextToSend
      let operations = ''
      for (; this.nextToSend < end; this.nextToSend++) {
        const call = this.calls.get(this.nextToSend)
        const encoded = call?.encoded ?? SKIP
        if (operations !== '' && operations.length + encoded.length > max) break
        operations += operations === '' ? encoded : `,${encoded}`
        if (call) call.sent = true
      }
      batches.push(`{"type":"batch","lease":${lease},"seq":${seq},"ack":${this.ack},"operations":[${operations}]}`)
      this.resendAt = Math.min(this.resendAt, now + this.resendDelay)
    }
    return batches
  }

  /**
   * Delivers replies strictly in order. Replies after a gap are dropped, and come again with the missing ones.
   * Otherwise:
   * 1. A request takes effect, and its reply is lost.
   * 2. The caller gives up, and the reply to its `cancel` arrives.
   * 3. The client takes that reply for the outcome, and reports that the request had no effect.
   */
  onReplies(firstSeq: number, replies: Reply[]): void {
    const before = this.ack
    for (let reply = replies[this.ack - firstSeq]; reply; reply = replies[this.ack - firstSeq]) {
      const call = this.calls.get(this.ack)
      if (!call) break
      this.calls.delete(this.ack++)
      if (call.abandoned) call.handler.late?.(reply)
      else call.handler.replied(reply)
    }
    if (this.ack === before) return
    this.window = Math.min(WINDOW.max, this.window + WINDOW.growth * (this.ack - before))
    this.answeredAt = this.clock.now()
    this.resendDelay = RESEND_MS.first
    this.resendAt = this.ack < this.nextToSend ? this.answeredAt + this.resendDelay : Infinity
  }

  /**
   * Returns the calls that have waited for `retryForMs`. A long queue that is moving is no outage, so no call is
   * overdue while replies arrive.
   */
  overdue(retryForMs: number): Call[] {
    const limit = this.clock.now() - retryForMs
    if (this.answeredAt > limit) return []
    return [...this.calls.values()].filter(({ abandoned, beganAt }) => !abandoned && beganAt <= limit)
  }

  /**
   * Fails a call now. The cluster still expects its sequence number, so a `skip` takes its place unless it is
   * persistent.
   */
  abandon(call: Call, problem: string): void {
    if (call.abandoned || !this.calls.has(call.seq)) return
    call.abandoned = true
    if (!call.persistent) call.encoded = SKIP
    call.handler.failed(
      call.sent || call.persistent ? outcomeUnknown(problem) : new PetrelError('UNAVAILABLE', problem),
    )
  }

  failAll(problem: string): void {
    const calls = [...this.calls.values()].filter(({ abandoned }) => !abandoned)
    this.calls.clear()
    for (const { sent, handler } of calls) handler.failed(sent ? outcomeUnknown(problem) : new NeverSent(problem))
  }
}

export function checkCallSize(encoded: string, frameBytes: number): void {
  const max = frameBytes - ENVELOPE_BYTES
  if (exceedsBytes(encoded, max)) throw new PetrelError('LIMIT', `the call is larger than ${max} bytes`)
}
