import { present } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import { encodeBody } from '../../wire/bodies.js'
import { type Addressing, addressing as addressingShape } from '../../wire/channels.js'
import type { PetrelError } from '../../wire/errors.js'
import type { Body } from '../../wire/mail.js'
import { validate } from '../../wire/validate.js'
import { checkName, checkOptions, checkSignal } from '../arguments.js'
import type { Core } from '../core.js'
import type { Lease } from '../lease.js'
import type { Watch } from '../watches.js'
import { Caster } from './caster.js'
import { Outbox, type PostOptions } from './outbox.js'
import { type Messages, Reception } from './reception.js'

export interface SendOptions extends PostOptions {
  /** Roles, or names of participants. The default is everyone who may receive. */
  to?: string | readonly string[]
  /** The sender gets the message too, if it is among the receivers. */
  echo?: boolean
}

export interface ReceiveOptions {
  /** Ends the loop, which throws the signal's reason. */
  signal?: AbortSignal
}

const SEND_OPTIONS = ['to', 'echo', 'timeout', 'signal']

/** One participant's ends of its session's channels. The session's table picks the way that each message takes. */
export class ChannelEnds {
  private readonly outboxes = new Map<string, Outbox>()
  private readonly casters = new Map<string, Caster>()
  private readonly receptions = new Map<string, Reception>()
  /** By channel: the last send that may yet turn out to need the log. Later ones wait for it, to keep their order. */
  private readonly undecided = new Map<string, Promise<unknown>>()
  private ended: PetrelError | undefined

  constructor(
    private readonly core: Core,
    private readonly lease: Lease,
    private readonly session: string,
    private readonly enroll: number,
    private readonly watch: Watch,
  ) {}

  async send(channel: string, given: unknown, options: SendOptions): Promise<{ id: number }> {
    const { core, lease, enroll, watch } = this
    checkName(channel, 'channel')
    checkOptions(options, SEND_OPTIONS, 'send')
    this.checkEnrolled()
    const body = encodeBody(given)
    const qualities = watch.channels.get(channel)
    const addressing: Addressing = {
      to: options.to === undefined ? undefined : validate(addressingShape.to, [options.to].flat(), 'to'),
      echo: options.echo === true || undefined,
      sentAt: qualities?.jitterMs ? Math.round(core.options.clock.now() * 100) / 100 : undefined,
    }
    const cast =
      qualities?.reliable === false ? this.casterOf(channel).cast(body, addressing, qualities.window) : undefined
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
      () => new Outbox(core, lease, () => watch.channels.get(channel)?.window ?? 1),
    )
    return outbox.post(
      body,
      (stored: Body) => ({ type: 'send', enroll, channel, ...addressing, body: stored }),
      options,
    )
  }

  receive(channel: string, options: ReceiveOptions): Messages {
    const { core, lease, session, enroll, watch } = this
    checkName(channel, 'channel')
    checkOptions(options, ['signal'], 'receive')
    checkSignal(options.signal)?.throwIfAborted()
    this.checkEnrolled()
    const seat = { core, lease, session, enroll, channel, qualities: () => watch.channels.get(channel) }
    return getOrAdd(this.receptions, channel, () => new Reception(seat)).begin(options.signal)
  }

  close(reason: PetrelError): void {
    this.ended = reason
    for (const end of [...this.outboxes.values(), ...this.casters.values(), ...this.receptions.values()])
      end.close(reason)
  }

  private casterOf(channel: string): Caster {
    const { core, lease, enroll } = this
    return getOrAdd(
      this.casters,
      channel,
      () => new Caster(core, { lease: present(lease.id, "the lease's id"), enroll, channel }),
    )
  }

  private checkEnrolled(): void {
    this.lease.isAlive()
    const refusal = this.ended ?? this.lease.closing
    if (refusal) throw refusal
  }
}
