import type { Letter } from '../../machine/mail.js'
import { PetrelError } from '../../wire/errors.js'
import type { MailMessage } from '../../wire/frames.js'
import { LIMITS } from '../../wire/limits.js'
import { type Appointment, type Delivery, type Fetch, inboxKeyOf } from '../../wire/mail.js'
import { type Account, type ClientMemory, outOfClientMemory } from '../client-memory.js'
import { type Address, BATCH, type Feed, type Feeds, lengthOf } from './feeds.js'

/** The estimated memory of a subscription with its cursor and index entries, not counting the names. */
const SUBSCRIPTION_BYTES = 1024

/** The connection whose fetches are answered. */
export interface Subscriber {
  client: string
  /** The account that is charged for the subscriptions themselves. */
  tables: Account
  send(message: MailMessage): void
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
  held: { letter: Letter; account: Account } | undefined
}

interface Subscription {
  feed: Feed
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
const identityOf = (letter: Letter): object | number => (letter.head.position === undefined ? letter : letter.head.id)

/**
 * Answers the fetches of one connection. The connection is sent only what it asks for, a batch at a time, so a long
 * body does not delay its other traffic.
 */
export class Subscriptions {
  private readonly byInbox = new Map<string, Subscription>()

  constructor(
    private readonly feeds: Feeds,
    private readonly memory: ClientMemory,
    private readonly subscriber: Subscriber,
  ) {}

  fetch({ lease, inbox, session, after }: Fetch): void {
    const key = inboxKeyOf(lease, inbox)
    let subscription = this.byInbox.get(key)
    if (!subscription) {
      if (this.byInbox.size >= LIMITS.inboxes)
        throw new PetrelError('LIMIT', `a client may read ${LIMITS.inboxes} inboxes`)
      const feed = this.feeds.open(this.subscriber.client, { lease, inbox, session })
      // Each name counts three times, because it is in the cursor's address and in the keys of the indexes.
      const bytes = SUBSCRIPTION_BYTES + 3 * (key.length + (session?.length ?? 0))
      this.byInbox.set(key, (subscription = { feed, bytes, after, deferred: false }))
      this.subscriber.tables.add(bytes)
    }
    subscription.after = after
    this.serveWhenWritable(key, subscription)
  }

  unfetch({ lease, inbox }: Address): void {
    this.remove(inboxKeyOf(lease, inbox))
  }

  close(): void {
    for (const key of this.byInbox.keys()) this.remove(key)
  }

  private remove(key: string): void {
    const subscription = this.byInbox.get(key)
    if (!subscription) return
    this.byInbox.delete(key)
    this.feeds.close(subscription.feed)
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
    const { feed, transfer, after } = subscription
    const found: (Letter | Appointment)[] = transfer ? [this.resume(transfer, feed)] : feed.look(after)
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
    else feed.onNews = () => this.serveWhenWritable(inbox, subscription)
  }

  private resume(transfer: Transfer, feed: Feed): Letter {
    const letter = transfer.held?.letter ?? feed.readAgain(transfer)
    release(transfer)
    if (!letter) throw new PetrelError('UNAVAILABLE', 'a message was removed while its parts were being fetched')
    return letter
  }

  private hold(transfer: Transfer, letter: Letter): void {
    const account = this.memory.open('buffer', () => {
      release(transfer)
      if (letter.head.position === undefined) this.subscriber.disconnect(outOfClientMemory())
    })
    transfer.held = { letter, account }
    account.add(lengthOf(letter), identityOf(letter))
  }
}

function release(transfer: Transfer): void {
  const { held } = transfer
  transfer.held = undefined
  held?.account.remove(lengthOf(held.letter), identityOf(held.letter))
}
