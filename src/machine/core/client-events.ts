import type { CallEvent } from '../../api/calls.js'
import type { LeaseEvent } from '../../api/commands.js'

/** Something that the machine tells one client. Every node computes it, and a node that has the client delivers it. */
export interface ClientEvent {
  client: string
  event: LeaseEvent | CallEvent
}

/** Collects the events of the entry that is being applied. */
export class ClientEvents {
  private readonly events: ClientEvent[] = []

  emit(client: string, event: ClientEvent['event']): void {
    this.events.push({ client, event })
  }

  /** Tells a sender that these messages no longer wait for room. Consecutive calls for one lease share an event. */
  emitAdmitted({ id, client }: { id: number; client: string }, requests: number[]): void {
    const last = this.events.at(-1)?.event
    if (last?.type === 'admitted' && last.lease === id) last.requests.push(...requests)
    else this.emit(client, { type: 'admitted', lease: id, requests })
  }

  take(): ClientEvent[] {
    return this.events.splice(0)
  }
}
