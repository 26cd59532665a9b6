import { encodeBody } from '../../api/bodies.js'
import { type Addressing, addressing as addressingShape } from '../../api/channels.js'
import type { PetrelError } from '../../api/errors.js'
import type { Body } from '../../api/messaging.js'
import { validate } from '../../api/validate.js'
import { assertDefined } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import { checkName, checkOptions, checkSignal } from '../arguments.js'
import type { ClientContext } from '../context.js'
import type { Lease } from '../lease/lease.js'
import type { Watch } from '../sessions/watches.js'
import { BestEffortSender } from './best-effort-sender.js'
import { type Messages, ChannelReceiver } from './channel-receiver.js'
import { Outbox, type PostOptions } from './outbox.js'

/** The options of `participant.send`. */
export interface SendOptions extends PostOptions {
  /** The roles or the names of participants to send to. The default is everyone who may receive on the channel. */
  to?: string | readonly string[]
  /** If true, the sender gets the message too, provided that it is among the receivers. */
  echo?: boolean
}

/** The options of `participant.receive`. */
export interface ReceiveOptions {
  /** Aborting this signal ends the loop, which throws the signal's reason. */
  signal?: AbortSignal
}

const SEND_OPTIONS = ['to', 'echo', 'timeout', 'signal', 'traceparent']

/**
 * One participant's senders and receivers. A channel's present qualities decide whether a message is sent reliably,
 * through an `Outbox`, or through a `BestEffortSender`.
 */
export class ParticipantChannels {
  private readonly outboxes = new Map<string, Outbox>()
  private readonly bestEffortSenders = new Map<string, BestEffortSender>()
  private readonly receivers = new Map<string, ChannelReceiver>()
  /**
   * For each channel, the last send that may still turn out to need the log. Later sends wait for it, to keep their
   * order:
   * 1. Message A is sent as best effort, just as the channel becomes reliable.
   * 2. The client learns of the change, and message B could go straight to the log.
   * 3. The node answers that A needs the log too, so A would arrive after B.
   */
  private readonly undecided = new Map<string, Promise<unknown>>()
  private ended: PetrelError | undefined

  constructor(
    private readonly context: ClientContext,
    private readonly lease: Lease,
    private readonly session: string,
    private readonly enroll: number,
    private readonly watch: Watch,
  ) {}

  async send(channel: string, given: unknown, options: SendOptions): Promise<{ id: number }> {
    const { context, lease, enroll, watch } = this
    checkName(channel, 'channel')
    checkOptions(options, SEND_OPTIONS, 'send')
    this.checkEnrolled()
    const body = encodeBody(given)
    const qualities = watch.channels.get(channel)
    const addressing: Addressing = {
      to: options.to === undefined ? undefined : validate(addressingShape.to, [options.to].flat(), 'to'),
      echo: options.echo === true || undefined,
      sentAt: qualities?.jitterMs ? Math.round(context.options.clock.now() * 100) / 100 : undefined,
      traceparent: context.traceparentToSend(options.traceparent),
    }
    const cast =
      qualities?.reliable === false
        ? this.bestEffortSenderOf(channel).send(body, addressing, qualities.window)
        : undefined
    const before = this.undecided.get(channel)
    if (cast ?? before) {
      const turn = Promise.allSettled([before, cast]).then(([, own]) => own)
      this.undecided.set(channel, turn)
      const outcome = await turn
      if (this.undecided.get(channel) === turn) this.undecided.delete(channel)
      if (outcome.status === 'rejected') throw outcome.reason
      if (outcome.value) return outcome.value
      this.checkEnrolled()
    }
    const outbox = getOrAdd(
      this.outboxes,
      channel,
      () => new Outbox(context, lease, () => watch.channels.get(channel)?.window ?? 1),
    )
    return outbox.post(
      body,
      (stored: Body) => ({ type: 'send', enroll, channel, ...addressing, body: stored }),
      options,
    )
  }

  receive(channel: string, options: ReceiveOptions): Messages {
    const { context, lease, session, enroll, watch } = this
    checkName(channel, 'channel')
    checkOptions(options, ['signal'], 'receive')
    checkSignal(options.signal)?.throwIfAborted()
    this.checkEnrolled()
    const init = { context, lease, session, enroll, channel, qualities: () => watch.channels.get(channel) }
    return getOrAdd(this.receivers, channel, () => new ChannelReceiver(init)).begin(options.signal)
  }

  close(reason: PetrelError): void {
    this.ended = reason
    for (const end of [...this.outboxes.values(), ...this.bestEffortSenders.values(), ...this.receivers.values()])
      end.close(reason)
  }

  private bestEffortSenderOf(channel: string): BestEffortSender {
    const { context, lease, enroll } = this
    return getOrAdd(
      this.bestEffortSenders,
      channel,
      () => new BestEffortSender(context, { lease: assertDefined(lease.id, "the lease's id"), enroll, channel }),
    )
  }

  private checkEnrolled(): void {
    this.lease.isAlive()
    const refusal = this.ended ?? this.lease.closing
    if (refusal) throw refusal
  }
}
