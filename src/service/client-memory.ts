// Bounds the memory that a node holds for its clients outside the replicated state.
import { PetrelError } from '../api/errors.js'
import { assertDefined } from '../base/assert.js'
import type { Clock } from '../base/clock.js'
import { getOrAdd } from '../base/collections.js'
import type { Logger } from '../replica/interfaces.js'

/** The share of the heap limit that a node gives to its clients. */
export const CLIENT_SHARE_OF_HEAP = 1 / 8
/** An estimate of the objects that a stream keeps for each chunk, which outweigh a small chunk itself. */
export const CHUNK_BYTES = 256
/** A buffer from which nothing has been taken for this long belongs to a client that has stopped. */
export const STALLED_MS = 1000
/**
 * Eviction frees memory down to this share of the budget, so that the next allocation need not sort the accounts again.
 */
const EVICT_DOWN_TO = 7 / 8
const WARN_EVERY_MS = 10_000

/**
 * A `buffer` is data in transit, which a healthy client soon takes or completes. A `table` lists what a connection has
 * subscribed to, and stays for as long as the connection does.
 */
type Kind = 'buffer' | 'table'

/** Identifies a value that several accounts may hold at once, and that is counted only once. */
type Shared = object | number

export const outOfClientMemory = (): PetrelError =>
  new PetrelError('LIMIT', "this node's memory for clients is used up, and this client held the most of it")

/** The memory that one socket, request or inbox holds. A text counts as one byte for each character. */
export class Account {
  bytes = 0
  /** When the client last made progress, or when the account last went from empty to holding something. */
  progressedAt = 0
  private closed = false

  /**
   * `evict` must release all that the account holds. `ClientMemory` never evicts an empty account, so it calls `evict`
   * again only if the account has since been charged again.
   */
  constructor(
    private readonly memory: ClientMemory,
    readonly kind: Kind,
    readonly evict: () => void,
  ) {}

  /**
   * Charges the account. The call may evict any account, including this one. A `shared` value counts once against the
   * budget, however many accounts hold it.
   */
  add(bytes: number, shared?: Shared): void {
    if (this.closed) return
    if (this.bytes === 0) this.progressedAt = this.memory.clock.now()
    this.bytes += bytes
    this.memory.charge(this, bytes, shared)
  }

  remove(bytes: number, shared?: Shared): void {
    if (this.closed) return
    this.bytes -= bytes
    this.memory.refund(this, bytes, shared)
  }

  /** Records that the client has read or completed something, so the account does not count as stalled. */
  progress(): void {
    if (this.bytes > 0) this.progressedAt = this.memory.clock.now()
  }

  /** Refunds what the account still holds, and ignores later calls. Remove any shared values first. */
  close(): void {
    this.remove(this.bytes)
    this.closed = true
  }
}

/** A set whose entries are charged to an account. */
export class ChargedSet<T> extends Set<T> {
  constructor(
    private readonly account: Account,
    private readonly bytesOf: (entry: T) => number,
  ) {
    super()
  }

  override add(entry: T): this {
    if (this.has(entry)) return this
    super.add(entry)
    this.account.add(this.bytesOf(entry))
    return this
  }

  override delete(entry: T): boolean {
    if (this.has(entry)) this.account.remove(this.bytesOf(entry))
    return super.delete(entry)
  }
}

/**
 * The memory budget for all clients of a node. When the budget is exceeded, stalled and large accounts are evicted
 * until the rest fit. An evicted client loses only best-effort messages, since it reconnects and catches up from the
 * state.
 */
export class ClientMemory {
  evictions = 0
  private readonly used: Record<Kind, number> = { buffer: 0, table: 0 }
  /** The accounts that are not empty, by kind. */
  private readonly accounts: Record<Kind, Set<Account>> = { buffer: new Set(), table: new Set() }
  private readonly holders = new Map<Shared, { count: number; bytes: number }>()
  private evicting = false
  private warnedAt = -Infinity

  constructor(
    readonly budget: number,
    readonly clock: Pick<Clock, 'now'>,
    private readonly logger: Pick<Logger, 'warn'>,
  ) {}

  get bytes(): number {
    return this.used.buffer + this.used.table
  }

  open(kind: Kind, evict: () => void): Account {
    return new Account(this, kind, evict)
  }

  /** Counts bytes against the budget, and evicts if it is exceeded. Only `Account` calls this method. */
  charge(account: Account, bytes: number, shared: Shared | undefined): void {
    this.accounts[account.kind].add(account)
    if (shared !== undefined && getOrAdd(this.holders, shared, () => ({ count: 0, bytes })).count++ > 0) return
    this.used[account.kind] += bytes
    if (this.bytes > this.budget && !this.evicting) this.makeRoom()
  }

  /** Returns bytes to the budget. Only `Account` calls this method. */
  refund(account: Account, bytes: number, shared: Shared | undefined): void {
    if (account.bytes === 0) this.accounts[account.kind].delete(account)
    if (shared === undefined) return void (this.used[account.kind] -= bytes)
    const holders = assertDefined(this.holders.get(shared), 'the holders of a shared object')
    if (--holders.count > 0) return
    this.holders.delete(shared)
    this.used[account.kind] -= holders.bytes
  }

  /**
   * Evicts accounts, beginning with stalled buffers. After those, each kind may use what the other leaves free, but is
   * guaranteed half of the budget. So unread output cannot cost a client its subscriptions, and subscriptions cannot
   * leave no room for answers.
   */
  private makeRoom(): void {
    const now = this.clock.now()
    const goal = EVICT_DOWN_TO * this.budget
    const idleMs = ({ progressedAt }: Account): number => now - progressedAt
    const evictWhile = (needed: () => boolean, accounts: Account[], harm: (account: Account) => number): void => {
      for (const account of accounts.sort((a, b) => harm(b) - harm(a))) {
        if (this.bytes <= goal || !needed()) return
        if (account.bytes === 0) continue
        this.evictions++
        account.evict()
      }
    }
    const buffers = [...this.accounts.buffer]
    const stalled = buffers.filter((account) => idleMs(account) >= STALLED_MS)
    const [always, size] = [(): boolean => true, ({ bytes }: Account): number => bytes]
    this.evicting = true
    try {
      evictWhile(always, stalled, size)
      evictWhile(() => this.used.table > goal / 2, [...this.accounts.table], size)
      // Buffers are ranked by size times age, since a client that reads a large answer holds much, but only briefly.
      evictWhile(always, buffers, (account) => account.bytes * (1 + idleMs(account)))
    } finally {
      this.evicting = false
    }
    if (now - this.warnedAt < WARN_EVERY_MS) return
    this.warnedAt = now
    const { budget, evictions } = this
    this.logger.warn({ budget, evictions }, 'the memory for clients is used up; evicting those that hold the most')
  }
}
