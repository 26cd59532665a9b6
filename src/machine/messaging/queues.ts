// The one delivery engine: offer, fenced claim, acknowledge, retry and park. Channels and groups decide when.
import { LIMITS } from '../../api/limits.js'
import { assertDefined } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import { SortedMap, SortedMultiMap } from '../../base/sorted-map.js'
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

type Notes = Pick<QueueItem, 'loop' | 'copy' | 'unmatched'>

export class MessageQueue extends SortedMap<QueueItem> {
  /** Of its messages and of what goes with them, in characters. */
  length = 0
  /** Called when acknowledged items have been removed in a later entry than their acknowledgement. */
  onShrunk: (() => void) | undefined

  constructor(readonly key: string) {
    super()
  }
}

export class MessageQueues {
  /** Hears on one node that an inbox has something new. It can change nothing. */
  observer: ((inbox: string) => void) | undefined
  private readonly table: Table<QueueItem>
  private readonly byKey = new Map<string, MessageQueue>()
  /** By the key of a queue: the position through which its items have been acknowledged, and have yet to be removed. */
  private readonly acknowledgements: Cleanup<{ through: number }>
  /** The long queues that have been closed and have yet to be emptied, each under a new key, since the old may be used again. */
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
    this.acknowledgements = cleanups.define('acknowledge', (key, { through }) => this.shrink(key, through))
    this.discards = cleanups.define('discard', (key) => this.empty(key))
    this.table = store.table<QueueItem>(
      'item',
      ({ position }) => position,
      (item) => this.track(this.open(this.restoredKeyOf(item)), item),
      ITEM_SIZING,
    )
  }

  /** A queue has no record. Its owner opens it again at a restore. */
  open(key: string): MessageQueue {
    return getOrAdd(this.byKey, key, () => new MessageQueue(key))
  }

  get(key: string): MessageQueue | undefined {
    return this.byKey.get(key)
  }

  /** Closes a queue and removes its items, those of a long one in later entries. */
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

  offer(queue: MessageQueue, id: number, since: number, notes?: Notes): QueueItem {
    return this.add(queue, { queue: queue.key, position: this.counters.next('fence'), id, since, ...notes })
  }

  /** It keeps its position. */
  move(from: MessageQueue, item: QueueItem, to: MessageQueue): void {
    this.replace(from, item, to, { ...item, queue: to.key })
  }

  /** Hands an item to one receiver, under a new fence. */
  claim(from: MessageQueue, item: QueueItem, inbox: MessageQueue, notes?: Notes): QueueItem {
    const { id, since, attempts, position: claimedFrom } = item
    const claim = {
      queue: inbox.key,
      position: this.counters.next('fence'),
      id,
      since,
      attempts,
      claimedFrom,
      ...notes,
    }
    return this.replace(from, item, inbox, claim)
  }

  /** Ends a claim without a result. Its message goes back to its old place, with `failed` one attempt older. */
  retry(inbox: MessageQueue, claim: QueueItem, to: MessageQueue, failed: boolean): QueueItem {
    const { id, since, claimedFrom } = claim
    const attempts = failed ? (claim.attempts ?? 0) + 1 : claim.attempts
    return this.replace(inbox, claim, to, {
      queue: to.key,
      position: assertDefined(claimedFrom, 'the claim'),
      id,
      since,
      attempts,
    })
  }

  park(inbox: MessageQueue, claim: QueueItem, to: MessageQueue, cause: Cause): QueueItem {
    const { id, since, claimedFrom, attempts = 0 } = claim
    const position = assertDefined(claimedFrom, 'the claim')
    return this.replace(inbox, claim, to, { queue: to.key, position, id, since, attempts: attempts + 1, ...cause })
  }

  /** Removes the items through a position, other than one that must end in another way. */
  acknowledge(inbox: MessageQueue, through: number, except?: QueueItem): void {
    let left = this.maxRemovedAtOnce
    for (let item = inbox.first; item && item.position <= through; item = inbox.above(item.position)) {
      if (left-- <= 0) {
        // Later items have higher positions, so a number beyond the last one must not cover them.
        const last = Math.min(through, this.counters.last('fence'))
        return this.acknowledgements.postpone(inbox.key, { through: Math.max(last, this.acknowledgedIn(inbox)) })
      }
      if (item !== except) this.remove(inbox, item)
    }
  }

  /** Items up to this position have been acknowledged, and must not be delivered again. */
  acknowledgedIn({ key }: MessageQueue): number {
    return this.acknowledgements.pending(key)?.through ?? 0
  }

  /** Removes the oldest until it has no more than this many, and is within the bytes of a window. */
  trim(queue: MessageQueue, count: number): void {
    for (let oldest; (oldest = queue.first) && (queue.size > count || queue.length >= LIMITS.windowBytes);)
      this.remove(queue, oldest)
  }

  /** Drops all but the last few items of an inbox, however many there are. */
  skipAllBut(inbox: MessageQueue, count: number): void {
    const skipped = inbox.takeLast(Infinity, count + 1)[count]
    if (skipped) this.acknowledge(inbox, skipped.position)
    if (this.acknowledgedIn(inbox) === 0) this.trim(inbox, count)
  }

  remove(queue: MessageQueue, item: QueueItem): void {
    this.work.spend(UNITS_PER_ITEM)
    queue.delete(item.position)
    queue.length -= this.messages.release(item.id).length + (item.copy?.state.length ?? 0)
    this.table.delete(item)
  }

  /** An ordinary acknowledgement or a short queue is dealt with at once, whatever else the entry has done. */
  private get maxRemovedAtOnce(): number {
    return this.work.allowance / UNITS_PER_ITEM
  }

  /** A claim stays, since only its result ends it. */
  private *shrink(key: string, through: number): Generator<undefined, undefined> {
    const queue = this.byKey.get(key)
    for (let item = queue?.first; queue && item && item.position <= through; item = queue.above(item.position)) {
      if (item.claimedFrom !== undefined) continue
      this.remove(queue, item)
      queue.onShrunk?.()
      yield
    }
  }

  private *empty(key: string): Generator<undefined, undefined> {
    const queue = this.open(key)
    for (let item; (item = queue.first); yield) this.remove(queue, item)
    this.byKey.delete(key)
  }

  /** An item's row names the queue that it was in, which may have been closed since. */
  private restoredKeyOf({ queue, position }: QueueItem): string {
    if (!this.restoredDiscards) {
      this.restoredDiscards = new SortedMultiMap()
      for (const { subject, details } of this.discards.all())
        this.restoredDiscards.addTo(details.key, details.through, subject)
    }
    return this.restoredDiscards.get(queue)?.above(position - 1) ?? queue
  }

  private replace(from: MessageQueue, old: QueueItem, to: MessageQueue, fresh: QueueItem): QueueItem {
    this.messages.hold(old.id)
    this.remove(from, old)
    this.add(to, fresh)
    this.messages.release(old.id)
    return fresh
  }

  private add(queue: MessageQueue, item: QueueItem): QueueItem {
    this.work.spend(UNITS_PER_ITEM)
    this.track(queue, item)
    this.table.save(item)
    this.observer?.(queue.key)
    return item
  }

  private track(queue: MessageQueue, item: QueueItem): void {
    queue.add(item.position, item)
    queue.length += this.messages.hold(item.id).length + (item.copy?.state.length ?? 0)
  }
}
