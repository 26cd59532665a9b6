import { OK, type ReplyOrFailure } from '../../api/commands.js'
import { type Failure, PetrelError } from '../../api/errors.js'
import { describeUnmatched } from '../../api/groups.js'
import { assertDefined } from '../../base/assert.js'
import { compareText } from '../../base/collections.js'
import { SortedMultiMap } from '../../base/sorted-map.js'
import type { Cleanup, Cleanups } from '../core/cleanups.js'
import { Heap } from '../core/heap.js'
import type { Recalls } from '../core/recalls.js'
import type { Settings } from '../core/settings.js'
import type { WorkLimit } from '../core/work-limit.js'
import type { MemoryBudget } from '../memory/budget.js'
import { BLOCKED_SEND_SIZING, queueItemBytes } from '../memory/messaging-sizes.js'
import { sumOf } from '../memory/sizing.js'
import type { Store, Table } from '../store.js'
import type { Messages } from './messages.js'
import type { MessageDraft, Message } from './rows.js'

/** A message that is stored, and whose sender waits until there is room for it. */
interface BlockedSend {
  id: number
  lease: number
  seq: number
  /** The keys of the message's destinations. The message enters all of them in one step. */
  bound: string[]
  /** Set if the publisher accepts that the message may reach no group. */
  optional?: true
}

/** A channel or a group, as flow control sees it. */
export interface Destination {
  readonly key: string
  /** The words by which an error message names the destination. */
  readonly title: string
  /** Returns an upper bound on the number of queue items that the message would get here now. */
  itemCountFor(message: MessageDraft): number
  /** Whether a receiver of the message has yet to acknowledge an earlier one. */
  hasBacklogFor?(message: MessageDraft): boolean
  /** Returns the reason why the destination has no room for the message now, or undefined if it has room. */
  blockedReason(message: MessageDraft): string | undefined
  /** Returns the reason why nobody here could ever receive the message, if its sender should be told so. */
  whyUndeliverable?(message: MessageDraft): string | undefined
  /** Puts the message in the destination's queues. */
  accept(message: Message, now: number): void
  /** Frees room for the message, as by evicting a slow receiver. It is called before `blockedReason`. */
  makeRoom?(message: MessageDraft, now: number): void
  /** Does the work that a change has made possible, such as assigning messages to idle receivers. */
  advance(now: number): void
}

/** The operation that sends a message. A sender cannot wait for room if it has no lease, or if it has set `atOnce`. */
export interface MessageSender {
  lease: number | null
  seq: number
  atOnce: boolean | undefined
  optional?: true
}

/** The number of queue items that take about as much memory as a blocked send does. */
const FEW_ITEMS = 2

const BEHIND_OTHERS = 'earlier messages wait for room'

/**
 * Admits messages to their destinations in the order in which they were sent. A message that finds no room is stored as
 * a blocked send, and its sender waits until the message is admitted, refused or withdrawn.
 */
export class FlowControl {
  private readonly table: Table<BlockedSend>
  private readonly byLease = new SortedMultiMap<number, BlockedSend>()
  /** The blocked sends by the key of each of their destinations, and then by message id. */
  private readonly blockedByDestination = new SortedMultiMap<string, BlockedSend>()
  private readonly destinations = new Map<string, Destination>()
  private readonly changed = new Heap<Destination, string>(compareText)
  /** The cleanups that detach blocked sends from removed destinations. `through` is the id of the last such message. */
  private readonly removals: Cleanup<{ through: number }>
  /** The destinations that could have admitted more messages than an entry had time for. A later entry goes on. */
  private readonly backlogs: Cleanup<object>

  constructor(
    store: Store,
    private readonly messages: Messages,
    private readonly settings: Settings,
    private readonly memory: MemoryBudget,
    private readonly recalls: Recalls,
    private readonly announce: (lease: number, seq: number) => void,
    private readonly work: WorkLimit,
    cleanups: Cleanups,
  ) {
    this.removals = cleanups.define('destination', (key, { through }, now) =>
      this.detachBlockedSends(key, through, now),
    )
    this.backlogs = cleanups.define('admit', (key) => {
      const destination = this.destinations.get(key)
      if (destination) this.markChanged(destination)
      return [].values()
    })
    this.table = store.table<BlockedSend>(
      'held',
      ({ id }) => id,
      (blocked) => this.track(blocked),
      BLOCKED_SEND_SIZING,
    )
  }

  register(destination: Destination): void {
    this.destinations.set(destination.key, destination)
  }

  *refuseAll({ key }: Destination, error: Failure): Generator<undefined, undefined> {
    for (let blocked; (blocked = this.blockedByDestination.get(key)?.first); yield) {
      this.remove(blocked)
      this.recalls.add(blocked, error)
    }
  }

