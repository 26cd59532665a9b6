import { Fifo } from '../../base/fifo.js'
import { PetrelError } from '../../wire/errors.js'
import type { MailMessage } from '../../wire/frames.js'
import { LIMITS } from '../../wire/limits.js'
import { type Delivery, type Fetch, inboxKeyOf } from '../../wire/mail.js'
import { type Address, BATCH, type Feed, type Feeds } from './feeds.js'

interface Subscription {
  feed: Feed
  /** The parts of a long body that have yet to be fetched. */
  rest: Fifo<Delivery>
}

/** Answers the fetches of one connection. It is sent only what it asks for, so a long body delays nothing else on it. */
export class Subscriptions {
  private readonly byInbox = new Map<string, Subscription>()

  constructor(
    private readonly feeds: Feeds,
    private readonly client: string,
    private readonly send: (message: MailMessage) => void,
  ) {}

  fetch({ lease, inbox, session, after }: Fetch): void {
    const key = inboxKeyOf(lease, inbox)
    let subscription = this.byInbox.get(key)
    if (!subscription) {
      if (this.byInbox.size >= LIMITS.inboxes)
        throw new PetrelError('LIMIT', `a client may read ${LIMITS.inboxes} inboxes`)
      subscription = { feed: this.feeds.open(this.client, { lease, inbox, session }), rest: new Fifo() }
      this.byInbox.set(key, subscription)
    }
    this.serve(key, subscription, after)
  }

  unfetch({ lease, inbox }: Address): void {
    const key = inboxKeyOf(lease, inbox)
    const subscription = this.byInbox.get(key)
    if (subscription) this.feeds.close(subscription.feed)
    this.byInbox.delete(key)
  }

  close(): void {
    for (const { feed } of this.byInbox.values()) this.feeds.close(feed)
    this.byInbox.clear()
  }

  private serve(inbox: string, subscription: Subscription, after: number): void {
    const { feed, rest } = subscription
    for (const found of rest.size === 0 ? feed.look(after) : []) {
      if (!('head' in found)) rest.push(found)
      else {
        const { head, parts } = found
        const { id, origin } = head
        parts.forEach((text, at) =>
          rest.push(at < parts.length - 1 ? { id, origin, text, more: true } : { ...head, text }),
        )
      }
    }
    const deliveries: Delivery[] = []
    for (let length = 0, next; length < BATCH.length && (next = rest.shift());) {
      deliveries.push(next)
      if ('text' in next) length += next.text.length
    }
    if (deliveries.length > 0) this.send({ type: 'deliveries', inbox, deliveries })
    else feed.onNews = () => this.serve(inbox, subscription, after)
  }
}
