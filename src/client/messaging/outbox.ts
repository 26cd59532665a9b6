import type { Operation } from '../../api/commands.js'
import { PetrelError } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { type Body, type EncodedBody, partLengthFor } from '../../api/messaging.js'
import type { Cancel } from '../../base/clock.js'
import type { Duration } from '../../base/duration.js'
import { Fifo } from '../../base/fifo.js'
import { onAbort } from '../abort-listeners.js'
import { checkDuration, checkSignal } from '../arguments.js'
import type { ClientContext } from '../context.js'
import type { Lease } from '../lease/lease.js'
import { NeverSent } from '../lease/pipeline.js'
import { PendingSend, type Withdrawal } from './pending-send.js'
import { dropUpload, inlineBody, upload } from './upload.js'

/**
 * These limits apply to messages that are submitted and not yet admitted, so that a request for a lock is never far
 * behind them in the pipeline.
 */
const IN_FLIGHT = { count: 512, length: 256 * 1024 }

/** The options of a call that sends a message, and may have to wait until its receivers have room. */
export interface PostOptions {
  /**
   * How long to wait for room before the call fails with `TIMEOUT`. By default, the wait lasts as long as the client's
   * lease.
   */
  timeout?: Duration
  /** Aborting this signal withdraws the message if it is still waiting for room. */
  signal?: AbortSignal
  /** The W3C trace context that the message carries. The default is that of the active OpenTelemetry span. */
  traceparent?: string
}

interface Entry {
  body: EncodedBody
  operationFor(body: Body): Operation
  beganAt: number
  resolve(result: { id: number }): void
  reject(reason: unknown): void
  cleanUps: Cancel[]
  state: 'queued' | 'begun' | 'over'
  pendingSend?: PendingSend
  withdrawal?: Withdrawal
}

/** Sends reliable messages in the order of the calls, whether or not the caller awaits each one. */
export class Outbox {
  private readonly queue = new Fifo<Entry>()
  private readonly inFlight = new Set<Entry>()
  private lengthInFlight = 0
  private uploading = false
  private movedAt = -Infinity
  private closing: PetrelError | undefined

  /**
   * `window` limits the messages in flight, so that the cluster holds no more waiting messages for a sender than for a
   * receiver.
   */
  constructor(
    private readonly context: ClientContext,
    private readonly lease: Lease,
    private readonly window: () => number = () => Infinity,
  ) {}

  post(
    body: EncodedBody,
    operationFor: Entry['operationFor'],
    options: PostOptions,
    beganAt = this.context.clock.now(),
  ): Promise<{ id: number }> {
    return new Promise((resolve, reject) => {
      const timeoutMs = options.timeout === undefined ? undefined : checkDuration(options.timeout, 'timeout')
      const signal = checkSignal(options.signal)
      signal?.throwIfAborted()
      if (this.queue.size >= LIMITS.pendingCalls) {
        throw new PetrelError('LIMIT', `${LIMITS.pendingCalls} messages wait to be sent, so wait for some of them`)
      }
      const entry: Entry = { body, operationFor, beganAt, resolve, reject, cleanUps: [], state: 'queued' }
      if (timeoutMs !== undefined) {
        const timeOut: Withdrawal = (blockedReason) =>
          new PetrelError('TIMEOUT', `not sent within ${timeoutMs} ms: ${blockedReason}`)
        const { clock } = this.context
        entry.cleanUps.push(clock.afterRealTime(beganAt + timeoutMs - clock.now(), () => this.withdraw(entry, timeOut)))
      }
      if (signal) entry.cleanUps.push(onAbort(signal, () => this.withdraw(entry, () => signal.reason)))
      this.queue.push(entry)
      this.pump()
    })
  }

  /** Sends nothing more, and withdraws the messages that are waiting for room. */
  close(reason: PetrelError): void {
    this.closing = reason
    for (const entry of this.inFlight) this.withdraw(entry, () => reason)
    this.pump()
  }

  private get refusal(): PetrelError | undefined {
    const { lease } = this
    return this.closing ?? (lease.isAlive() ? lease.closing : new NeverSent(lease.lifetime.reason?.message ?? ''))
  }

  private pump(): void {
    while (this.queue.size > 0 && !this.uploading) {
      const { refusal, inFlight } = this
      // After a refusal, queued messages fail only once those in flight have settled, so that callers who retry keep
      // their order.
      const max = refusal ? 1 : Math.min(IN_FLIGHT.count, this.window())
      if (inFlight.size >= max || this.lengthInFlight >= IN_FLIGHT.length) return
      const entry = this.queue.shift()
      if (entry?.state !== 'queued') continue
      if (refusal) this.finish(entry, () => entry.reject(refusal))
      else this.begin(entry)
    }
  }

  private begin(entry: Entry): void {
    entry.state = 'begun'
    this.inFlight.add(entry)
    this.lengthInFlight += entry.body.text.length
    const partLength = partLengthFor(this.context.connection.frameBytes)
    if (entry.body.text.length <= partLength) return this.submit(entry, inlineBody(entry.body))
    this.uploading = true
    void upload(this.lease, entry.body, partLength)
      .then(
        (body) => {
          this.movedAt = this.context.clock.now()
          this.submit(entry, body)
        },
        (error: unknown) => this.finish(entry, () => entry.reject(error)),
      )
      .finally(() => {
        this.uploading = false
        this.pump()
      })
  }

  private submit(entry: Entry, body: Body): void {
    const reject = (reason: unknown): void => {
      dropUpload(this.lease, body)
      this.finish(entry, () => entry.reject(reason))
    }
    const resolve = (id: number): void => {
      this.movedAt = this.context.clock.now()
      this.finish(entry, () => entry.resolve({ id }))
    }
    const { refusal } = this
    if (refusal) return reject(refusal)
    const thenPump =
      <T>(settle: (result: T) => void) =>
      (result: T): void => {
        settle(result)
        this.pump()
      }
    try {
      // `retryFor` counts from the outbox's last progress, since waiting behind messages that were admitted is no
      // outage.
      const beganAt = Math.max(entry.beganAt, this.movedAt)
      entry.pendingSend = new PendingSend(this.lease, entry.operationFor(body), beganAt, {
        resolve: thenPump(resolve),
        reject: thenPump(reject),
      })
      if (entry.withdrawal) entry.pendingSend.withdraw(entry.withdrawal)
    } catch (error) {
      reject(error)
    }
  }

  private withdraw(entry: Entry, withdrawal: Withdrawal): void {
    if (entry.state === 'queued')
      return this.finish(entry, () => entry.reject(withdrawal('earlier messages of this sender wait')))
    entry.withdrawal ??= withdrawal
    entry.pendingSend?.withdraw(withdrawal)
  }

  private finish(entry: Entry, settle: () => void): void {
    if (this.inFlight.delete(entry)) this.lengthInFlight -= entry.body.text.length
    entry.state = 'over'
    for (const cleanUp of entry.cleanUps) cleanUp()
    settle()
  }
}
