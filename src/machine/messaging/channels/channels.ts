import { qualitiesOf } from '../../../api/channels.js'
import type { OperationOf, ReplyOrFailure } from '../../../api/commands.js'
import { type Failure, PetrelError, quote } from '../../../api/errors.js'
import type { ChannelDefinition } from '../../../api/protocol.js'
import type { ChannelView, Qualities } from '../../../api/views/messaging.js'
import { sortedObject } from '../../../base/collections.js'
import { checkQualities } from '../../../spec/channel.js'
import type { CompiledProtocol } from '../../../spec/compile.js'
import { refuse } from '../../../spec/definition.js'
import { unknownNameCheaply } from '../../../spec/spelling.js'
import { Timers } from '../../core/timers.js'
import { channelsBytes, LISTENER_SIZING, queueItemBytes } from '../../memory/messaging-sizes.js'
import { jsonBytes, sumOf } from '../../memory/sizing.js'
import type { Enrolment } from '../../sessions/enrolment.js'
import type { Participant } from '../../sessions/rows.js'
import type { Session } from '../../sessions/session.js'
import type { SessionTable } from '../../sessions/session-table.js'
import type { Store, Table } from '../../store.js'
import type { MessageBroker } from '../broker.js'
import { Channel, type ChannelComponents } from './channel.js'
import type { Receiver } from './receiver-set.js'
import { checkChannelUpdate, hasSameReceivers } from './update-checks.js'
import type { ListenerRow } from './work-queue.js'

/** The row that says that a session's channels exist. It is created at the first enrolment or `set-channel`. */
interface ChannelTableRow {
  session: string
  overrides: [channel: string, qualities: ChannelDefinition][]
}

interface SessionChannels {
  row: ChannelTableRow
  channels: Map<string, Channel>
}

const declaredIn = ({ protocol }: Session): [string, ChannelDefinition][] =>
  Object.entries(protocol.definition.channels ?? {})

/** Holds the channels of all sessions, and applies the operations on them. */
export class Channels {
  private readonly table: Table<ChannelTableRow>
  private readonly bySession = new Map<string, SessionChannels>()
  private readonly components: ChannelComponents
  private readonly restoredListeners = new Map<string, ListenerRow>()

  constructor(
    store: Store,
    private readonly broker: MessageBroker,
    private readonly sessionTable: SessionTable,
    private readonly enrolment: Enrolment,
  ) {
    this.table = store.table<ChannelTableRow>(
      'channels',
      ({ session }) => session,
      (row) => this.track(row),
      { kind: 'sessions', bytesOf: (row) => channelsBytes(sessionTable.find(row.session)) + jsonBytes(row.overrides) },
    )
    this.components = {
      broker,
      listeners: store.table<ListenerRow>(
        'listener',
        ({ inbox }) => inbox,
        (row) => this.restoredListeners.set(row.inbox, row),
        LISTENER_SIZING,
      ),
      timers: new Timers(),
      expel: (participant, message) => enrolment.expel(participant, { code: 'REVOKED', message }),
    }
    enrolment.onRemoved = (participant) => {
      for (const channel of this.bySession.get(participant.session)?.channels.values() ?? [])
        channel.removeReceiver(participant)
    }
  }

  get nextDue(): number {
    return this.components.timers.nextDue
  }

  /** Rebuilds the receivers and the timers of all channels. Call it after every table has restored its rows. */
  *restore(): Generator<undefined, undefined> {
    for (const { channels } of this.bySession.values()) {
      for (const channel of channels.values()) {
        for (const participant of channel.session.participants.values()) {
          const receiver = channel.addReceiver(participant)
          if (receiver) channel.workQueue.restore(receiver, this.restoredListeners.get(receiver.inbox.key))
        }
        channel.setTimer()
      }
      yield
    }
    this.restoredListeners.clear()
  }

  expire(now: number): void {
    for (const channel of this.components.timers.takeDue(now)) channel.markChanged()
  }

  /**
   * Returns the memory that an enrolment adds here: the session's channels if they do not exist yet, and otherwise a
   * queue item for each retained message.
   */
  bytesToEnrol(session: Session): number {
    const open = this.bySession.get(session.name)
    if (!open) return declaredIn(session).length === 0 ? 0 : channelsBytes(session)
    return sumOf([...open.channels.values()], ({ name, retained }) => retained.size * queueItemBytes(name))
  }

