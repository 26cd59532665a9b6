import { PetrelError } from '../../api/errors.js'
import { formatBytes } from '../../api/memory.js'
import type { Settings } from '../core/settings.js'
import type { MemoryBudget } from '../memory/budget.js'
import type { ReserveCharge } from './rows.js'

/**
 * The origin of a message: `publishers` for a `publish` or a `send`, and `handlers` for the commit of a group's
 * handler.
 */
export type Source = 'publishers' | 'handlers'

/** The amount that storing a message or a part would add, by each of the two limits on the store. */
export interface Cost {
  /** The size as the limit `messageBytes` counts it. */
  length: number
  /** The size as the memory budget counts it. */
  bytes: number
}

/** A group or a channel, as the quotas see it. */
interface Named {
  readonly key: string
  /** The words by which an error message names the destination, such as `the group "orders"`. */
  readonly title: string
}

/**
 * The store's capacity is the limit `messageBytes`, or this share of the memory that other records leave if that is
 * less.
 */
const MEMORY_SHARE = 3 / 8
/** Handlers may fill the store twice as far as publishers, since only their commits can empty it. */
const COMMON_SHARE = { publishers: 1, handlers: 2 }
/** Below this share of its capacity, the store has room to spare. */
const SPARE_SHARE = 1 / 2
/** Beyond the common part, each source has a reserve of this share of the capacity. */
const RESERVE_SHARE = 1 / 4
/** The most that one group or channel may have in a reserve, as a share of what is still free there. */
const DESTINATION_SHARE = { publishers: 1 / 8, handlers: 1 / 4 }
/**
 * The most that one publisher may have in the reserve, as a share of what is still free there. This exceeds a
 * destination's share, so that a client that has filled one group can still reach others.
 */
const PUBLISHER_SHARE = 1 / 4
/**
 * A message up to this share of the free reserve is exempt from its publisher's quota, if its destinations have nothing
 * in the reserve.
 */
const SMALL_MESSAGE_SHARE = 1 / 64

const destinationAccountOf = (source: Source, { key }: Named): string => `${source} ${key}`
const publisherAccountOf = (lease: number | null): string => `lease ${lease}`

/**
 * Keeps any one group, channel or publisher from taking the whole message store.
 *
 * The common part of the store goes to whoever comes first. When it is full, messages go into a reserve, in
 * which each destination and each publisher may have only a share of what is still free. A backlog that keeps growing
 * soon reaches its share and is refused, while a destination whose messages are being consumed stays far below its own.
 * Cluster version 1 has neither reserves nor a memory budget.
 */
export class Quotas {
  private readonly charged = new Map<string, number>()

  constructor(
    private readonly settings: Settings,
    private readonly memory: MemoryBudget,
    /** Returns the size of all stored messages, as the limit `messageBytes` counts it. */
    private readonly storedLength: () => number,
  ) {}

  /**
   * Updates the accounts. Call it with 1 when a charged message is stored or restored, and with -1 when it is deleted.
   */
  charge({ bytes, accounts }: ReserveCharge, sign: 1 | -1): void {
    for (const account of accounts) {
      const total = this.chargedTo(account) + sign * bytes
      if (total > 0) this.charged.set(account, total)
      else this.charged.delete(account)
    }
  }

  fitsCommonPart(source: Source, cost: Cost): boolean {
    return this.fitsWithin(COMMON_SHARE[source], cost)
  }

  /**
   * Whether the store is at most half full. Above that, the cluster limits what it can do without, such as standbys'
   * copies.
   */
  get hasRoomToSpare(): boolean {
    return this.fitsWithin(SPARE_SHARE, { length: 0, bytes: 0 })
  }

  /** The most bytes that one destination may have in a reserve that is otherwise empty. */
  get destinationBytes(): number {
    return DESTINATION_SHARE.publishers * this.reserveBytes
  }

  /**
   * Returns the charge for a message in the publishers' reserve, or throws LIMIT if that has no room. All callers
   * without a lease count as one publisher.
   */
  reserveForPublisher(lease: number | null, destinations: Named[], bytes: number): ReserveCharge {
    const free = this.checkDestinations('publishers', destinations, bytes)
    const accounts = destinations.map((destination) => destinationAccountOf('publishers', destination))
    const own = publisherAccountOf(lease)
    const isExempt = bytes <= SMALL_MESSAGE_SHARE * free && accounts.every((account) => !this.charged.has(account))
    if (!isExempt && this.chargedTo(own) + bytes > PUBLISHER_SHARE * free) throw this.limitError('this publisher')
    return { bytes, accounts: ['publishers', own, ...accounts] }
  }

