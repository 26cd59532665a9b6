import type { Operation, Reply, Sender } from '../wire/commands.js'
import { LIMITS } from '../wire/limits.js'
import type { Counters } from './counters.js'
import type { MemoryBudget } from './memory/budget.js'
import { LEASE_SIZING } from './memory/lease-sizes.js'
import type { Store, Table } from './store.js'
import { Timers } from './timers.js'

export interface Lease {
  id: number
  client: string
  address: string
  /** The id of the token under which it was opened. */
  token: string | null
  arrival: number
  ttl: number
  deadline: number
  /** The next sequence number to apply. */
  next: number
  /** The replies to the numbers just below `next`, until the client acknowledges them. */
  replies: Reply[]
  /** The lease has ended, and its row stays only until all that it had has been cleaned up. */
  ended?: true
}

/** When memory is short and leases take this share of the budget, each may have only a few unacknowledged replies. */
const CROWDED_SHARE = 1 / 8
const FEW_REPLIES = 8

/** A workflow's task asks under a negative number, which is no lease's. */
export const isTicket = (lease: number): boolean => lease < 0

/** Proof of life, and the record that makes each operation take effect exactly once. */
export class Leases {
  private readonly table: Table<Lease>
  private readonly byId = new Map<number, Lease>()
  private readonly deadlines = new Timers<Lease>((a, b) => a.id - b.id)

  constructor(
    store: Store,
    private readonly counters: Counters,
    private readonly memory: MemoryBudget,
  ) {
    this.table = store.table<Lease>(
      'lease',
      ({ id }) => id,
      (lease) => this.track(lease),
      LEASE_SIZING,
    )
  }

  get nextDue(): number {
    return this.deadlines.nextDue
  }

  get size(): number {
    return this.byId.size
  }

  all(): Lease[] {
    return [...this.byId.values()].sort((a, b) => a.id - b.id)
  }

  /** Also finds a lease that has ended and is being cleaned up. */
  get(id: number): Lease | undefined {
    return this.byId.get(id)
  }

  /** The lease, if it is this client's and has not ended. */
  of(client: string, id: number): Lease | undefined {
    const lease = this.byId.get(id)
    return lease?.client === client && !lease.ended ? lease : undefined
  }

  open({ client, address = '', token, ttl }: Sender & { ttl: number }, now: number): Lease {
    const [id, arrival] = [this.counters.next('lease'), this.counters.next('arrival')]
    const lease = { id, client, address, token: token ?? null, arrival, ttl, deadline: now + ttl, next: 0, replies: [] }
    this.track(lease)
    this.table.save(lease)
    return lease
  }

  renew(lease: Lease, ack: number, now: number): void {
    lease.deadline = now + lease.ttl
    this.deadlines.set(lease, lease.deadline)
    this.forgetReplies(lease, ack)
  }

  /** For an operation whose caller does not number them. */
  takeNumber(lease: Lease): number {
    this.table.save(lease)
    return lease.next++
  }

  end(lease: Lease): void {
    lease.ended = true
    this.deadlines.delete(lease)
    this.table.save(lease)
  }

  /** For a lease that has ended, once nothing refers to it. */
  remove(lease: Lease): void {
    this.byId.delete(lease.id)
    this.table.delete(lease)
  }

  takeExpired(now: number, most: number): Lease[] {
    return this.deadlines.takeDue(now, most)
  }

  /**
   * Runs operations for as long as `operationWith` has the next in sequence. Returns the replies to those of a batch's
   * numbers that have run, now or before. A batch that has overtaken a lost one does nothing, and its client sends both again.
   */
  runOnce(
    lease: Lease,
    { seq, count }: { seq: number; count: number },
    operationWith: (seq: number) => Operation | undefined,
    run: (operation: Operation, seq: number) => Reply,
  ): { seq: number; replies: Reply[] } {
    this.table.save(lease)
    const mostReplies = this.isCrowded ? FEW_REPLIES : LIMITS.unansweredCommands
    while (lease.replies.length < mostReplies) {
      const operation = operationWith(lease.next)
      if (!operation) break
      lease.replies.push(run(operation, lease.next++))
    }
    const oldest = lease.next - lease.replies.length
    const from = Math.max(seq, oldest)
    return { seq: from, replies: lease.replies.slice(from - oldest, Math.max(0, seq + count - oldest)) }
  }

  forgetReplies(lease: Lease, ack: number): void {
    lease.replies.splice(0, Math.max(0, ack - (lease.next - lease.replies.length)))
    this.table.save(lease)
  }

  /** Even a refusal takes memory until it is acknowledged, so refusing new work alone would not bound the replies. */
  private get isCrowded(): boolean {
    const { memory } = this
    return memory.isNearCeiling && memory.usedBy('leases') > CROWDED_SHARE * memory.budget
  }

  private track(lease: Lease): void {
    this.byId.set(lease.id, lease)
    if (!lease.ended) this.deadlines.set(lease, lease.deadline)
  }
}