  onEnrol(participant: Participant, now: number): void {
    const session = this.sessionTable.find(participant.session)
    if (declaredIn(session).length === 0) return
    for (const channel of this.open(session).channels.values()) channel.onEnrol(participant, now)
  }

  /** Refuses a closing session's blocked sends and closes its channels. The participants must have been removed. */
  *close(session: string, error: Failure): Generator<undefined, undefined> {
    const open = this.bySession.get(session)
    if (!open) return
    for (const channel of open.channels.values()) yield* this.broker.flowControl.refuseAll(channel, error)
    for (const channel of open.channels.values()) channel.close()
    this.bySession.delete(session)
    this.table.delete(open.row)
  }

  /**
   * Returns the participant of a lease's `enroll` operation, and a channel of its session. It throws if either is
   * missing.
   */
  find(lease: number, enroll: number, name: string): { participant: Participant; channel: Channel } {
    const participant = this.enrolment.get(lease, enroll)
    if (!participant) throw new PetrelError('CLOSED', 'the participant is not enrolled')
    const channels = this.bySession.get(participant.session)?.channels
    const channel = channels?.get(name)
    if (!channel) throw new PetrelError('NOT_FOUND', unknownNameCheaply('channel', name, channels?.keys() ?? []))
    return { participant, channel }
  }

  /** Does the same as `find`, for a caller that knows its participants by name. */
  findByName(lease: number, session: string, name: string, channel: string): ReturnType<Channels['find']> {
    const participant = this.sessionTable.get(session)?.participants.get(name)
    if (participant?.lease === lease) return this.find(lease, participant.seq, channel)
    throw new PetrelError('NOT_FOUND', `the lease has not enrolled ${quote(name)} in ${quote(session)}`)
  }

  get(session: string, name: string): Channel | undefined {
    return this.bySession.get(session)?.channels.get(name)
  }

  receiverAt(channel: Channel, lease: number, enroll: number): Receiver | undefined {
    const participant = this.enrolment.get(lease, enroll)
    return participant && channel.receiverSet.of(participant)
  }

  send(lease: number, seq: number, operation: OperationOf<'send'>, now: number): ReplyOrFailure<'send'> {
    const { participant, channel } = this.find(lease, operation.enroll, operation.channel)
    channel.checkSend(participant, operation)
    const draft = this.broker.messages.draft(lease, participant.name, operation.body, operation)
    return this.broker.flowControl.submit({ lease, seq, atOnce: operation.atOnce }, draft, [channel], now)
  }

  listen(lease: number, seq: number, { enroll, channel: name, on, seen }: OperationOf<'listen'>): void {
    const { participant, channel } = this.find(lease, enroll, name)
    const receiver = channel.receiverOf(participant)
    if (on) channel.workQueue.listen(receiver, seq, seen)
    else channel.workQueue.removeListener(receiver, seen)
    channel.markChanged()
  }

  acknowledge(lease: number, enroll: number, name: string, through: number): void {
    const { participant, channel } = this.find(lease, enroll, name)
    channel.acknowledge(channel.receiverOf(participant), through)
  }

  set({ session: sessionName, channel: name, qualities: changes }: OperationOf<'set-channel'>): void {
    const session = this.sessionTable.findOpen(sessionName)
    const declared = new Map(declaredIn(session))
    if (!declared.has(name)) throw new PetrelError('NOT_FOUND', unknownNameCheaply('channel', name, declared.keys()))
    const given = Object.entries({ ...this.overridesOf(sessionName, name), ...changes }).filter(
      ([, value]) => value !== null,
    )
    const overrides: ChannelDefinition = sortedObject(given)
    const definition = { ...declared.get(name), ...overrides }
    try {
      checkQualities(definition, [name])
    } catch (error) {
      refuse(error)
    }
    const { actions } = session.protocol
    const unknown = qualitiesOf(definition).during?.find((action) => !actions.has(action))
    if (unknown !== undefined)
      throw new PetrelError('INVALID', `during: ${unknownNameCheaply('action', unknown, actions.keys())}`)
    if (!this.bySession.has(sessionName)) this.broker.memory.checkChange(channelsBytes(session))
    const { row, channels } = this.open(session)
    row.overrides = [...row.overrides.filter(([other]) => other !== name), [name, overrides]]
    this.table.save(row)
    channels.get(name)?.change(definition)
    this.sessionTable.reportRedefined(sessionName)
  }

