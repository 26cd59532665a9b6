import { PetrelError } from '../../api/errors.js'
import type { InboxMessage } from '../../api/frames.js'
import { LIMITS } from '../../api/limits.js'
import { type RoleAssignment, type Delivery, type Fetch, inboxKeyOf } from '../../api/messaging.js'
import type { ChunkedMessage } from '../../machine/messaging/messaging.js'
import { type Account, type ClientMemory, outOfClientMemory } from '../../service/client-memory.js'
import {
  type InboxAddress,
  BATCH,
  type InboxCursor,
  type InboxCursors,
  lengthOf,
} from '../../service/messaging/inbox-cursors.js'

/** The estimated memory of a subscription with its cursor and index entries, not counting the names. */
const SUBSCRIPTION_BYTES = 1024

/** The connection whose fetches are answered. */
export interface Subscriber {
  client: string
  /** The account that is charged for the subscriptions themselves. */
  tables: Account
  send(message: InboxMessage): void
  whenWritable(answer: () => void): void
  /** Closes the connection. The client discards any partial message, and fetches again after its last whole one. */
  disconnect(reason: PetrelError): void
}

/** A long body of which only the first parts have been fetched. */
interface Transfer {
  id: number
  position: number | undefined
  nextPart: number
  /** The message, unless it has been evicted. A stored message can then be read from the state again. */
  held: { message: ChunkedMessage; account: Account } | undefined
}

interface Subscription {
  inboxCursor: InboxCursor
  bytes: number
  /** The position after which the client's unanswered fetch asks for messages. */
  after: number
  /** Whether the answer to the fetch is waiting for the connection to become writable. */
  deferred: boolean
  transfer?: Transfer
}

/**
 * Identifies a message's text, which all its receivers share, so that its memory is counted once. Each read of a stored
 * message makes a new object, so a stored message is identified by its id.
 */
const identityOf = (message: ChunkedMessage): object | number =>
  message.head.position === undefined ? message : message.head.id

/**
 * Answers the fetches of one connection. The connection is sent only what it asks for, a batch at a time, so a long
 * body does not delay its other traffic.
 */
export class InboxSubscriptions {
  private readonly byInbox = new Map<string, Subscription>()

  constructor(
    private readonly inboxCursors: InboxCursors,
    private readonly memory: ClientMemory,
    private readonly subscriber: Subscriber,
  ) {}

  fetch({ lease, inbox, session, after }: Fetch): void {
    const key = inboxKeyOf(lease, inbox)
    let subscription = this.byInbox.get(key)
    if (!subscription) {
      if (this.byInbox.size >= LIMITS.inboxes)
        throw new PetrelError('LIMIT', `a client may read ${LIMITS.inboxes} inboxes`)
      const inboxCursor = this.inboxCursors.open(this.subscriber.client, { lease, inbox, session })
      // Each name counts three times, because it is in the cursor's address and in the keys of the indexes.
      const bytes = SUBSCRIPTION_BYTES + 3 * (key.length + (session?.length ?? 0))
      this.byInbox.set(key, (subscription = { inboxCursor, bytes, after, deferred: false }))
      this.subscriber.tables.add(bytes)
    }
    subscription.after = after
    this.serveWhenWritable(key, subscription)
  }

  unfetch({ lease, inbox }: InboxAddress): void {
    this.remove(inboxKeyOf(lease, inbox))
  }

  close(): void {
    for (const key of this.byInbox.keys()) this.remove(key)
  }

  private remove(key: string): void {
    const subscription = this.byInbox.get(key)
    if (!subscription) return
    this.byInbox.delete(key)
    this.inboxCursors.close(subscription.inboxCursor)
    this.subscriber.tables.remove(subscription.bytes)
    if (subscription.transfer) release(subscription.transfer)
  }

  private serveWhenWritable(key: string, subscription: Subscription): void {
    if (subscription.deferred) return
    subscription.deferred = true
    this.subscriber.whenWritable(() => {
      subscription.deferred = false
      if (this.byInbox.get(key) === subscription) this.serve(key, subscription)
    })
  }

  private serve(inbox: string, subscription: Subscription): void {
    const { inboxCursor, transfer, after } = subscription
    const found: (ChunkedMessage | RoleAssignment)[] = transfer
      ? [this.resume(transfer, inboxCursor)]
      : inboxCursor.read(after)
    subscription.transfer = undefined
    const deliveries: Delivery[] = []
    let length = 0
    // A read ends with the message that fills a batch, so only the last message can be left unfinished.
    for (const next of found) {
      if (!('head' in next)) {
        deliveries.push(next)
        continue
      }
      const { head, parts } = next
      const { id, origin, position } = head
      let at = transfer?.nextPart ?? 0
      for (; at < parts.length && length < BATCH.length; at++) {
        const text = parts[at] ?? ''
        deliveries.push(at < parts.length - 1 ? { id, origin, text, more: true } : { ...head, text })
        length += text.length
      }
      if (at < parts.length) this.hold((subscription.transfer = { id, position, nextPart: at, held: undefined }), next)
    }
    if (deliveries.length > 0) this.subscriber.send({ type: 'deliveries', inbox, deliveries })
    else inboxCursor.onAvailable = () => this.serveWhenWritable(inbox, subscription)
  }

  private resume(transfer: Transfer, inboxCursor: InboxCursor): ChunkedMessage {
    const message = transfer.held?.message ?? inboxCursor.readAgain(transfer)
    release(transfer)
    if (!message) throw new PetrelError('UNAVAILABLE', 'a message was removed while its parts were being fetched')
    return message
  }

  private hold(transfer: Transfer, message: ChunkedMessage): void {
    const account = this.memory.open('buffer', () => {
      release(transfer)
      if (message.head.position === undefined) this.subscriber.disconnect(outOfClientMemory())
    })
    transfer.held = { message, account }
    account.add(lengthOf(message), identityOf(message))
  }
}

function release(transfer: Transfer): void {
  const { held } = transfer
  transfer.held = undefined
  held?.account.remove(lengthOf(held.message), identityOf(held.message))
}
