import { type Addressing, qualitiesOf } from '../../../api/channels.js'
import { PetrelError, quote } from '../../../api/errors.js'
import { inboxKeyOf } from '../../../api/messaging.js'
import type { ChannelDefinition } from '../../../api/protocol.js'
import type { Qualities } from '../../../api/views/messaging.js'
import type { Timers } from '../../core/timers.js'
import type { Participant } from '../../sessions/rows.js'
import type { Session } from '../../sessions/session.js'
import type { Table } from '../../store.js'
import type { MessageBroker } from '../broker.js'
import type { Destination } from '../flow-control.js'
import { channelKeyOf, retainedKeyOf, workQueueKeyOf } from '../keys.js'
import type { MessageQueue } from '../queues.js'
import type { MessageDraft, Message } from '../rows.js'
import { type Layer, type LayerContext, layersFor } from './layers.js'
import { type Addressed, ReceiverSet, type Receiver } from './receiver-set.js'
import { type ListenerRow, WorkQueue } from './work-queue.js'

export interface ChannelComponents {
  broker: MessageBroker
  listeners: Table<ListenerRow>
  /** The times at which channels must evict a slow receiver to make room for a blocked send. */
  timers: Timers<Channel>
  expel(participant: Participant, cause: string): void
}

/**
 * A channel of one session. The channel's layers, which follow from its qualities, decide what becomes of a message.
 */
export class Channel implements Destination, LayerContext {
  readonly key: string
  readonly broker: MessageBroker
  readonly receiverSet: ReceiverSet
  readonly workQueue: WorkQueue
  readonly retained: MessageQueue
  qualities: Qualities
  private layers: Layer[]

  constructor(
    private readonly components: ChannelComponents,
    readonly session: Session,
    readonly name: string,
    definition: ChannelDefinition,
  ) {
    this.key = channelKeyOf(session.name, name)
    this.broker = components.broker
    this.qualities = qualitiesOf(definition)
    this.receiverSet = new ReceiverSet(session, name, this.qualities.receive)
    this.workQueue = new WorkQueue(workQueueKeyOf(this.key), this.broker, this.receiverSet, components.listeners)
    this.retained = this.broker.queues.open(retainedKeyOf(this.key))
    this.layers = layersFor(this, this.qualities)
    this.broker.flowControl.register(this)
  }

  get title(): string {
    return `the channel ${quote(this.name)} of ${quote(this.session.name)}`
  }

  /**
   * Applies new qualities. Messages that have been queued stay where they are, except for surplus retained messages.
   */
  change(definition: ChannelDefinition): void {
    this.qualities = qualitiesOf(definition)
    this.layers = layersFor(this, this.qualities)
    this.broker.queues.trim(this.retained, this.qualities.retain)
    this.markChanged()
  }

  /** Opens and closes inboxes after `receive` has changed. A new receiver gets the messages that are sent from now on. */
  updateReceivers(): void {
    const { receiverSet, session, qualities } = this
    receiverSet.roles = qualities.receive
    for (const participant of session.participantList ?? []) {
      if (receiverSet.admits(participant.role) && !receiverSet.of(participant)) this.addReceiver(participant)
    }
    for (const receiver of receiverSet.all())
      if (!receiverSet.admits(receiver.participant.role)) this.closeInbox(receiver)
  }

  /** Removes a receiver that has no messages, and is not listening. */
  closeInbox(receiver: Receiver): void {
    this.receiverSet.remove(receiver)
    this.broker.queues.close(receiver.inbox)
  }

  checkSend(sender: Participant, { to }: Addressing): void {
    for (const layer of this.layers) layer.checkSender?.(sender)
    this.receiverSet.checkAddressees(to)
  }

  /** Returns the message's addressees that are listening, in order of arrival. */
  listenersFor(message: Addressed): Receiver[] {
    return this.receiverSet.addresseesOf(message).filter((receiver) => this.workQueue.listeners.has(receiver))
  }

  receiverOf(participant: Participant): Receiver {
    const receiver = this.receiverSet.of(participant)
    if (receiver) return receiver
    const roles = (this.qualities.receive ?? []).map(quote).join(' or ')
    throw new PetrelError(
      'FORBIDDEN',
      `${quote(this.name)} is for ${roles} to receive, not ${quote(participant.role ?? '')}`,
    )
  }

