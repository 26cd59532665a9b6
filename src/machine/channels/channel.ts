import { type Addressing, type Qualities, qualitiesOf } from '../../wire/channels.js'
import { PetrelError, quote } from '../../wire/errors.js'
import { inboxKeyOf } from '../../wire/mail.js'
import type { ChannelDefinition } from '../../wire/protocol.js'
import type { Destination } from '../queue/admissions.js'
import type { Engine } from '../queue/engine.js'
import type { Draft, Message } from '../queue/messages.js'
import type { Queue } from '../queue/queues.js'
import type { Participant } from '../sessions/rows.js'
import type { Session } from '../sessions/session.js'
import type { Table } from '../store.js'
import type { Timers } from '../timers.js'
import { Audience, type Receiver } from './audience.js'
import { type Layer, stackFor } from './layers.js'
import { type Listener, Pool } from './pool.js'

export interface ChannelHost {
  engine: Engine
  listeners: Table<Listener>
  /** When a laggard is to be evicted. */
  timers: Timers<Channel>
  expel(participant: Participant, cause: string): void
}

/** One channel of one session. What it does with a message is up to its stack. */
export class Channel implements Destination {
  readonly key: string
  readonly engine: Engine
  readonly audience: Audience
  readonly pool: Pool
  readonly retained: Queue
  qualities: Qualities
  private stack: Layer[]

  constructor(
    private readonly host: ChannelHost,
    readonly session: Session,
    readonly name: string,
    definition: ChannelDefinition,
  ) {
    this.key = JSON.stringify([session.name, name])
    this.engine = host.engine
    this.qualities = qualitiesOf(definition)
    this.audience = new Audience(session, name, this.qualities.receive)
    this.pool = new Pool(`pool${this.key}`, this.engine, this.audience, host.listeners)
    this.retained = this.engine.queues.open(`retained${this.key}`)
    this.stack = stackFor(this, this.qualities)
    this.engine.admissions.register(this)
  }

  get title(): string {
    return `the channel ${quote(this.name)} of ${quote(this.session.name)}`
  }

  /** Messages that are on their way keep their places. */
  change(definition: ChannelDefinition): void {
    this.qualities = qualitiesOf(definition)
    this.stack = stackFor(this, this.qualities)
    this.engine.queues.trim(this.retained, this.qualities.retain)
    this.touch()
  }

  checkSend(sender: Participant, { to }: Addressing): void {
    for (const layer of this.stack) layer.checkSender?.(sender)
    this.audience.checkAddressees(to)
  }

  receiverOf(participant: Participant): Receiver {
    const receiver = this.audience.of(participant)
    if (receiver) return receiver
    const roles = (this.qualities.receive ?? []).map(quote).join(' or ')
    throw new PetrelError(
      'FORBIDDEN',
      `${quote(this.name)} is for ${roles} to receive, not ${quote(participant.role ?? '')}`,
    )
  }

  /** Undefined if its role does not receive. */
  seat(participant: Participant): Receiver | undefined {
    if (!this.audience.admits(participant.role)) return undefined
    const inbox = this.engine.queues.open(inboxKeyOf(participant.lease, { seq: participant.seq, channel: this.name }))
    const receiver = { participant, inbox }
    this.audience.add(receiver)
    inbox.onShrunk = () => this.onAcknowledged(receiver)
    return receiver
  }

  welcome(participant: Participant, now: number): void {
    const receiver = this.seat(participant)
    if (!receiver) return
    for (const layer of this.stack) layer.welcome?.(receiver, now)
    this.touch()
  }

  dismiss(participant: Participant): void {
    const receiver = this.audience.of(participant)
    if (!receiver) return
    this.audience.remove(receiver)
    this.pool.dismiss(receiver, 0)
    this.pool.dropUndeliverable()
    this.engine.queues.close(receiver.inbox)
    this.touch()
  }

  acknowledge(receiver: Receiver, through: number): void {
    this.engine.queues.acknowledge(receiver.inbox, through)
    this.onAcknowledged(receiver)
  }

  /** Its enrolment ends, since within one no reliable message is lost. */
  evict({ participant, inbox }: Receiver): void {
    this.host.expel(
      participant,
      `${quote(participant.name)} was evicted, ${inbox.size} messages behind on ${quote(this.name)}`,
    )
  }

  /** Its receivers have gone, and no message waits for it. */
  close(): void {
    const { admissions, queues } = this.engine
    admissions.unregister(this)
    for (const queue of [this.pool.queue, this.retained]) queues.close(queue)
    this.host.timers.delete(this)
  }

  touch(): void {
    this.engine.admissions.touch(this)
  }

  obstacle(message: Draft): string | undefined {
    if (this.session.row.closing) return 'the session is being closed'
    for (const layer of this.stack) {
      const obstacle = layer.obstacle?.(message)
      if (obstacle !== undefined) return obstacle
    }
    return undefined
  }

  /** A retained message can still reach a participant that enrols again. */
  whyUndeliverable(message: Draft): string | undefined {
    if (this.qualities.retain > 0 || !this.audience.missesAllNamed(message)) return undefined
    const other = message.to?.find((name) => name !== message.origin || message.echo)
    return other === undefined
      ? 'the message is addressed only to its sender, who gets it only with the option echo'
      : `the message was not sent, because ${quote(other)} is no longer enrolled`
  }

  placesFor(message: Draft): number {
    const { audience, qualities } = this
    const retained = qualities.retain > 0 ? 1 : 0
    if (qualities.deliver === 'one') return retained + 1
    return retained + (message.to ? audience.addresseesOf(message).length : audience.size)
  }

  hasBacklogFor(message: Draft): boolean {
    return this.audience.addresseesOf(message).some(({ inbox }) => inbox.size > 0)
  }

  makeRoom(message: Draft, now: number): void {
    for (const layer of this.stack) layer.makeRoom?.(message, now)
  }

  accept(message: Message, now: number): void {
    for (const layer of this.stack) layer.accept?.(message, now)
  }

  advance(): void {
    const unclaimed = this.pool.queue.size
    this.pool.handOut()
    if (this.pool.queue.size < unclaimed) this.touch()
    this.setTimer()
  }

  setTimer(): void {
    const blocked = this.engine.admissions.firstWaitingFor(this)
    const due = blocked ? Math.min(...this.stack.map((layer) => layer.roomDue?.(blocked) ?? Infinity)) : Infinity
    if (due < Infinity) this.host.timers.set(this, due)
    else this.host.timers.delete(this)
  }

  private onAcknowledged(receiver: Receiver): void {
    this.pool.onInboxChanged(receiver)
    this.touch()
  }
}
