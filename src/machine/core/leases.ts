import type { Operation, Reply, Sender } from '../../api/commands.js'
import { LIMITS } from '../../api/limits.js'
import { assertDefined } from '../../base/assert.js'
import type { MemoryBudget } from '../memory/budget.js'
import { LEASE_SIZING } from '../memory/lease-sizes.js'
import type { Store, Table } from '../store.js'
import type { Counters } from './counters.js'
import type { Settings } from './settings.js'
import { Timers } from './timers.js'

export interface Lease {
  id: number
  /** The id of the client that opened the lease. Only that client may use it. */
  client: string
  address: string
  /** The id of the access token under which the lease was opened. */
  token: string | null
  arrival: number
  ttl: number
  /** The log time at which the lease expires unless it is renewed. */
  deadline: number
  /** The sequence number of the next operation to apply. */
  next: number
  /** The replies to the operations just below `next`. They are kept until the client acknowledges them. */
  replies: Reply[]
  /** The name that the client gave itself, for display. The key is absent if it gave none, and at cluster version 1. */
  name?: string
  /** Set once the lease has ended. The row then stays only until everything that the lease had has been cleaned up. */
  ended?: true
}

/**
 * When memory is short and leases take more than this share of the budget, each lease may have only `FEW_REPLIES`
 * unacknowledged replies.
 */
const LEASE_MEMORY_SHARE = 1 / 8
const FEW_REPLIES = 8

/**
 * Whether a request's `lease` stands for a workflow's task. Tasks ask under negative numbers, which no real lease has.
 */
export const isTaskRequester = (lease: number): boolean => lease < 0

/** Returns the number that stands for a lease in a task's request. `arrival` must be a new arrival number. */
export const taskRequesterOf = (arrival: number): number => -arrival

/** Returns the name by which people know a lease's client. A client that gave no name is known by its address. */
export const clientNameOf = ({ name, address }: Partial<Pick<Lease, 'name' | 'address'>>): string | null =>
  name ?? (address || null)

/**
 * Holds the leases of all clients. A lease shows that its client is alive, because it expires unless the client renews
 * it. A lease also records its next sequence number and its recent replies, which makes each operation take effect
 * exactly once.
 */
export class Leases {
  private readonly table: Table<Lease>
  private readonly byId = new Map<number, Lease>()
  private readonly deadlines = new Timers<Lease>((a, b) => a.id - b.id)

  constructor(
    store: Store,
    private readonly counters: Counters,
    private readonly memory: MemoryBudget,
    private readonly settings: Settings,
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

  /** Returns the lease with this id, even if it has ended and is still being cleaned up. */
  get(id: number): Lease | undefined {
    return this.byId.get(id)
  }

  /** Like `get`, for a lease that must exist because something still refers to it. */
  find(id: number): Lease {
    return assertDefined(this.byId.get(id), 'the lease')
  }

  /** Returns the lease only if it belongs to this client and has not ended. */
  of(client: string, id: number): Lease | undefined {
    const lease = this.byId.get(id)
    return lease?.client === client && !lease.ended ? lease : undefined
  }

  open({ client, address = '', token, ttl, name }: Sender & { ttl: number; name?: string }, now: number): Lease {
    const [id, arrival] = [this.counters.next('lease'), this.counters.next('arrival')]
    const lease: Lease = {
      id,
      client,
      address,
      token: token ?? null,
      arrival,
      ttl,
      deadline: now + ttl,
      next: 0,
      replies: [],
    }
    if (name !== undefined && this.settings.version >= 2) lease.name = name
    this.track(lease)
    this.table.save(lease)
    return lease
  }

  renew(lease: Lease, ack: number, now: number): void {
    lease.deadline = now + lease.ttl
    this.deadlines.set(lease, lease.deadline)
    this.forgetReplies(lease, ack)
  }

  /** Assigns the next sequence number to an operation of an HTTP caller, who does not number its operations. */
  takeNumber(lease: Lease): number {
    this.table.save(lease)
    return lease.next++
  }

  /** Marks the lease as ended. The caller must then clean up what the lease had, and `remove` it. */
  end(lease: Lease): void {
    lease.ended = true
    this.deadlines.delete(lease)
    this.table.save(lease)
  }

  /** Deletes a lease that has ended. Call it only when nothing refers to the lease any more. */
  remove(lease: Lease): void {
    this.byId.delete(lease.id)
    this.table.delete(lease)
  }

  takeExpired(now: number, maxCount: number): Lease[] {
    return this.deadlines.takeDue(now, maxCount)
  }

  /**
   * Runs operations for as long as `operationWith` supplies the next one in the lease's sequence. Returns the replies
   * that are still kept for the batch's `count` numbers from `seq` on, whether those operations ran now or earlier.
   *
   * The sequence numbers make it safe for a client to send a batch again:
   *
   * 1. The client sends operation 5, which is applied, but the reply is lost.
   * 2. The client sends operation 5 again. The lease's `next` is already 6, so only the stored reply is returned.
   *
   * A batch that has overtaken a lost batch does not contain `next`. It therefore does nothing, and the client sends
   * both again.
   */
  runOnce(
    lease: Lease,
    { seq, count }: { seq: number; count: number },
    operationWith: (seq: number) => Operation | undefined,
    run: (operation: Operation, seq: number) => Reply,
  ): { seq: number; replies: Reply[] } {
    this.table.save(lease)
    const maxReplies = this.mustLimitReplies ? FEW_REPLIES : LIMITS.unansweredCommands
    while (lease.replies.length < maxReplies) {
      const operation = operationWith(lease.next)
      if (!operation) break
      lease.replies.push(run(operation, lease.next++))
    }
    const oldest = lease.next - lease.replies.length
    const from = Math.max(seq, oldest)
    return { seq: from, replies: lease.replies.slice(from - oldest, Math.max(0, seq + count - oldest)) }
  }

  /** Drops the replies below the sequence number `ack`, which the client has received. */
  forgetReplies(lease: Lease, ack: number): void {
    lease.replies.splice(0, Math.max(0, ack - (lease.next - lease.replies.length)))
    this.table.save(lease)
  }

  /**
   * Whether each lease is limited to a few unacknowledged replies. Even a refusal takes memory until it is
   * acknowledged, so refusing new work would not be enough to bound the replies.
   */
  private get mustLimitReplies(): boolean {
    const { memory } = this
    return memory.isNearCeiling && memory.usedBy('leases') > LEASE_MEMORY_SHARE * memory.budget
  }

  private track(lease: Lease): void {
    this.byId.set(lease.id, lease)
    if (!lease.ended) this.deadlines.set(lease, lease.deadline)
  }
}