  /** Throws LIMIT unless the handlers' reserve has room for this much in each destination. */
  checkForHandler(destinations: Named[], bytes: number): void {
    this.checkDestinations('handlers', destinations, bytes)
  }

  /** Returns the charge for a message in the handlers' reserve. Call `checkForHandler` first. */
  reserveForHandler(destinations: Named[], bytes: number): ReserveCharge {
    return {
      bytes,
      accounts: ['handlers', ...destinations.map((destination) => destinationAccountOf('handlers', destination))],
    }
  }

  /**
   * Throws LIMIT unless there is room for an uploaded part. A part has no destination yet, so only its sender's share
   * applies. `openLength` is the length of what that sender has uploaded and not sent yet.
   */
  checkPart(source: Source, cost: Cost, openLength: number): void {
    if (this.fitsCommonPart(source, cost)) return
    const free = this.freeInReserve(source, cost.bytes)
    const most = (COMMON_SHARE.handlers + 2 * RESERVE_SHARE) * this.settings.limits.messageBytes
    const isWithinStore = this.storedLength() + cost.length <= most
    if (!isWithinStore || openLength + cost.bytes > PUBLISHER_SHARE * free) throw this.limitError('this publisher')
    this.memory.checkGrowth(cost.bytes)
  }

  /** Whether the messages outside the reserves would stay within this share of the store's capacity. */
  private fitsWithin(share: number, { length, bytes }: Cost): boolean {
    const { messageBytes } = this.settings.limits
    const { memory } = this
    const reserved = this.chargedTo('publishers') + this.chargedTo('handlers')
    const used = memory.usedBy('messages')
    const leftByOthers = memory.budget - (memory.used - used)
    return (
      this.storedLength() - reserved + length <= share * messageBytes &&
      used - reserved + bytes <= share * MEMORY_SHARE * leftByOthers
    )
  }

  private get reserveBytes(): number {
    return RESERVE_SHARE * Math.min(this.settings.limits.messageBytes, MEMORY_SHARE * this.memory.budget)
  }

  private chargedTo(account: string): number {
    return this.charged.get(account) ?? 0
  }

  /**
   * Throws LIMIT if a destination would exceed its share of the reserve. Returns the bytes that are free in the
   * reserve.
   */
  private checkDestinations(source: Source, destinations: Named[], bytes: number): number {
    const free = this.freeInReserve(source, bytes)
    const most = DESTINATION_SHARE[source] * free
    const over = destinations.find(
      (destination) => this.chargedTo(destinationAccountOf(source, destination)) + bytes > most,
    )
    if (over) throw this.limitError(over.title)
    return free
  }

  /**
   * Returns the bytes that are free in a reserve. Handlers have their reserve however full the memory is, because a
   * backlog that had filled the memory could otherwise never drain.
   */
  private freeInReserve(source: Source, bytes: number): number {
    const { memory } = this
    if (!memory.isEnforced) throw new PetrelError('LIMIT', this.describeLimit())
    const free = this.reserveBytes - this.chargedTo(source)
    if (source === 'handlers') return free
    const left = memory.budget - memory.used
    // Other kinds of record have taken the memory, so the error names the budget and not the destination.
    if (left < free && bytes > DESTINATION_SHARE.publishers * left) throw memory.limitError()
    return Math.min(free, left)
  }

  private describeLimit(): string {
    return `the cluster has its ${this.settings.limits.messageBytes} bytes for messages in use`
  }

  private limitError(requester: string): PetrelError {
    const { budget, used } = this.memory
    const leftByOthers = budget - (used - this.memory.usedBy('messages'))
    const [problem, raise] =
      this.settings.limits.messageBytes <= MEMORY_SHARE * leftByOthers
        ? [this.describeLimit(), 'the limit messageBytes']
        : [`messages have taken their part of the cluster's memory budget of ${formatBytes(budget)}`, 'that budget']
    const share = `this message does not fit in the share of the reserve that ${requester} may have`
    return new PetrelError(
      'LIMIT',
      `${problem}, and ${share}; let receivers catch up, discard messages, or raise ${raise}`,
    )
  }
}
