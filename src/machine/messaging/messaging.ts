import type { OperationOf, Reply } from '../../api/commands.js'
import { type RoleAssignment, type InboxId, inboxKeyOf, type MessageChunk } from '../../api/messaging.js'
import type { MessagingOperation } from '../../api/messaging-operations.js'
import { assertDefined } from '../../base/assert.js'
import type { Lease } from '../core/leases.js'
import type { Recalls } from '../core/recalls.js'
import type { Enrolment } from '../sessions/enrolment.js'
import type { SessionTable } from '../sessions/session-table.js'
import type { Store } from '../store.js'
import type { MessageBroker } from './broker.js'
import { Channels } from './channels/channels.js'
import { Groups } from './groups/groups.js'
import { MessagingViews } from './views.js'

/** A message as its receiver is to get it, with its body still in parts. */
export interface ChunkedMessage {
  head: Omit<MessageChunk, 'text' | 'more'>
  parts: string[]
}

/** The machine's side of all messages: it runs the operations of channels and groups, and reads their inboxes. */
export class Messaging {
  readonly channels: Channels
  readonly groups: Groups
  readonly views: MessagingViews

  constructor(
    store: Store,
    readonly broker: MessageBroker,
    { sessionTable, enrolment, recalls }: { sessionTable: SessionTable; enrolment: Enrolment; recalls: Recalls },
  ) {
    this.channels = new Channels(store, broker, sessionTable, enrolment)
    this.groups = new Groups(store, broker, recalls)
    this.views = new MessagingViews(broker, this.channels, this.groups)
  }

  get nextDue(): number {
    return Math.min(this.channels.nextDue, this.groups.nextDue, this.broker.messages.uploads.nextDue)
  }

  *restore(): Generator<undefined, undefined> {
    yield* this.channels.restore()
    yield* this.groups.restore()
  }

  expire(now: number): void {
    this.broker.messages.uploads.expire(now)
    this.channels.expire(now)
    this.groups.expire(now)
  }

  *endLease(lease: number, expired: boolean): Generator<undefined, undefined> {
    yield* this.broker.flowControl.endLease(lease)
    yield* this.broker.messages.uploads.endLease(lease)
    yield* this.groups.endLease(lease, expired)
  }

  operate(lease: Lease | undefined, operation: MessagingOperation, seq: number, now: number): Reply | void {
    const { channels, groups, broker } = this
    const own = (): number => assertDefined(lease, "the operation's lease").id
    switch (operation.type) {
      case 'part': {
        const source = lease && groups.hasInstance(lease.id) ? 'handlers' : 'publishers'
        broker.messages.checkPart(source, lease?.id ?? null, operation.text)
        return { status: 'stored', id: broker.messages.uploads.add(lease?.id ?? null, operation, now) }
      }
      case 'drop-upload':
        return broker.messages.uploads.drop(lease?.id ?? null, operation.upload)
      case 'withdraw':
        return broker.flowControl.withdraw(own(), operation.request)
      case 'ack':
        return this.acknowledge(own(), operation)
      case 'send':
        return channels.send(own(), seq, operation, now)
      case 'listen':
        return channels.listen(own(), seq, operation)
      case 'set-channel':
        return channels.set(operation)
      case 'create-group':
        return groups.create(operation)
      case 'delete-group':
        return groups.delete(operation)
      case 'publish':
        return groups.publish(lease?.id ?? null, seq, operation, now)
      case 'join':
        return groups.join(own(), seq, operation)
      case 'quit':
        return groups.quit(own(), operation.join)
      case 'commit':
        return groups.commit(own(), operation, now)
      case 'fail':
        return groups.fail(own(), operation, now)
      case 'unpark':
        return groups.unpark(operation, now)
    }
  }

  /** The first thing in an inbox above a position. */
  next(lease: number, inbox: InboxId, after: number): ChunkedMessage | RoleAssignment | undefined {
    const { queues, messages } = this.broker
    const queue = queues.get(inboxKeyOf(lease, inbox))
    const item = queue?.above(Math.max(after, queues.acknowledgedIn(queue)))
    const instance = inbox.channel === undefined ? this.groups.instanceOf(lease, inbox.seq) : undefined
    const group = instance && this.groups.find(instance.row.group)
    const slot = instance && group?.assignment.slotOf(instance)
    const post = group && slot ? { slot: slot.row.index, state: group.stateOf(slot) } : null
    const since = instance?.row.since ?? 0
    if (since > after && since < (item?.position ?? Infinity)) return { position: since, post }
    if (!item) return undefined
    const { position, id, loop, copy, attempts = 0 } = item
    const message = messages.get(id)
    const { origin, bytes, sentAt } = message
    const basis = copy ?? post
    const work =
      basis && group
        ? { ...basis, attempt: attempts + 1, claimed: !copy, timeoutMs: group.settings.timeoutMs }
        : undefined
    return { head: { position, id, origin, bytes, sentAt, loop, work }, parts: messages.partsOf(message) }
  }

  private acknowledge(lease: number, { inbox: { seq, channel }, through }: OperationOf<'ack'>): void {
    if (channel === undefined) this.groups.acknowledge(lease, seq, through)
    else this.channels.acknowledge(lease, seq, channel, through)
  }
}
