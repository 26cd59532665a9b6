import type { InboxMessage } from '../../api/frames.js'
import type { Delivery } from '../../api/messaging.js'

export type BestEffortReply = Extract<InboxMessage, { type: 'cast' }>

interface RouteTarget {
  /** The client has a new connection, so whatever it asked on the previous one is lost. */
  onMoved(): void
}

/**
 * Routes a node's deliveries to the `Inbox` that they are for, and its best-effort replies to their `BestEffortSender`.
 */
export class InboxRouter {
  readonly inboxes = new Map<string, RouteTarget & { onDeliveries(deliveries: Delivery[]): void }>()
  readonly bestEffortSenders = new Map<string, RouteTarget & { onAnswer(answer: BestEffortReply): void }>()

  onMessage(message: InboxMessage): void {
    if (message.type === 'cast') this.bestEffortSenders.get(message.inbox)?.onAnswer(message)
    else this.inboxes.get(message.inbox)?.onDeliveries(message.deliveries)
  }

  onMoved(): void {
    for (const target of [...this.inboxes.values(), ...this.bestEffortSenders.values()]) target.onMoved()
  }
}
