import type { InboxMessage } from '../../api/frames.js'
import type { Delivery } from '../../api/messaging.js'

export type BestEffortReply = Extract<InboxMessage, { type: 'cast' }>

interface RouteTarget {
  /** This is another connection, so whatever was asked on the last one is lost. */
  onMoved(): void
}

/** Hands what a node sends about messages to the inbox or the caster that it is for, by the inbox's key. */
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
