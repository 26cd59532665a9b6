import { type RoleAssignment, inboxKeyOf } from '../../../api/messaging.js'
import type { ChunkedMessage } from '../../../machine/messaging/messaging.js'
import type { InboxAddress, InboxCursor, InboxCursors } from '../../../service/messaging/inbox-cursors.js'

/** Best-effort messages are kept for a caller this long after its last poll. */
const LINGER_MS = 30_000
/** How often a waiting poll checks that its inbox still exists. */
const CHECK_INTERVAL_MS = 1000

/** The part of an HTTP request that a poll needs. `RequestContext.wait` describes the method. */
interface PollingRequest {
  wait(ms: number, begin: (done: () => void) => undefined): Promise<unknown>
}

interface Polled {
  inboxCursor: InboxCursor
  polls: number
  linger?: NodeJS.Timeout
}

/** Serves long polls of inboxes, and keeps each inbox's cursor open from one poll to the next. */
export class InboxPollers {
  private readonly byInbox = new Map<string, Polled>()

  constructor(private readonly inboxCursors: InboxCursors) {}

  /**
   * Returns what the inbox holds after the position `after`, and waits up to `waitMs` if it holds nothing. `check` must
   * throw unless the inbox exists and belongs to the client.
   */
  async poll(
    request: PollingRequest,
    { client, address, after, waitMs }: { client: string; address: InboxAddress; after: number; waitMs: number },
    check: () => unknown,
  ): Promise<(ChunkedMessage | RoleAssignment)[]> {
    check()
    const key = inboxKeyOf(address.lease, address.inbox)
    const reader = this.byInbox.get(key) ?? { inboxCursor: this.inboxCursors.open(client, address), polls: 0 }
    const { inboxCursor } = reader
    this.byInbox.set(key, reader)
    clearTimeout(reader.linger)
    reader.polls++
    try {
      for (const until = performance.now() + waitMs; ; check()) {
        const found = inboxCursor.read(after)
        const leftMs = until - performance.now()
        if (found.length > 0 || leftMs <= 0) return found
        await request.wait(Math.min(leftMs, CHECK_INTERVAL_MS), (done) => void (inboxCursor.onAvailable = done))
      }
    } finally {
      if (--reader.polls === 0) reader.linger = setTimeout(() => this.close(key, inboxCursor), LINGER_MS).unref()
    }
  }

  private close(key: string, inboxCursor: InboxCursor): void {
    this.byInbox.delete(key)
    this.inboxCursors.close(inboxCursor)
  }
}
