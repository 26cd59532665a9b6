import { type Delivery, type InboxId, inboxKeyOf } from '../../api/messaging.js'
import { assertDefined } from '../../base/assert.js'
import type { ClientContext } from '../context.js'
import type { Lease } from '../lease/lease.js'

/** Its reader has no room past this. */
const BUFFER = { count: 1024, length: 1024 * 1024 }

export interface InboxReader {
  /** Each once and in order, with its body whole. */
  take(delivery: Delivery): void
  /** What it has taken and not yet passed on. */
  readonly backlog: { size: number; weight: number }
}

/** Fetches one inbox from whichever node the client is on, and acknowledges it. */
export class Inbox {
  private readonly leaseId: number
  private readonly key: string
  private after = 0
  private leadingParts = ''
  private fetching = false
  private acknowledged = 0
  private handled = 0
  private closed = false

  /** With a session, best-effort messages come too. */
  constructor(
    private readonly context: ClientContext,
    private readonly lease: Lease,
    private readonly id: InboxId,
    private readonly reader: InboxReader,
    private readonly session?: string,
  ) {
    this.leaseId = assertDefined(lease.id, "the lease's id")
    this.key = inboxKeyOf(this.leaseId, id)
    context.inboxRouter.inboxes.set(this.key, this)
  }

  /** Call when the reader's backlog has shrunk. */
  fetch(): void {
    const { node } = this.context.connection
    const { size, weight } = this.reader.backlog
    if (this.fetching || this.closed || !node || size >= BUFFER.count || weight >= BUFFER.length) return
    this.fetching = true
    node.send({ type: 'fetch', lease: this.leaseId, inbox: this.id, after: this.after, session: this.session })
  }

  /** All of one turn go as one operation. */
  acknowledge(position: number): void {
    if (position <= this.handled) return
    if (this.handled === this.acknowledged) this.context.clock.soon(() => this.flush())
    this.handled = position
  }

  flush(): void {
    if (this.handled === this.acknowledged || this.closed || !this.lease.isAlive()) return
    this.acknowledged = this.handled
    this.lease.post({ type: 'ack', inbox: this.id, through: this.handled })
  }

  close(): void {
    this.closed = true
    this.context.inboxRouter.inboxes.delete(this.key)
    this.context.connection.node?.send({ type: 'unfetch', lease: this.leaseId, inbox: this.id })
  }

  onDeliveries(deliveries: Delivery[]): void {
    for (const delivery of deliveries) {
      if ('text' in delivery) {
        delivery.text = this.leadingParts + delivery.text
        this.leadingParts = delivery.more ? delivery.text : ''
        if (delivery.more) continue
      }
      this.after = delivery.position ?? this.after
      this.reader.take(delivery)
    }
    // Only now, or a reader that has room would ask again for the rest of this answer.
    this.fetching = false
    this.fetch()
  }

  onMoved(): void {
    this.fetching = false
    this.leadingParts = ''
    this.fetch()
  }
}