  /**
   * Opens an inbox for the participant. Returns undefined if the participant's role does not receive on this channel.
   */
  addReceiver(participant: Participant): Receiver | undefined {
    if (!this.receiverSet.admits(participant.role)) return undefined
    const inbox = this.broker.queues.open(inboxKeyOf(participant.lease, { seq: participant.seq, channel: this.name }))
    const receiver = { participant, inbox }
    this.receiverSet.add(receiver)
    inbox.onAcknowledgedRemoved = () => this.onAcknowledged(receiver)
    return receiver
  }

  onEnrol(participant: Participant, now: number): void {
    const receiver = this.addReceiver(participant)
    if (!receiver) return
    for (const layer of this.layers) layer.onEnrol?.(receiver, now)
    this.markChanged()
  }

  removeReceiver(participant: Participant): void {
    const receiver = this.receiverSet.of(participant)
    if (!receiver) return
    this.receiverSet.remove(receiver)
    this.workQueue.removeListener(receiver, 0)
    this.workQueue.dropUndeliverable()
    this.broker.queues.close(receiver.inbox)
    this.markChanged()
  }

  acknowledge(receiver: Receiver, through: number): void {
    this.broker.queues.acknowledge(receiver.inbox, through)
    this.onAcknowledged(receiver)
  }

  /**
   * Ends a slow receiver's enrolment. Dropping messages is not an option, because an enrolled receiver must get them
   * all.
   */
  evict({ participant, inbox }: Receiver): void {
    this.components.expel(
      participant,
      `${quote(participant.name)} was evicted, ${inbox.size} messages behind on ${quote(this.name)}`,
    )
  }

  /** Closes the channel's queues. The caller must have removed all receivers, and refused all blocked sends. */
  close(): void {
    const { flowControl, queues } = this.broker
    flowControl.unregister(this)
    for (const queue of [this.workQueue.queue, this.retained]) queues.close(queue)
    this.components.timers.delete(this)
  }

  markChanged(): void {
    this.broker.flowControl.markChanged(this)
  }

  blockedReason(message: MessageDraft): string | undefined {
    if (this.session.row.closing) return 'the session is being closed'
    for (const layer of this.layers) {
      const blockedReason = layer.blockedReason?.(message)
      if (blockedReason !== undefined) return blockedReason
    }
    return undefined
  }

  /**
   * Returns the reason why a message would reach none of the participants that it names. A channel that retains
   * messages never refuses, because a participant that enrols again can still get the message.
   */
  whyUndeliverable(message: MessageDraft): string | undefined {
    if (this.qualities.retain > 0 || !this.receiverSet.missesAllNamed(message)) return undefined
    const other = message.to?.find((name) => name !== message.origin || message.echo)
    return other === undefined
      ? 'the message is addressed only to its sender, who gets it only with the option echo'
      : `the message was not sent, because ${quote(other)} is no longer enrolled`
  }

  itemCountFor(message: MessageDraft): number {
    const { receiverSet, qualities } = this
    const retained = qualities.retain > 0 ? 1 : 0
    if (qualities.deliver === 'one') return retained + 1
    return retained + (message.to ? receiverSet.addresseesOf(message).length : receiverSet.size)
  }

  hasBacklogFor(message: MessageDraft): boolean {
    return this.receiverSet.addresseesOf(message).some(({ inbox }) => inbox.size > 0)
  }

  makeRoom(message: MessageDraft, now: number): void {
    for (const layer of this.layers) layer.makeRoom?.(message, now)
  }

  accept(message: Message, now: number): void {
    for (const layer of this.layers) layer.accept?.(message, now)
  }

  advance(): void {
    const unclaimed = this.workQueue.queue.size
    this.workQueue.assignMessages()
    if (this.workQueue.queue.size < unclaimed) this.markChanged()
    this.setTimer()
  }

  /** Sets the time at which a layer can next make room for the first blocked send. */
  setTimer(): void {
    const blocked = this.broker.flowControl.firstWaitingFor(this)
    const due = blocked ? Math.min(...this.layers.map((layer) => layer.roomDue?.(blocked) ?? Infinity)) : Infinity
    if (due < Infinity) this.components.timers.set(this, due)
    else this.components.timers.delete(this)
  }

  private onAcknowledged(receiver: Receiver): void {
    this.workQueue.onInboxChanged(receiver)
    this.markChanged()
  }
}
