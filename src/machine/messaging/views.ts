import type { Site } from '../../api/groups.js'
import type { ListItems } from '../../api/lists.js'
import type { ChannelView, GroupSummary, ParkedOnWire, Qualities } from '../../api/views/messaging.js'
import type { Listing } from '../core/listing.js'
import type { Participant } from '../sessions/rows.js'
import type { Session } from '../sessions/session.js'
import type { SessionViews } from '../sessions/views.js'
import type { MessageBroker } from './broker.js'
import type { Channel } from './channels/channel.js'
import type { Channels } from './channels/channels.js'
import type { Addressed } from './channels/receiver-set.js'
import { listChannels } from './channels/views.js'
import type { Group } from './groups/group.js'
import type { Groups } from './groups/groups.js'
import { listGroup, listGroups, listParked, listParkedBody } from './groups/views.js'
import type { MessageDraft } from './rows.js'

export interface MessagingCounts {
  /** The stored messages of channels and groups. */
  messages: number
  /** What the messages and all uploaded parts take of the limit `messageBytes`. */
  bytes: number
  /** The messages that groups have yet to handle, and the messages that they have parked. */
  pending: number
  parked: number
  /** The groups that have pending messages and no primary to handle them. */
  groupsWithoutPrimary: number
}

/** An enrolled participant, with the parts of a channel that a node needs to check a message before it is sent. */
export interface SenderView {
  participant: Readonly<Participant>
  channel: Readonly<Pick<Channel, 'qualities' | 'checkSend' | 'listenersFor'>>
}

export interface ReceiverView {
  /** The sequence number of the participant's `enroll` operation. */
  enroll: number
  isListening: boolean
  /** Whether an `ack` through this position would change anything. */
  needsAck(through: number): boolean
}

export interface InstanceView {
  /** The slot of which the instance is the primary, or null for a standby. */
  slot: number | null
  site: Site
  /** Whether an `ack` through this position would confirm the instance's role or remove a standby's copy. */
  needsAck(through: number): boolean
}

/** Everything that code outside the machine can read of channels and groups. No method changes the state. */
export class MessagingViews {
  constructor(
    private readonly broker: MessageBroker,
    private readonly channels: Channels,
    private readonly groups: Groups,
  ) {}

  /** Adds up the figures for the metrics. The cost grows with the number of groups. */
  counts(): MessagingCounts {
    const { size: messages, bytes } = this.broker.messages
    const counts = { messages, bytes, pending: 0, parked: 0, groupsWithoutPrimary: 0 }
    for (const { pending, parkedById, slots } of this.groups.sorted) {
      counts.pending += pending
      counts.parked += parkedById.size
      if (pending > 0 && !slots.some(({ primary }) => primary)) counts.groupsWithoutPrimary++
    }
    return counts
  }

  /** Returns the memory that the session's channels would need for one more participant. */
  bytesToEnrol(session: Session): number {
    return this.channels.bytesToEnrol(session)
  }

  listChannels(sessionViews: SessionViews, session: string, section?: string): Listing<ListItems['channels']> {
    return listChannels(this.channels, sessionViews, session, section)
  }

  listGroups(isVisible: (name: string) => boolean): Listing<GroupSummary> {
    return listGroups(this.groups, this.broker, isVisible)
  }

  listGroup(name: string, section?: string): Listing<ListItems['group']> {
    return listGroup(this.groups.find(name), this.broker, section)
  }

  listParked(group: string, after: number): Listing<ParkedOnWire> {
    return listParked(this.groups.find(group), after, this.broker)
  }

  listParkedBody(group: string, id: number): Listing<ListItems['parked-body']> {
    return listParkedBody(this.groups.find(group), id, this.broker)
  }

  /** Whether the message could enter the channel now, without waiting for room. */
  hasRoomInChannel(session: string, name: string, draft: MessageDraft): boolean {
    const channel = this.channels.get(session, name)
    return this.broker.flowControl.blockedReason(draft, channel ? [channel] : []) === undefined
  }

  /** Whether a message with this topic could enter all matching groups now, without waiting for room. */
  hasRoomForTopic(topic: string): boolean {
    const draft = { origin: topic, text: '', length: 0 }
    return this.broker.flowControl.blockedReason(draft, this.groups.matching(topic)) === undefined
  }

  /** Returns undefined if the channel does not exist, or if nobody has enrolled in its session or changed it yet. */
  qualitiesOf(session: string, channel: string): Qualities | undefined {
    return this.channels.get(session, channel)?.qualities
  }

  /** Throws unless the lease's `enroll` operation has a participant whose session has the channel. */
  findSender(lease: number, enroll: number, channel: string): SenderView {
    return this.channels.find(lease, enroll, channel)
  }

  /** Like `findSender`, but for an HTTP caller, who knows its participants by name. */
  findSenderByName(lease: number, session: string, name: string, channel: string): SenderView {
    return this.channels.findByName(lease, session, name, channel)
  }

  /** Throws unless the lease has enrolled a participant of this name whose role may receive on the channel. */
  findReceiverByName(lease: number, session: string, name: string, channelName: string): ReceiverView {
    const { participant, channel } = this.channels.findByName(lease, session, name, channelName)
    const receiver = channel.receiverOf(participant)
    return {
      enroll: participant.seq,
      isListening: channel.workQueue.listeners.has(receiver),
      needsAck: (through) => receiver.inbox.below(through + 1) !== undefined,
    }
  }

  /**
   * Returns the name of the participant with this enrolment, if it receives on the channel and the message is for it.
   */
  addresseeAt(
    message: Addressed & { session: string; channel: string },
    lease: number,
    enroll: number,
  ): string | undefined {
    const channel = this.channels.get(message.session, message.channel)
    const receiver = channel && this.channels.receiverAt(channel, lease, enroll)
    return receiver && channel.receiverSet.isFor(message, receiver) ? receiver.participant.name : undefined
  }

  /** Throws CLOSED unless the lease's `join` operation with this sequence number has an instance in a group. */
  findInstance(lease: number, seq: number): InstanceView {
    const { row, inbox } = this.groups.findInstance(lease, seq)
    return {
      slot: row.slot,
      site: row.site,
      needsAck: (through) => (!row.ready && through >= row.since) || inbox.below(through + 1)?.copy !== undefined,
    }
  }

  // The next two methods answer in one step, however large the answer is. They are for inspecting a machine that serves
  // no clients, as the simulator does.

  describeChannels(session: string): ChannelView[] {
    return this.channels.describe(session)
  }

  allGroups(): Group[] {
    return this.groups.all()
  }
}
