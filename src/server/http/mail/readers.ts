import type { Letter } from '../../../machine/mail.js'
import type { Address, Feed, Feeds } from '../../../replica/mail/feeds.js'
import { type Appointment, inboxKeyOf } from '../../../wire/mail.js'
import type { Visit } from '../visit.js'

/** Best-effort messages are kept for a caller this long after its last poll. */
const LINGER_MS = 30_000
/** A poll looks this often whether its inbox is still there. */
const LOOK_EVERY_MS = 1000

interface Polled {
  feed: Feed
  polls: number
  linger?: NodeJS.Timeout
}

/** The inboxes that HTTP callers poll on this node. */
export class Readers {
  private readonly byInbox = new Map<string, Polled>()

  constructor(private readonly feeds: Feeds) {}

  /** `check` throws unless the inbox is there, and the client's. */
  async poll(
    visit: Visit,
    { client, address, after, waitMs }: { client: string; address: Address; after: number; waitMs: number },
    check: () => unknown,
  ): Promise<(Letter | Appointment)[]> {
    check()
    const key = inboxKeyOf(address.lease, address.inbox)
    const reader = this.byInbox.get(key) ?? { feed: this.feeds.open(client, address), polls: 0 }
    const { feed } = reader
    this.byInbox.set(key, reader)
    clearTimeout(reader.linger)
    reader.polls++
    try {
      for (const until = performance.now() + waitMs; ; check()) {
        const found = feed.look(after)
        const leftMs = until - performance.now()
        if (found.length > 0 || leftMs <= 0) return found
        await visit.wait(Math.min(leftMs, LOOK_EVERY_MS), (done) => void (feed.onNews = done))
      }
    } finally {
      if (--reader.polls === 0) reader.linger = setTimeout(() => this.close(key, feed), LINGER_MS).unref()
    }
  }

  private close(key: string, feed: Feed): void {
    this.byInbox.delete(key)
    this.feeds.close(feed)
  }
}
