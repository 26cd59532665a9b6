import { present } from '../base/assert.js'
import type { OperationOf, Reply } from '../wire/commands.js'
import type { MailOperation } from '../wire/mail-operations.js'
import { type Appointment, type InboxId, inboxKeyOf, type Parcel } from '../wire/mail.js'
import { Channels } from './channels/channels.js'
import { Groups } from './groups/groups.js'
import type { Lease } from './leases.js'
import type { Engine } from './queue/engine.js'
import type { Recalls } from './recalls.js'
import type { Directory } from './sessions/directory.js'
import type { Enrolment } from './sessions/enrolment.js'
import type { Store } from './store.js'

/** A message as its receiver is to get it, with its body still in parts. */
export interface Letter {
  head: Omit<Parcel, 'text' | 'more'>
  parts: string[]
}

/** The machine's side of all messages: it runs the operations of channels and groups, and reads their inboxes. */
export class Mail {
  readonly channels: Channels
  readonly groups: Groups

  constructor(
    store: Store,
    readonly engine: Engine,
    { directory, enrolment, recalls }: { directory: Directory; enrolment: Enrolment; recalls: Recalls },
  ) {
    this.channels = new Channels(store, engine, directory, enrolment)
    this.groups = new Groups(store, engine, recalls)
  }

  get nextDue(): number {
    return Math.min(this.channels.nextDue, this.groups.nextDue, this.engine.messages.uploads.nextDue)
  }

  *restore(): Generator<undefined, undefined> {
    yield* this.channels.restore()
    yield* this.groups.restore()
  }

  expire(now: number): void {
    this.engine.messages.uploads.expire(now)
    this.channels.expire(now)
    this.groups.expire(now)
  }

  *endLease(lease: number, expired: boolean): Generator<undefined, undefined> {
    yield* this.engine.admissions.endLease(lease)
    yield* this.engine.messages.uploads.endLease(lease)
    yield* this.groups.endLease(lease, expired)
  }

  operate(lease: Lease | undefined, operation: MailOperation, seq: number, now: number): Reply | void {
    const { channels, groups, engine } = this
    const own = (): number => present(lease, "the operation's lease").id
    switch (operation.type) {
      case 'part': {
        const source = lease && groups.hasInstance(lease.id) ? 'handlers' : 'publishers'
        engine.messages.checkPart(source, lease?.id ?? null, operation.text)
        return { status: 'stored', id: engine.messages.uploads.add(lease?.id ?? null, operation, now) }
      }
      case 'drop-upload':
        return engine.messages.uploads.drop(lease?.id ?? null, operation.upload)
      case 'withdraw':
        return engine.admissions.withdraw(own(), operation.request)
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
  next(lease: number, inbox: InboxId, after: number): Letter | Appointment | undefined {
    const { queues, messages } = this.engine
    const queue = queues.get(inboxKeyOf(lease, inbox))
    const item = queue?.above(Math.max(after, queues.acknowledgedIn(queue)))
    const instance = inbox.channel === undefined ? this.groups.instanceOf(lease, inbox.seq) : undefined
    const group = instance && this.groups.find(instance.row.group)
    const slot = instance && group?.roster.slotOf(instance)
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
