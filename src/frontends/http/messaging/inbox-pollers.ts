import { type RoleAssignment, inboxKeyOf } from '../../../api/messaging.js'
import type { ChunkedMessage } from '../../../machine/messaging/messaging.js'
import type { InboxAddress, InboxCursor, InboxCursors } from '../../../service/messaging/inbox-cursors.js'
import type { RequestContext } from '../request-context.js'

/** Best-effort messages are kept for a caller this long after its last poll. */
const LINGER_MS = 30_000
/** A poll looks this often whether its inbox is still there. */
const CHECK_INTERVAL_MS = 1000

interface Polled {
  inboxCursor: InboxCursor
  polls: number
  linger?: NodeJS.Timeout
}

/** The inboxes that HTTP callers poll on this node. */
export class InboxPollers {
  private readonly byInbox = new Map<string, Polled>()

  constructor(private readonly inboxCursors: InboxCursors) {}

  /** `check` throws unless the inbox is there, and the client's. */
  async poll(
    context: RequestContext,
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
        await context.wait(Math.min(leftMs, CHECK_INTERVAL_MS), (done) => void (inboxCursor.onAvailable = done))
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
