import type { OperationOf, ReplyOf } from '../../api/commands.js'
import { type RoleAssignment, type InboxId, inboxKeyOf, type MessageChunk } from '../../api/messaging.js'
import type { messagingOperations } from '../../api/messaging-operations.js'
import { traceFieldOf } from '../../api/traceparent.js'
import type { Lease } from '../core/leases.js'
import type { HandlersOf, Module, Steps } from '../core/module.js'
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
export class Messaging implements Module {
  readonly channels: Channels
  readonly groups: Groups
  readonly views: MessagingViews

  readonly handlers: HandlersOf<typeof messagingOperations> = {
    part: (operation, { lease, now }) => this.addPart(lease, operation, now),
    'drop-upload': ({ upload }, { lease }) => this.broker.messages.uploads.drop(lease?.id ?? null, upload),
    withdraw: ({ request }, { lease }) => this.broker.flowControl.withdraw(lease.id, request),
    ack: (operation, { lease }) => this.acknowledge(lease.id, operation),
    send: (operation, { lease, seq, now }) => this.channels.send(lease.id, seq, operation, now),
    listen: (operation, { lease, seq }) => this.channels.listen(lease.id, seq, operation),
    'set-channel': (operation) => this.channels.set(operation),
    'create-group': (operation) => this.groups.create(operation),
    'delete-group': (operation) => this.groups.delete(operation),
    publish: (operation, { lease, seq, now }) => this.groups.publish(lease?.id ?? null, seq, operation, now),
    join: (operation, { lease, seq }) => this.groups.join(lease, seq, operation),
    quit: ({ join }, { lease }) => this.groups.quit(lease.id, join),
    commit: (operation, { lease, now }) => this.groups.commit(lease.id, operation, now),
    fail: (operation, { lease, now }) => this.groups.fail(lease.id, operation, now),
    unpark: (operation, { now }) => this.groups.unpark(operation, now),
  }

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

  *restore(): Steps {
    yield* this.channels.restore()
    yield* this.groups.restore()
  }

  expire(now: number): void {
    this.broker.messages.uploads.expire(now)
    this.channels.expire(now)
    this.groups.expire(now)
  }

  settle(now: number): void {
    this.broker.flowControl.runToFixpoint(now)
  }

  *endLease(lease: number, expired: boolean): Steps {
    yield* this.broker.flowControl.endLease(lease)
    yield* this.broker.messages.uploads.endLease(lease)
    yield* this.groups.endLease(lease, expired)
  }

  withdrawWaits(lease: number): void {
    Array.from(this.broker.flowControl.endLease(lease))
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
    const { origin, bytes, sentAt, traceparent } = message
    const predecessor = slot?.claim && position > slot.claim.position ? queue?.below(position) : undefined
    const basis = copy ?? (post && predecessor ? { slot: post.slot, follows: predecessor.position } : post)
    const work =
      basis && group
        ? { ...basis, attempt: attempts + 1, claimed: !copy, timeoutMs: group.settings.timeoutMs }
        : undefined
    const head = { position, id, origin, bytes, sentAt, loop, work, ...traceFieldOf(traceparent) }
    return { head, parts: messages.partsOf(message) }
  }

  private addPart(lease: Lease | undefined, operation: OperationOf<'part'>, now: number): ReplyOf<'part'> {
    const { messages } = this.broker
    const source = lease && this.groups.hasInstance(lease.id) ? 'handlers' : 'publishers'
    messages.checkPart(source, lease?.id ?? null, operation.text)
    return { status: 'stored', id: messages.uploads.add(lease?.id ?? null, operation, now) }
  }

  private acknowledge(lease: number, { inbox: { seq, channel }, through }: OperationOf<'ack'>): void {
    if (channel === undefined) this.groups.acknowledge(lease, seq, through)
    else this.channels.acknowledge(lease, seq, channel, through)
  }
}