  /**
   * Removes a destination. The messages that waited for it go on to their other destinations. A message that has no
   * other destination reaches nobody, and `refusalOf` decides whether its sender gets an error.
   */
  unregister(destination: Destination): void {
    const { key } = destination
    const last = this.blockedByDestination.get(key)?.last
    this.destinations.delete(key)
    this.changed.delete(destination)
    if (last) this.removals.start(key, { through: last.id })
  }

  waitingFor({ key }: Destination): number {
    return this.blockedByDestination.get(key)?.size ?? 0
  }

  firstWaitingFor({ key }: Destination): Message | undefined {
    const blocked = this.blockedByDestination.get(key)?.first
    return blocked && this.messages.get(blocked.id)
  }

  /** Whether the send is still waiting for room, or has been refused and its sender has yet to confirm that. */
  isBlockedOrRefused(lease: number, seq: number): boolean {
    return this.byLease.get(lease)?.get(seq) !== undefined || this.recalls.reasonFor(lease, seq) !== undefined
  }

  blockedReason(draft: MessageDraft, destinations: Destination[]): string | undefined {
    for (const destination of destinations) {
      const blockedReason = destination.blockedReason(draft)
      if (blockedReason !== undefined) return blockedReason
    }
    return destinations.some(({ key }) => this.blockedByDestination.has(key)) ? BEHIND_OTHERS : undefined
  }

  /** Admits a new message if all its destinations have room. Otherwise the message waits, if its sender can. */
  submit(
    { lease, seq, atOnce, optional }: MessageSender,
    draft: MessageDraft,
    destinations: Destination[],
    now: number,
  ): ReplyOrFailure<'send' | 'publish'> {
    if (destinations.length > 0) this.reserveRoom(lease, draft, destinations)
    for (const destination of destinations) destination.makeRoom?.(draft, now)
    // This check comes after making room, because that may have evicted the message's only receiver.
    const error = this.refusalOf(
      draft,
      destinations,
      optional,
      '; create one, or publish with { optional: true }, --optional or ?optional=true',
    )
    if (error) return { status: 'failed', error }
    const blockedReason = this.blockedReason(draft, destinations)
    if (blockedReason === undefined) return { status: 'stored', id: this.admitNow(draft, destinations, now) }
    if (atOnce || lease === null) return { status: 'blocked', reason: blockedReason }
    const { requestsPerLease } = this.settings.limits
    if ((this.byLease.get(lease)?.size ?? 0) >= requestsPerLease) {
      throw new PetrelError('LIMIT', `a client may have at most ${requestsPerLease} messages waiting`)
    }
    const bound = destinations.map(({ key }) => key)
    const blocked = { id: this.messages.add(draft).id, lease, seq, bound, ...(optional && { optional }) }
    this.track(blocked)
    this.table.save(blocked)
    this.messages.removeReference(blocked.id)
    this.markDestinationsChanged(blocked)
    return { status: 'stored', id: blocked.id, waiting: true }
  }

  /** Stores a message and puts it in its destinations, whether or not they have room. Returns the message's id. */
  admitNow(draft: MessageDraft, destinations: Destination[], now: number): number {
    const message = this.messages.add(draft)
    for (const destination of destinations) {
      destination.accept(message, now)
      this.markChanged(destination)
    }
    this.messages.removeReference(message.id)
    return message.id
  }

  /**
   * Withdraws a blocked send whose sender has stopped waiting. The reply is `blocked` if the message was withdrawn,
   * `failed` if it had been refused, and `ok` if it had been admitted already.
   */
  withdraw(lease: number, seq: number): ReplyOrFailure<'withdraw'> {
    const blocked = this.byLease.get(lease)?.get(seq)
    if (!blocked) {
      const error = this.recalls.confirm(lease, seq)
      return error ? { status: 'failed', error } : OK
    }
    const reason = this.blockedReason(this.messages.get(blocked.id), this.destinationsOf(blocked)) ?? BEHIND_OTHERS
    this.remove(blocked)
    return { status: 'blocked', reason }
  }

  *endLease(lease: number): Generator<undefined, undefined> {
    for (let blocked; (blocked = this.byLease.get(lease)?.first); yield) this.remove(blocked)
  }

  /** Notes that a destination has changed, so that `runToFixpoint` examines it. */
  markChanged(destination: Destination): void {
    if (this.destinations.has(destination.key)) this.changed.set(destination, destination.key)
  }

  /**
   * Admits the blocked sends that now have room, and advances each changed destination. Call it after each operation.
   * Destinations are handled in the order of their keys, which is the same on every replica.
   */
  runToFixpoint(now: number): void {
    for (let destination; (destination = this.changed.first?.owner);) {
      for (let head; (head = this.blockedByDestination.get(destination.key)?.first);) {
        destination.makeRoom?.(this.messages.get(head.id), now)
        if (!this.canAdmit(head)) break
        if (this.work.isSpent) {
          this.backlogs.postpone(destination.key, {})
          break
        }
        this.work.spend()
        this.admit(head, now)
      }
      this.changed.delete(destination)
      destination.advance(now)
    }
  }

