import { LIMITS } from '../../api/limits.js'
import { assertDefined } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import { SortedMap, SortedMultiMap } from '../../base/sorted-map.js'
import type { ChangeFeed } from '../change-feed.js'
import type { Cleanup, Cleanups } from '../core/cleanups.js'
import type { Counters } from '../core/counters.js'
import type { WorkLimit } from '../core/work-limit.js'
import { ITEM_SIZING } from '../memory/messaging-sizes.js'
import type { Store, Table } from '../store.js'
import { discardedKeyOf } from './keys.js'
import type { Messages } from './messages.js'
import type { QueueItem, Cause } from './rows.js'

/** Adding an item to a queue, or removing one, takes this much of an entry's work limit. */
const UNITS_PER_ITEM = 0.25
/** Removing this many items costs no more than the record that would leave them to a later entry. */
const ALWAYS_REMOVED_AT_ONCE = 4

type ItemDetails = Pick<QueueItem, 'loop' | 'copy' | 'unmatched'>

/** The items of one queue, in order of position. */
export class MessageQueue extends SortedMap<QueueItem> {
  /** The total length of the queue's messages, and of the states that go with standbys' copies, in characters. */
  length = 0
  /** Called when acknowledged items have been removed in a later entry than their acknowledgement. */
  onAcknowledgedRemoved: (() => void) | undefined

  constructor(readonly key: string) {
    super()
  }
}

/**
 * Stores the items of all queues, and provides the steps of delivery: offering, claiming, acknowledging, retrying and
 * parking. Channels and groups decide when each step is taken.
 */
export class MessageQueues {
  readonly feed: ChangeFeed
  private readonly table: Table<QueueItem>
  private readonly byKey = new Map<string, MessageQueue>()
  /** The cleanups that remove acknowledged items, by the key of their queue. `through` is the acknowledged position. */
  private readonly acknowledgements: Cleanup<{ through: number }>
  /**
   * The cleanups that empty long queues after they have been closed. Each such queue gets a new key, because its old
   * key may be used again at once.
   */
  private readonly discards: Cleanup<{ key: string; through: number }>
  /** The new keys of the discards that were restored, by their old key and then by `through`. */
  private restoredDiscards: SortedMultiMap<string, string> | undefined

  constructor(
    store: Store,
    private readonly counters: Counters,
    private readonly messages: Messages,
    private readonly work: WorkLimit,
    cleanups: Cleanups,
  ) {
    this.feed = store.feed
    this.acknowledgements = cleanups.define('acknowledge', (key, { through }) => this.removeAcknowledged(key, through))
    this.discards = cleanups.define('discard', (key) => this.discardItems(key))
    this.table = store.table<QueueItem>(
      'item',
      ({ position }) => position,
      (item) => this.track(this.open(this.restoredKeyOf(item)), item),
      ITEM_SIZING,
    )
  }

  /**
   * Returns the queue with this key, and creates it if needed. A queue has no row, so its owner opens it again at a
   * restore.
   */
  open(key: string): MessageQueue {
    return getOrAdd(this.byKey, key, () => new MessageQueue(key))
  }

  get(key: string): MessageQueue | undefined {
    return this.byKey.get(key)
  }

  /** Closes a queue and removes its items. The items of a long queue are removed by a cleanup, over several entries. */
  close(queue: MessageQueue): void {
    const { key } = queue
    this.byKey.delete(key)
    if (queue.size <= (this.work.isOverrun ? ALWAYS_REMOVED_AT_ONCE : this.maxRemovedAtOnce)) {
      for (let item; (item = queue.first);) this.remove(queue, item)
      return
    }
    const through = this.counters.last('fence')
    const discarded = discardedKeyOf(key, through)
    this.byKey.set(discarded, queue)
    this.discards.start(discarded, { key, through })
  }

  /** Adds a message at the end of a queue. */
  offer(queue: MessageQueue, id: number, since: number, details?: ItemDetails): QueueItem {
    return this.add(queue, { queue: queue.key, position: this.counters.next('fence'), id, since, ...details })
  }

  /** Moves an item to another queue. The item keeps its position, so older messages stay ahead of newer ones. */
  move(from: MessageQueue, item: QueueItem, to: MessageQueue): void {
    this.replace(from, item, to, { ...item, queue: to.key })
  }

  /** Moves an item to one receiver's inbox as a claim. The claim has a new position, which is its fence. */
  claim(from: MessageQueue, item: QueueItem, inbox: MessageQueue, details?: ItemDetails): QueueItem {
    const { id, since, attempts, suspect, position: claimedFrom } = item
    const claim = {
      queue: inbox.key,
      position: this.counters.next('fence'),
      id,
      since,
      attempts,
      claimedFrom,
      ...(suspect && { suspect }),
      ...details,
    }
    return this.replace(from, item, inbox, claim)
  }

