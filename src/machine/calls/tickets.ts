import { getOrAdd } from '../../base/collections.js'
import { TICKET_SIZING } from '../memory/lease-sizes.js'
import type { Store, Table } from '../store.js'
import { Timers } from '../timers.js'

/** What the library would remember of a request, from when it is made until its caller has no more to do with it. */
export interface Ticket {
  lease: number
  seq: number
  /** Zero while it waits. */
  fence: number
  timeout: { ms: number; due: number } | null
}

const inOrder = (a: Ticket, b: Ticket): number => a.lease - b.lease || a.seq - b.seq

/** The open requests of HTTP callers, by number, by fence and by timeout. */
export class Tickets {
  private readonly table: Table<Ticket>
  private readonly byLease = new Map<number, Map<number, Ticket>>()
  private readonly byFence = new Map<number, Set<Ticket>>()
  private readonly timeouts = new Timers<Ticket>()

  constructor(store: Store) {
    this.table = store.table<Ticket>(
      'ticket',
      ({ lease, seq }) => `${lease}/${seq}`,
      (ticket) => this.track(ticket),
      TICKET_SIZING,
    )
  }

  get nextDue(): number {
    return this.timeouts.nextDue
  }

  get(lease: number, seq: number): Ticket | undefined {
    return this.byLease.get(lease)?.get(seq)
  }

  /** Where an owner's grant has been taken over, several leases have a ticket with its fence, but none has two. */
  withFence(lease: number, fence: number): Ticket | undefined {
    return [...(this.byFence.get(fence) ?? [])].find((ticket) => ticket.lease === lease)
  }

  add(ticket: Ticket): void {
    this.track(ticket)
    this.table.save(ticket)
  }

  grant(ticket: Ticket, fence: number): void {
    this.timeouts.delete(ticket)
    ticket.fence = fence
    ticket.timeout = null
    this.add(ticket)
  }

  takeTimedOut(now: number): Ticket[] {
    return this.timeouts.takeDue(now).sort(inOrder)
  }

  remove(ticket: Ticket): void {
    const [own, alike] = [this.byLease.get(ticket.lease), this.byFence.get(ticket.fence)]
    if (own?.delete(ticket.seq) && own.size === 0) this.byLease.delete(ticket.lease)
    if (alike?.delete(ticket) && alike.size === 0) this.byFence.delete(ticket.fence)
    this.timeouts.delete(ticket)
    this.table.delete(ticket)
  }

  endLease(lease: number): void {
    for (const ticket of this.byLease.get(lease)?.values() ?? []) this.remove(ticket)
  }

  private track(ticket: Ticket): void {
    getOrAdd(this.byLease, ticket.lease, () => new Map<number, Ticket>()).set(ticket.seq, ticket)
    if (ticket.fence > 0) getOrAdd(this.byFence, ticket.fence, () => new Set<Ticket>()).add(ticket)
    if (ticket.timeout) this.timeouts.set(ticket, ticket.timeout.due)
  }
}