  /**
   * Throws LIMIT unless the store has room for the message. If the message needs a reserve, its draft gets the charge.
   */
  private reserveRoom(lease: number | null, draft: MessageDraft, destinations: Destination[]): void {
    const { quotas } = this.messages
    const cost = this.messages.costOf(
      draft,
      sumOf(destinations, (one) => one.itemCountFor(draft) * queueItemBytes(one.key)),
    )
    if (quotas.fitsCommonPart('publishers', cost)) return
    draft.reserved = quotas.reserveForPublisher(lease, destinations, cost.bytesWithParts)
  }

  /**
   * Whether a blocked send must keep waiting because memory is short. A message gets an item in each receiver's inbox
   * only when it is admitted, so admitting many messages at once can multiply their memory. When memory is short, each
   * message therefore waits until its receivers have acknowledged the earlier ones.
   */
  private mustWaitForMemory(message: Message, destination: Destination): boolean {
    const { memory, messages } = this
    const itemCount = memory.isEnforced ? destination.itemCountFor(message) : 0
    if (itemCount <= FEW_ITEMS) return false
    memory.update()
    const cost = { length: 0, bytes: itemCount * queueItemBytes(destination.key) }
    return !messages.quotas.fitsCommonPart('handlers', cost) && destination.hasBacklogFor?.(message) === true
  }

  private canAdmit(blocked: BlockedSend): boolean {
    const message = this.messages.get(blocked.id)
    return this.destinationsOf(blocked).every(
      (destination) =>
        this.blockedByDestination.get(destination.key)?.first === blocked &&
        destination.blockedReason(message) === undefined &&
        !this.mustWaitForMemory(message, destination),
    )
  }

  private admit(blocked: BlockedSend, now: number): void {
    const [message, destinations] = [this.messages.get(blocked.id), this.destinationsOf(blocked)]
    const detail = ' any more: the groups that the message waited for have been deleted'
    const error = this.refusalOf(message, destinations, blocked.optional, detail)
    if (!error) for (const destination of destinations) destination.accept(message, now)
    this.remove(blocked)
    if (error) this.recalls.add(blocked, error)
    else this.announce(blocked.lease, blocked.seq)
  }

  /**
   * Returns the error for a message that would reach nobody. Cluster version 1 acknowledges such a message and drops
   * it. `detail` is appended to the sentence that says that no group matches.
   */
  private refusalOf(
    message: MessageDraft,
    destinations: Destination[],
    optional: true | undefined,
    detail: string,
  ): Failure | undefined {
    if (optional || this.settings.version < 2) return undefined
    // A message goes either to one channel or to groups, and only a channel can be without a receiver.
    const [first] = destinations
    const reason = first ? first.whyUndeliverable?.(message) : describeUnmatched(message.origin) + detail
    return reason === undefined ? undefined : { code: 'NOT_FOUND', message: reason }
  }

  /**
   * Returns the destinations of a blocked send, leaving out those that have been removed. The key alone cannot tell:
   * 1. A message waits for a group, and the group is deleted. The cleanup has yet to reach the message.
   * 2. A new group is created under the same name, and so has the same key.
   * 3. The message would enter a group that did not exist when it was published.
   */
  private destinationsOf({ id, bound }: BlockedSend): Destination[] {
    return bound
      .filter((key) => id > (this.removals.pending(key)?.through ?? 0))
      .map((key) => assertDefined(this.destinations.get(key), 'the destination'))
  }

  private *detachBlockedSends(key: string, through: number, now: number): Generator<undefined, undefined> {
    for (let blocked; (blocked = this.blockedByDestination.get(key)?.first) && blocked.id <= through; yield) {
      this.blockedByDestination.deleteFrom(key, blocked.id)
      blocked.bound = blocked.bound.filter((other) => other !== key)
      this.table.save(blocked)
      if (blocked.bound.length === 0) this.admit(blocked, now)
      else this.markDestinationsChanged(blocked)
    }
    const successor = this.destinations.get(key)
    if (successor) this.markChanged(successor)
  }

  private markDestinationsChanged(blocked: BlockedSend): void {
    for (const destination of this.destinationsOf(blocked)) this.markChanged(destination)
  }

  private remove(blocked: BlockedSend): void {
    this.byLease.deleteFrom(blocked.lease, blocked.seq)
    for (const key of blocked.bound) this.blockedByDestination.deleteFrom(key, blocked.id)
    this.table.delete(blocked)
    this.messages.removeReference(blocked.id)
    this.markDestinationsChanged(blocked)
  }

  private track(blocked: BlockedSend): void {
    this.messages.addReference(blocked.id)
    this.byLease.addTo(blocked.lease, blocked.seq, blocked)
    for (const key of blocked.bound) this.blockedByDestination.addTo(key, blocked.id, blocked)
  }
}