  /** Ends a claim without a result, and returns its message to the position that it had. `failed` counts an attempt. */
  retry(inbox: MessageQueue, claim: QueueItem, to: MessageQueue, failed: boolean, suspect = claim.suspect): QueueItem {
    const { id, since, claimedFrom } = claim
    const attempts = failed ? (claim.attempts ?? 0) + 1 : claim.attempts
    return this.replace(inbox, claim, to, {
      queue: to.key,
      position: assertDefined(claimedFrom, 'the claim'),
      id,
      since,
      attempts,
      ...(suspect && { suspect }),
    })
  }

  /** Ends a claim whose last attempt has failed, and moves its message to a queue of parked messages. */
  park(inbox: MessageQueue, claim: QueueItem, to: MessageQueue, cause: Cause): QueueItem {
    const { id, since, claimedFrom, attempts = 0 } = claim
    const position = assertDefined(claimedFrom, 'the claim')
    return this.replace(inbox, claim, to, { queue: to.key, position, id, since, attempts: attempts + 1, ...cause })
  }

  /** Removes an inbox's items up to a position, and leaves them to a cleanup if there are very many. */
  acknowledge(inbox: MessageQueue, through: number): void {
    let left = this.maxRemovedAtOnce
    for (let item = inbox.first; item && item.position <= through; item = inbox.above(item.position)) {
      if (left-- <= 0) {
        // A client may name a position that has not been issued yet. The cleanup must not use that position, or it
        // would remove items that are added after this acknowledgement.
        const last = Math.min(through, this.counters.last('fence'))
        return this.acknowledgements.postpone(inbox.key, { through: Math.max(last, this.acknowledgedIn(inbox)) })
      }
      this.remove(inbox, item)
    }
  }

  /**
   * Returns the position up to which a cleanup has yet to remove acknowledged items, which must not be delivered again.
   */
  acknowledgedIn({ key }: MessageQueue): number {
    return this.acknowledgements.pending(key)?.through ?? 0
  }

  /** Removes the oldest items until the queue has at most `count` items and is shorter than `LIMITS.windowBytes`. */
  trim(queue: MessageQueue, count: number): void {
    for (let oldest; (oldest = queue.first) && (queue.size > count || queue.length >= LIMITS.windowBytes);)
      this.remove(queue, oldest)
  }

  /** Drops all but the last `count` items of an inbox. A cleanup removes them if there are very many. */
  skipAllBut(inbox: MessageQueue, count: number): void {
    const skipped = inbox.takeLast(Infinity, count + 1)[count]
    if (skipped) this.acknowledge(inbox, skipped.position)
    if (this.acknowledgedIn(inbox) === 0) this.trim(inbox, count)
  }

  remove(queue: MessageQueue, item: QueueItem): void {
    this.work.spend(UNITS_PER_ITEM)
    queue.delete(item.position)
    queue.length -= this.messages.removeReference(item.id).length + (item.copy?.state.length ?? 0)
    this.table.delete(item)
  }

  /**
   * The most items that an acknowledgement or a closing removes at once. The bound does not depend on the work that the
   * entry has done, so ordinary operations never need a cleanup.
   */
  private get maxRemovedAtOnce(): number {
    return this.work.allowance / UNITS_PER_ITEM
  }

  /** Removes acknowledged items one at a time. A claim is left in the inbox, because only its result ends it. */
  private *removeAcknowledged(key: string, through: number): Generator<undefined, undefined> {
    const queue = this.byKey.get(key)
    for (let item = queue?.first; queue && item && item.position <= through; item = queue.above(item.position)) {
      if (item.claimedFrom !== undefined) continue
      this.remove(queue, item)
      queue.onAcknowledgedRemoved?.()
      yield
    }
  }

  private *discardItems(key: string): Generator<undefined, undefined> {
    const queue = this.open(key)
    for (let item; (item = queue.first); yield) this.remove(queue, item)
    this.byKey.delete(key)
  }

  /**
   * Returns the key of the queue into which an item is restored. The item's row still names its original queue, which
   * may have been closed and given a new key since.
   */
  private restoredKeyOf({ queue, position }: QueueItem): string {
    if (!this.restoredDiscards) {
      this.restoredDiscards = new SortedMultiMap()
      for (const { subject, details } of this.discards.all())
        this.restoredDiscards.addTo(details.key, details.through, subject)
    }
    return this.restoredDiscards.get(queue)?.above(position - 1) ?? queue
  }

  private replace(from: MessageQueue, old: QueueItem, to: MessageQueue, fresh: QueueItem): QueueItem {
    this.messages.addReference(old.id)
    this.remove(from, old)
    this.add(to, fresh)
    this.messages.removeReference(old.id)
    return fresh
  }

  private add(queue: MessageQueue, item: QueueItem): QueueItem {
    this.work.spend(UNITS_PER_ITEM)
    this.track(queue, item)
    this.table.save(item)
    this.feed.inboxChanged(queue.key)
    return item
  }

  private track(queue: MessageQueue, item: QueueItem): void {
    queue.add(item.position, item)
    queue.length += this.messages.addReference(item.id).length + (item.copy?.state.length ?? 0)
  }
}