  /** Throws if the session's channels could not follow it to another protocol. */
  checkUpdate(session: Session, after: CompiledProtocol): void {
    const existing = this.bySession.get(session.name)?.channels ?? new Map<string, Channel>()
    checkChannelUpdate(session, after, existing, this.definitionsIn(session.name, after))
  }

  /** Adds, changes and removes channels after the session's protocol has been replaced. `checkUpdate` has allowed it. */
  update(session: Session): void {
    const wanted = this.definitionsIn(session.name, session.protocol)
    const open = this.bySession.get(session.name)
    if (!open) {
      if (wanted.size === 0 || session.participants.size === 0) return
      for (const channel of this.open(session).channels.values()) channel.updateReceivers()
      return
    }
    const { row, channels: before } = open
    for (const channel of before.values()) {
      if (wanted.has(channel.name)) continue
      for (const receiver of channel.receiverSet.all()) channel.closeInbox(receiver)
      channel.close()
    }
    // The map is built anew because its order must be the declared one, as it is after a restore.
    open.channels = new Map()
    for (const [name, definition] of wanted) {
      const known = before.get(name)
      const keepsReceivers = known !== undefined && hasSameReceivers(known, definition)
      const channel = known ?? new Channel(this.components, session, name, definition)
      open.channels.set(name, channel)
      channel.change(definition)
      if (!keepsReceivers) channel.updateReceivers()
    }
    row.overrides = row.overrides.filter(([name]) => wanted.has(name))
    this.table.save(row)
  }

  qualitiesIn(session: Session): [string, Qualities][] {
    return declaredIn(session).map(([name, definition]) => [
      name,
      this.get(session.name, name)?.qualities ?? qualitiesOf(definition),
    ])
  }

  describe(sessionName: string): ChannelView[] {
    return this.qualitiesIn(this.sessionTable.find(sessionName)).map(([name, qualities]) => ({
      ...this.summarize(sessionName, name, qualities),
      receivers: (this.get(sessionName, name)?.receiverSet.all() ?? []).map(({ participant, inbox }) => ({
        name: participant.name,
        unacknowledged: inbox.size,
      })),
    }))
  }

  summarize(sessionName: string, name: string, qualities: Qualities): Omit<ChannelView, 'receivers'> {
    const channel = this.get(sessionName, name)
    return {
      name,
      qualities,
      overrides: this.overridesOf(sessionName, name),
      waiting: channel ? this.broker.flowControl.waitingFor(channel) : 0,
      unclaimed: channel?.workQueue.queue.size ?? 0,
      retained: channel?.retained.size ?? 0,
    }
  }

  /** Returns the channels that a protocol declares, with the qualities that an operator has set in this session. */
  private definitionsIn(session: string, { definition }: CompiledProtocol): Map<string, ChannelDefinition> {
    const declared = Object.entries(definition.channels ?? {})
    return new Map(declared.map(([name, channel]) => [name, { ...channel, ...this.overridesOf(session, name) }]))
  }

  private overridesOf(session: string, channel: string): ChannelDefinition {
    return this.bySession.get(session)?.row.overrides.find(([name]) => name === channel)?.[1] ?? {}
  }

  private open({ name }: Session): SessionChannels {
    const known = this.bySession.get(name)
    if (known) return known
    const open = this.track({ session: name, overrides: [] })
    this.table.save(open.row)
    return open
  }

  private track(row: ChannelTableRow): SessionChannels {
    const session = this.sessionTable.find(row.session)
    const open = { row, channels: new Map<string, Channel>() }
    this.bySession.set(row.session, open)
    for (const [name, definition] of declaredIn(session)) {
      open.channels.set(
        name,
        new Channel(this.components, session, name, { ...definition, ...this.overridesOf(row.session, name) }),
      )
    }
    return open
  }
}
