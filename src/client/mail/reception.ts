import { Fifo } from '../../base/fifo.js'
import { messageOf } from '../../base/assert.js'
import { decodeBody } from '../../wire/bodies.js'
import type { Qualities } from '../../wire/channels.js'
import { PetrelError } from '../../wire/errors.js'
import { LIMITS } from '../../wire/limits.js'
import type { Delivery, Parcel } from '../../wire/mail.js'
import type { Core } from '../core.js'
import type { Lease } from '../lease.js'
import { Inbox, type Reader } from './inbox.js'
import { inOrder, Playout } from './layers.js'
import { UnreadableMessageError } from './unreadable.js'

export interface ChannelMessage<Body = unknown> {
  /** A reliable message's is unique in the cluster. A best-effort one's counts its sender's messages. */
  id: number
  /** The name of the participant that sent it. */
  from: string
  /** What was sent as JSON, or a Uint8Array. */
  body: Body
}

/** A message is acknowledged when the loop asks for the next. It ends when the participant leaves. */
export interface Messages<Body = unknown> extends AsyncIterableIterator<ChannelMessage<Body>, undefined> {
  /** Acknowledges the last message now, as is needed before a `break` where the channel has `deliver: one`. */
  ack(): void
}

export interface Seat {
  core: Core
  lease: Lease
  session: string
  enroll: number
  channel: string
  /** Undefined if the session has no such channel. */
  qualities(): Qualities | undefined
}

interface Loop {
  /** The number of its `listen`. */
  number: number
  waiters: { resolve(result: IteratorResult<ChannelMessage, undefined>): void; reject(reason: unknown): void }[]
  /** Without a reason it has ended well. */
  ending?: { reason?: unknown }
  cleanUp?(): void
}

const DONE = { done: true, value: undefined } as const
type Arrived = Parcel & { arrival: number }

const lengthOf = ({ text }: Arrived): number => text.length

/** What one participant receives on one channel. It outlasts each loop, so that the next goes on where the last stopped. */
export class Reception implements Reader {
  private readonly inbox: Inbox
  private readonly playout: Playout
  private readonly reliable = new Fifo(lengthOf)
  private readonly casts = new Fifo(lengthOf)
  private arrivals = 0
  private loop: Loop | undefined
  /** The last reliable message that a loop was given. */
  private last: { position: number; claimed: boolean } = { position: 0, claimed: false }

  constructor(private readonly seat: Seat) {
    const { core, lease, enroll: seq, channel, session } = seat
    const qualities = (): Qualities | undefined => seat.qualities()
    this.inbox = new Inbox(core, lease, { seq, channel }, this, session)
    this.playout = new Playout(
      core.options.clock,
      qualities,
      inOrder(qualities, (parcel) => this.onReady(parcel)),
    )
  }

  get backlog(): { size: number; weight: number } {
    return { size: this.reliable.size + this.playout.size, weight: this.reliable.weight + this.playout.weight }
  }

  take(delivery: Delivery): void {
    if ('text' in delivery) this.playout.take(delivery)
  }

  begin(signal: AbortSignal | undefined): Messages {
    if (this.loop)
      this.end(this.loop, { reason: new PetrelError('CLOSED', 'a later call of receive has taken over the channel') })
    this.acknowledge()
    const loop: Loop = (this.loop = { number: this.seat.lease.nextSeq, waiters: [] })
    this.listen(true, (reason) => this.end(loop, { reason }))
    if (signal) {
      const onAbort = (): void => this.stop(loop, { reason: signal.reason })
      signal.addEventListener('abort', onAbort)
      loop.cleanUp = () => signal.removeEventListener('abort', onAbort)
    }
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
    this.playout.close()
    if (this.loop) this.end(this.loop, reason.code === 'CLOSED' ? {} : { reason })
  }

  private takeOldest(): Parcel | undefined {
    const { reliable, casts } = this
    return ((casts.first?.arrival ?? Infinity) < (reliable.first?.arrival ?? Infinity) ? casts : reliable).shift()
  }

  private onReady(ready: Parcel): void {
    const parcel = Object.assign(ready, { arrival: ++this.arrivals })
    if (parcel.position !== undefined) this.reliable.push(parcel)
    else {
      this.casts.push(parcel)
      this.casts.trim(this.seat.qualities()?.window ?? 1, LIMITS.windowBytes)
    }
    this.serve()
  }

  private serve(): void {
    const { loop } = this
    // After a pause the message may have gone to another receiver.
    for (let parcel; loop?.waiters.length && this.seat.lease.isAlive() && (parcel = this.takeOldest());) {
      const { id, origin: from, text, bytes = false, position } = parcel
      // It was handed to an earlier loop, which gave it back.
      if (parcel.loop !== undefined && parcel.loop !== loop.number) continue
      if (position !== undefined) this.last = { position, claimed: parcel.loop !== undefined }
      const waiter = loop.waiters.shift()
      try {
        waiter?.resolve({ done: false, value: { id, from, body: decodeBody({ text, bytes }) } })
      } catch (error) {
        waiter?.reject(new UnreadableMessageError(messageOf(error), id, from, text))
      }
    }
    this.inbox.fetch()
  }

  private acknowledge(): void {
    this.inbox.acknowledge(this.last.position)
    // If the enrolment ended within this turn, another receiver would get the message again.
    if (this.last.claimed) this.inbox.flush()
  }

  /** A `break` and an error look the same here. So a message that nobody else has stays unacknowledged. */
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
    const { lease, enroll, channel } = this.seat
    const operation = { type: 'listen', enroll, channel, on, seen: this.last.position } as const
    // It is sent until it is answered, so a loop outlasts an outage that its lease does.
    lease.submit(operation, {
      replied: (reply) =>
        reply.status === 'failed' && reply.error.code !== 'CLOSED' && refused?.(PetrelError.from(reply.error)),
      failed: () => undefined,
    })
  }
}
