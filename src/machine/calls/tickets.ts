import { getOrAdd } from '../../base/collections.js'
import { RankedGroups } from '../../base/ranked.js'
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
  private readonly byLease = new RankedGroups<number, Ticket>()
  private readonly byFence = new Map<number, Set<Ticket>>()
  private readonly timeouts = new Timers<Ticket>(inOrder)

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

  takeTimedOut(now: number, most: number): Ticket[] {
    return this.timeouts.takeDue(now, most)
  }

  remove(ticket: Ticket): void {
    const alike = this.byFence.get(ticket.fence)
    this.byLease.unfile(ticket.lease, ticket.seq)
    if (alike?.delete(ticket) && alike.size === 0) this.byFence.delete(ticket.fence)
    this.timeouts.delete(ticket)
    this.table.delete(ticket)
  }

  *endLease(lease: number): Generator<undefined, undefined> {
    for (let ticket; (ticket = this.byLease.get(lease)?.first); yield) this.remove(ticket)
  }

  private track(ticket: Ticket): void {
    if (!this.get(ticket.lease, ticket.seq)) this.byLease.file(ticket.lease, ticket.seq, ticket)
    if (ticket.fence > 0) getOrAdd(this.byFence, ticket.fence, () => new Set<Ticket>()).add(ticket)
    if (ticket.timeout) this.timeouts.set(ticket, ticket.timeout.due)
  }
}
