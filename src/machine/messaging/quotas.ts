import { PetrelError } from '../../api/errors.js'
import { formatBytes } from '../../api/memory.js'
import type { Settings } from '../core/settings.js'
import type { MemoryBudget } from '../memory/budget.js'
import type { ReserveCharge } from './rows.js'

/** Who adds a message: a `publish` or `send`, or the commit of a group's handler. */
export type Source = 'publishers' | 'handlers'

/** What storing something would add. */
export interface Cost {
  /** As the limit `messageBytes` counts it. */
  length: number
  /** As the memory budget counts it. */
  bytes: number
}

/** A group or a channel. */
interface Named {
  readonly key: string
  /** For a refusal, such as `the group "orders"`. */
  readonly title: string
}

/** The store's capacity is the limit `messageBytes`, or this share of the memory that other records leave if that is less. */
const MEMORY_SHARE = 3 / 8
/** Handlers may fill the store twice as far as publishers, since only their commits can empty it. */
const COMMON_SHARE = { publishers: 1, handlers: 2 }
/** Below this share of its capacity, the store has room to spare. */
const SPARE_SHARE = 1 / 2
/** Beyond the common part, each source has a reserve of this share of the capacity. */
const RESERVE_SHARE = 1 / 4
/** What one group or channel may have in a reserve, as a share of what is still free there. */
const DESTINATION_SHARE = { publishers: 1 / 8, handlers: 1 / 4 }
/** The same for one publisher. It exceeds a destination's, so a client that has filled one group can still reach others. */
const PUBLISHER_SHARE = 1 / 4
/** A message up to this share passes its publisher's quota if its destinations have nothing in the reserve. */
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
    /** All stored messages, as the limit `messageBytes` counts them. */
    private readonly storedLength: () => number,
  ) {}

  /** Call when a message with a reservation is stored, restored or deleted. */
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

  /** What the cluster can do without, such as a standby's copies, is kept only while this holds. */
  get hasRoomToSpare(): boolean {
    return this.fitsWithin(SPARE_SHARE, { length: 0, bytes: 0 })
  }

  /** What one destination may have in a reserve that is otherwise empty. */
  get destinationBytes(): number {
    return DESTINATION_SHARE.publishers * this.reserveBytes
  }

  /** Throws LIMIT unless the publishers' reserve has room. Callers without a lease count as one publisher. */
  reserveForPublisher(lease: number | null, destinations: Named[], bytes: number): ReserveCharge {
    const free = this.checkDestinations('publishers', destinations, bytes)
    const accounts = destinations.map((destination) => destinationAccountOf('publishers', destination))
    const own = publisherAccountOf(lease)
    const isHarmless = bytes <= SMALL_MESSAGE_SHARE * free && accounts.every((account) => !this.charged.has(account))
    if (!isHarmless && this.chargedTo(own) + bytes > PUBLISHER_SHARE * free) throw this.limitError('this publisher')
    return { bytes, accounts: ['publishers', own, ...accounts] }
  }

  /** Throws LIMIT unless the handlers' reserve has room for this much in each destination. */
  checkForHandler(destinations: Named[], bytes: number): void {
    this.checkDestinations('handlers', destinations, bytes)
  }

  /** For a message that `checkForHandler` has passed. */
  reserveForHandler(destinations: Named[], bytes: number): ReserveCharge {
    return {
      bytes,
      accounts: ['handlers', ...destinations.map((destination) => destinationAccountOf('handlers', destination))],
    }
  }

  /** A part has no destination yet, so its sender answers for it. `openLength` is what that sender has uploaded. */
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

  /** Returns what is free in the reserve. */
  private checkDestinations(source: Source, destinations: Named[], bytes: number): number {
    const free = this.freeInReserve(source, bytes)
    const most = DESTINATION_SHARE[source] * free
    const over = destinations.find(
      (destination) => this.chargedTo(destinationAccountOf(source, destination)) + bytes > most,
    )
    if (over) throw this.limitError(over.title)
    return free
  }

  /** Handlers have their reserve however full the memory is, or a backlog that had filled it could never drain. */
  private freeInReserve(source: Source, bytes: number): number {
    const { memory } = this
    if (!memory.isEnforced) throw new PetrelError('LIMIT', this.describeLimit())
    const free = this.reserveBytes - this.chargedTo(source)
    if (source === 'handlers') return free
    const left = memory.budget - memory.used
    // Other records have taken the memory, so the destination is not to blame.
    if (left < free && bytes > DESTINATION_SHARE.publishers * left) throw memory.limitError()
    return Math.min(free, left)
  }

  private describeLimit(): string {
    return `the cluster has its ${this.settings.limits.messageBytes} bytes for messages in use`
  }

  private limitError(describeRequester: string): PetrelError {
    const { budget, used } = this.memory
    const leftByOthers = budget - (used - this.memory.usedBy('messages'))
    const [problem, raise] =
      this.settings.limits.messageBytes <= MEMORY_SHARE * leftByOthers
        ? [this.describeLimit(), 'the limit messageBytes']
        : [`messages have taken their part of the cluster's memory budget of ${formatBytes(budget)}`, 'that budget']
    const share = `this message does not fit in the share of the reserve that ${describeRequester} may have`
    return new PetrelError(
      'LIMIT',
      `${problem}, and ${share}; let receivers catch up, discard messages, or raise ${raise}`,
    )
  }
}
