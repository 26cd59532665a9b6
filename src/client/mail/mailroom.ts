import type { MailMessage } from '../../wire/frames.js'
import type { Delivery } from '../../wire/mail.js'

export type CastAnswer = Extract<MailMessage, { type: 'cast' }>

interface Occupant {
  /** This is another connection, so whatever was asked on the last one is lost. */
  onMoved(): void
}

/** Hands what a node sends about messages to the inbox or the caster that it is for, by the inbox's key. */
export class Mailroom {
  readonly inboxes = new Map<string, Occupant & { onDeliveries(deliveries: Delivery[]): void }>()
  readonly casters = new Map<string, Occupant & { onAnswer(answer: CastAnswer): void }>()

  onMessage(message: MailMessage): void {
    if (message.type === 'cast') this.casters.get(message.inbox)?.onAnswer(message)
    else this.inboxes.get(message.inbox)?.onDeliveries(message.deliveries)
  }

  onMoved(): void {
    for (const occupant of [...this.inboxes.values(), ...this.casters.values()]) occupant.onMoved()
  }
}
