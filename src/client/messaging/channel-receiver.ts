import { decodeBody } from '../../api/bodies.js'
import { PetrelError } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import type { Delivery, MessageChunk } from '../../api/messaging.js'
import { traceFieldOf } from '../../api/traceparent.js'
import type { Qualities } from '../../api/views/messaging.js'
import { messageOf } from '../../base/assert.js'
import { Fifo } from '../../base/fifo.js'
import { onAbort } from '../abort-listeners.js'
import type { ClientContext } from '../context.js'
import type { Lease } from '../lease/lease.js'
import { Inbox, type InboxReader } from './inbox.js'
import { inOrder, JitterBuffer } from './layers.js'
import { UnreadableMessageError } from './unreadable.js'

/** A message that a participant has received on a channel. */
export interface ChannelMessage<Body = unknown> {
  /**
   * The message's id. A reliable message's id is unique in the cluster. A best-effort message's id counts its sender's
   * messages.
   */
  id: number
  /** The name of the participant that sent the message. */
  from: string
  /** The JSON value that was sent, or a Uint8Array if bytes were. */
  body: Body
  /** The W3C trace context in which the message was sent, if there was one. */
  traceparent?: string
}

/**
 * The messages of a channel, for a `for await` loop. A message is acknowledged when the loop asks for the next one. The
 * loop ends when the participant leaves, and throws if the enrolment is lost.
 */
export interface Messages<Body = unknown> extends AsyncIterableIterator<ChannelMessage<Body>, undefined> {
  /**
   * Acknowledges the last message now. On a channel with `deliver: one`, call this before a `break`, or the message is
   * delivered again.
   */
  ack(): void
}

export interface ReceiverInit {
  context: ClientContext
  lease: Lease
  session: string
  enroll: number
  channel: string
  /** Returns the channel's present qualities, or undefined if the session has no such channel. */
  qualities(): Qualities | undefined
}

/** One call of `receive`. */
interface Loop {
  /** The sequence number of the loop's `listen` operation. */
  number: number
  waiters: { resolve(result: IteratorResult<ChannelMessage, undefined>): void; reject(reason: unknown): void }[]
  /** This is set once the loop has ended. Without a `reason`, it ended normally. */
  ending?: { reason?: unknown }
  cleanUp?(): void
}

const DONE = { done: true, value: undefined } as const
type Arrived = MessageChunk & { arrival: number }

const lengthOf = ({ text }: Arrived): number => text.length

/**
 * Receives one participant's messages on one channel. The receiver outlasts each loop, so that the next loop continues
 * where the last one stopped.
 */
export class ChannelReceiver implements InboxReader {
  private readonly inbox: Inbox
  private readonly jitterBuffer: JitterBuffer
  private readonly reliable = new Fifo(lengthOf)
  private readonly bestEffort = new Fifo(lengthOf)
  private arrivals = 0
  private loop: Loop | undefined
  /** The last reliable message that a loop was given. */
  private last: { position: number; claimed: boolean } = { position: 0, claimed: false }
  /** The reliable message that could not be read. Nothing after it is delivered until the program skips it. */
  private unreadable: { position: number; error: UnreadableMessageError } | undefined

  constructor(private readonly init: ReceiverInit) {
    const { context, lease, enroll: seq, channel, session } = init
    const qualities = (): Qualities | undefined => init.qualities()
    this.inbox = new Inbox(context, lease, { seq, channel }, this, session)
    this.jitterBuffer = new JitterBuffer(
      context.options.clock,
      qualities,
      inOrder(qualities, (message) => this.onReady(message)),
    )
  }

  get backlog(): { size: number; weight: number } {
    return {
      size: this.reliable.size + this.jitterBuffer.size,
      weight: this.reliable.weight + this.jitterBuffer.weight,
    }
  }

  take(delivery: Delivery): void {
    if ('text' in delivery) this.jitterBuffer.take(delivery)
  }

  begin(signal: AbortSignal | undefined): Messages {
    if (this.loop)
      this.end(this.loop, { reason: new PetrelError('CLOSED', 'a later call of receive has taken over the channel') })
    this.acknowledge()
    const loop: Loop = (this.loop = { number: this.init.lease.nextSeq, waiters: [] })
    if (this.unreadable) this.end(loop, { reason: this.unreadable.error })
    else this.listen(true, (reason) => this.end(loop, { reason }))
    if (signal && !loop.ending) loop.cleanUp = onAbort(signal, () => this.stop(loop, { reason: signal.reason }))
    this.inbox.fetch()
    const messages: Messages = {
      [Symbol.asyncIterator]: () => messages,
      next: () =>
        new Promise((resolve, reject) => {
          loop.waiters.push({ resolve, reject })
          if (loop.ending) return this.end(loop, loop.ending)
          this.acknowledge()
          this.serve()
        }),
      return: () => {
        this.stop(loop, {})
        return Promise.resolve(DONE)
      },
      ack: () => void (this.loop === loop || !this.loop ? this.acknowledge() : undefined),
    }
    return messages
  }

