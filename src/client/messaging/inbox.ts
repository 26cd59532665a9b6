import { type Delivery, type InboxId, inboxKeyOf } from '../../api/messaging.js'
import { assertDefined } from '../../base/assert.js'
import type { ClientContext } from '../context.js'
import type { Lease } from '../lease/lease.js'

/** An inbox stops fetching while its reader's backlog is at either of these limits. */
const BUFFER = { count: 1024, length: 1024 * 1024 }

export interface InboxReader {
  /** Receives each delivery once and in order, with the parts of its body joined. */
  take(delivery: Delivery): void
  /** The number and the total length of the deliveries that the reader has taken and not yet passed on. */
  readonly backlog: { size: number; weight: number }
}

/**
 * Fetches the deliveries of one inbox from whichever node the client is on, and acknowledges them. Channel receivers,
 * group instances and workers each read an inbox.
 */
export class Inbox {
  private readonly leaseId: number
  private readonly key: string
  /** The position of the last delivery that has arrived whole. Each fetch continues from there. */
  private after = 0
  private leadingParts = ''
  private fetching = false
  private acknowledged = 0
  private handled = 0
  private closed = false

  /** If `session` is given, the node also delivers that session's best-effort messages. */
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

  /** Asks for more deliveries if the reader has room. The reader calls this whenever its backlog has shrunk. */
  fetch(): void {
    const { node } = this.context.connection
    const { size, weight } = this.reader.backlog
    if (this.fetching || this.closed || !node || size >= BUFFER.count || weight >= BUFFER.length) return
    this.fetching = true
    node.send({ type: 'fetch', lease: this.leaseId, inbox: this.id, after: this.after, session: this.session })
  }

  /**
   * Acknowledges all deliveries up to a position. The acknowledgements of one turn of the event loop are sent as one
   * operation.
   */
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
    // The flag is cleared only now. A reader may call `fetch` from `take`, which would ask again for the rest of this
    // answer.
    this.fetching = false
    this.fetch()
  }

  onMoved(): void {
    this.fetching = false
    this.leadingParts = ''
    this.fetch()
  }
}
