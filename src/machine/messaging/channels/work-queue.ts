import { SortedMap } from '../../../base/sorted-map.js'
import type { Table } from '../../store.js'
import type { MessageBroker } from '../broker.js'
import type { MessageQueue } from '../queues.js'
import type { Message, QueueItem } from '../rows.js'
import type { ReceiverSet, Receiver } from './receiver-set.js'

/** Looking at this many messages takes one unit of an entry's work limit. */
const SCANNED_PER_UNIT = 32

/** A listener, which is a receiver that is ready to be given messages from the work queue. */
export interface ListenerRow {
  inbox: string
  /** The sequence number of the receiver's `listen` operation. */
  loop: number
  /**
   * A fence from when the listener began or last got a message. The idle listener with the lowest turn is served first.
   */
  turn: number
}

/**
 * The messages of a channel with `deliver: one`, each of which goes to a single receiver. A listener has at most one
 * such message at a time, so no message waits behind a slow receiver.
 *
 * Between operations, the queue holds no message that an idle listener could take. Only new messages and newly idle
 * listeners therefore need to be examined.
 */
export class WorkQueue {
  readonly queue: MessageQueue
  readonly listeners = new Map<Receiver, ListenerRow>()
  /** The receivers that have a claim which they have yet to acknowledge. */
  private readonly claimants = new Set<Receiver>()
  /** The listeners whose inboxes are empty, by turn. */
  private readonly idle = new SortedMap<Receiver>()
  private readonly newlyIdle = new Set<Receiver>()
  private readonly newPositions: number[] = []

  constructor(
    key: string,
    private readonly broker: MessageBroker,
    private readonly receiverSet: ReceiverSet,
    private readonly table: Table<ListenerRow>,
  ) {
    this.queue = broker.queues.open(key)
  }

  get unacknowledged(): number {
    return this.queue.size + this.claimants.size
  }

  restore(receiver: Receiver, listener: ListenerRow | undefined): void {
    if (claimOf(receiver)) this.claimants.add(receiver)
    if (!listener) return
    this.listeners.set(receiver, listener)
    if (receiver.inbox.size === 0) this.idle.add(listener.turn, receiver)
  }

  add(message: Message, now: number): void {
    if (this.receiverSet.mayReach(message))
      this.newPositions.push(this.broker.queues.offer(this.queue, message.id, now).position)
  }

  /**
   * Drops the messages whose addressees have all left, because they would take up the window for ever. With `deliver:
   * all`, such messages are dropped with their receivers' inboxes.
   */
  dropUndeliverable(): void {
    const { queues, messages, work } = this.broker
    work.spend(this.queue.size / SCANNED_PER_UNIT)
    for (const item of [...this.queue])
      if (!this.receiverSet.mayReach(messages.get(item.id))) queues.remove(this.queue, item)
  }

  firstFor(receiver: Receiver): QueueItem | undefined {
    return find(this.queue, (item) => this.isFor(item, receiver))
  }

  listen(receiver: Receiver, loop: number, seen: number): void {
    this.removeListener(receiver, seen)
    const listener = { inbox: receiver.inbox.key, loop, turn: this.broker.counters.next('fence') }
    this.listeners.set(receiver, listener)
    this.table.save(listener)
    this.onInboxChanged(receiver)
  }

  /**
   * Stops giving messages to a receiver. A claim above the position `seen` never reached the receiver, so its message
   * returns to the queue.
   */
  removeListener(receiver: Receiver, seen: number): void {
    const listener = this.listeners.get(receiver)
    if (listener) {
      this.listeners.delete(receiver)
      this.idle.delete(listener.turn)
      this.table.delete(listener)
    }
    const claim = claimOf(receiver)
    if (!claim || claim.position <= seen) return
    this.newPositions.push(this.broker.queues.retry(receiver.inbox, claim, this.queue, false).position)
    this.claimants.delete(receiver)
  }

  onInboxChanged(receiver: Receiver): void {
    if (!claimOf(receiver)) this.claimants.delete(receiver)
    const listener = this.listeners.get(receiver)
    if (!listener) return
    this.idle.delete(listener.turn)
    if (receiver.inbox.size > 0) return
    this.idle.add(listener.turn, receiver)
    if (this.queue.size > 0) this.newlyIdle.add(receiver)
  }

  assignMessages(): void {
    if (this.newlyIdle.size + this.newPositions.length === 0) return
    for (const receiver of [...this.newlyIdle].sort((a, b) => a.participant.arrival - b.participant.arrival)) {
      const item = receiver.inbox.size === 0 && this.firstFor(receiver)
      if (item) this.assign(item, receiver)
    }
    this.newlyIdle.clear()
    for (const position of this.newPositions.splice(0).sort((a, b) => a - b)) {
      const item = this.queue.get(position)
      const receiver = item && find(this.idle, (one) => this.isFor(item, one))
      if (receiver) this.assign(item, receiver)
    }
  }

  private isFor({ id }: QueueItem, receiver: Receiver): boolean {
    return this.receiverSet.isFor(this.broker.messages.get(id), receiver)
  }

  private assign(item: QueueItem, receiver: Receiver): void {
    const listener = this.listeners.get(receiver)
    if (!listener) return
    this.idle.delete(listener.turn)
    listener.turn = this.broker.queues.claim(this.queue, item, receiver.inbox, { loop: listener.loop }).position
    this.table.save(listener)
    this.claimants.add(receiver)
  }
}

/**
 * Returns the receiver's claim, if it has one. A claim is made only into an empty inbox, so it is always the first
 * item.
 */
function claimOf({ inbox: { first } }: Receiver): QueueItem | undefined {
  return first?.claimedFrom === undefined ? undefined : first
}

function find<T>(items: Iterable<T>, fits: (item: T) => boolean): T | undefined {
  for (const item of items) if (fits(item)) return item
  return undefined
}