  close(reason: PetrelError): void {
    this.inbox.close()
    this.jitterBuffer.close()
    if (this.loop) this.end(this.loop, reason.code === 'CLOSED' ? {} : { reason })
  }

  private takeOldest(): MessageChunk | undefined {
    const { reliable, bestEffort } = this
    return (
      (bestEffort.first?.arrival ?? Infinity) < (reliable.first?.arrival ?? Infinity) ? bestEffort : reliable
    ).shift()
  }

  private onReady(ready: MessageChunk): void {
    const message = Object.assign(ready, { arrival: ++this.arrivals })
    if (message.position !== undefined) this.reliable.push(message)
    else {
      this.bestEffort.push(message)
      this.bestEffort.trim(this.init.qualities()?.window ?? 1, LIMITS.windowBytes)
    }
    this.serve()
  }

  private serve(): void {
    const { loop } = this
    // The lease is checked before each message, since after a pause the message may have gone to another receiver.
    for (let message; loop?.waiters.length && this.init.lease.isAlive() && (message = this.takeOldest());) {
      const { id, origin: from, text, bytes = false, position, traceparent } = message
      // A message that was assigned to an earlier loop is skipped, since that loop gave it back when it ended.
      if (message.loop !== undefined && message.loop !== loop.number) continue
      let body: unknown
      try {
        body = decodeBody({ text, bytes })
      } catch (error) {
        this.stop(loop, { reason: this.holdUnreadable(message, messageOf(error)) })
        break
      }
      if (position !== undefined) this.last = { position, claimed: message.loop !== undefined }
      loop.waiters.shift()?.resolve({ done: false, value: { id, from, body, ...traceFieldOf(traceparent) } })
    }
    this.inbox.fetch()
  }

  /** Keeps the message unacknowledged, and returns the error through which the program can skip it. */
  private holdUnreadable({ id, origin, text, position, loop }: MessageChunk, problem: string): UnreadableMessageError {
    const error: UnreadableMessageError = new UnreadableMessageError(problem, id, origin, text, () => {
      if (this.unreadable?.error !== error) return
      this.last = { position: this.unreadable.position, claimed: loop !== undefined }
      this.unreadable = undefined
      this.acknowledge()
    })
    if (position !== undefined) this.unreadable = { position, error }
    return error
  }

  private acknowledge(): void {
    this.inbox.acknowledge(this.last.position)
    // A claimed message is acknowledged at once. If the enrolment ended within this turn, another receiver would get it
    // again.
    if (this.last.claimed) this.inbox.flush()
  }

  /**
   * Ends a loop. A `break` and an error in the loop's body look the same here, so a message that only this receiver has
   * stays unacknowledged.
   */
  private stop(loop: Loop, ending: NonNullable<Loop['ending']>): void {
    if (loop.ending) return
    this.end(loop, ending)
    if (!this.last.claimed) this.acknowledge()
    this.listen(false)
  }

  private end(loop: Loop, ending: NonNullable<Loop['ending']>): void {
    const outcome = (loop.ending ??= ending)
    if (this.loop === loop) this.loop = undefined
    loop.cleanUp?.()
    for (const waiter of loop.waiters.splice(0)) {
      if ('reason' in outcome) waiter.reject(outcome.reason)
      else waiter.resolve(DONE)
    }
  }

  private listen(on: boolean, refused?: (error: PetrelError) => void): void {
    const { lease, enroll, channel } = this.init
    // An unreadable message counts as seen. Otherwise the cluster would hand it to each other receiver in turn.
    const seen = (this.unreadable ?? this.last).position
    const operation = { type: 'listen', enroll, channel, on, seen } as const
    // `listen` is sent until it is answered, so a loop survives any outage that its lease survives.
    lease.submit(operation, {
      replied: (reply) =>
        reply.status === 'failed' && reply.error.code !== 'CLOSED' && refused?.(PetrelError.from(reply.error)),
      failed: () => undefined,
    })
  }
}
