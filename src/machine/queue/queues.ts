// The one delivery engine: offer, fenced claim, acknowledge, retry and park. Channels and groups decide when.
import { present } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import { Ranked } from '../../base/ranked.js'
import { LIMITS } from '../../wire/limits.js'
import type { Counters } from '../counters.js'
import { ITEM_SIZING } from '../memory/mail-sizes.js'
import type { Store, Table } from '../store.js'
import type { Messages } from './messages.js'

/** A message's place in one queue. It never changes: a move makes a new one. */
export interface Item {
  queue: string
  /** No two items share one. That of a claim is its fence. */
  position: number
  id: number
  /** The log time at which it was offered. */
  since: number
  /** How many have failed. */
  attempts?: number
  /** A claim's position before it was made, which it has again if it is given back. */
  claimedFrom?: number
  /** What its receiver needs beside the message. */
  loop?: number
  copy?: { slot: number; state: string }
  /** Why it is parked. */
  cause?: string
  /** The size of a long cause that a handler gave. The memory estimate may not read the cause itself. */
  causeBytes?: number
}

export type Cause = Required<Pick<Item, 'cause'>> & Pick<Item, 'causeBytes'>

type Notes = Pick<Item, 'loop' | 'copy'>

export class Queue extends Ranked<Item> {
  /** Of its messages and of what goes with them, in characters. */
  length = 0

  constructor(readonly key: string) {
    super()
  }
}

export class Queues {
  /** Hears on one node that an inbox has something new. It can change nothing. */
  observer: ((inbox: string) => void) | undefined
  private readonly table: Table<Item>
  private readonly byKey = new Map<string, Queue>()

  constructor(
    store: Store,
    private readonly counters: Counters,
    private readonly messages: Messages,
  ) {
    this.table = store.table<Item>(
      'item',
      ({ position }) => position,
      (item) => this.track(this.open(item.queue), item),
      ITEM_SIZING,
    )
  }

  /** A queue has no record. Its owner opens it again at a restore. */
  open(key: string): Queue {
    return getOrAdd(this.byKey, key, () => new Queue(key))
  }

  get(key: string): Queue | undefined {
    return this.byKey.get(key)
  }

  /** With all that is in it. */
  close(queue: Queue): void {
    for (let item; (item = queue.first);) this.remove(queue, item)
    this.byKey.delete(queue.key)
  }

  offer(queue: Queue, id: number, since: number, notes?: Notes): Item {
    return this.add(queue, { queue: queue.key, position: this.counters.next('fence'), id, since, ...notes })
  }

  /** It keeps its position. */
  move(from: Queue, item: Item, to: Queue): void {
    this.replace(from, item, to, { ...item, queue: to.key })
  }

  /** Hands an item to one receiver, under a new fence. */
  claim(from: Queue, item: Item, inbox: Queue, notes?: Notes): Item {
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
  retry(inbox: Queue, claim: Item, to: Queue, failed: boolean): Item {
    const { id, since, claimedFrom } = claim
    const attempts = failed ? (claim.attempts ?? 0) + 1 : claim.attempts
    return this.replace(inbox, claim, to, {
      queue: to.key,
      position: present(claimedFrom, 'the claim'),
      id,
      since,
      attempts,
    })
  }

  park(inbox: Queue, claim: Item, to: Queue, cause: Cause): Item {
    const { id, since, claimedFrom, attempts = 0 } = claim
    const position = present(claimedFrom, 'the claim')
    return this.replace(inbox, claim, to, { queue: to.key, position, id, since, attempts: attempts + 1, ...cause })
  }

  /** Removes the items through a position, other than one that must end in another way. */
  acknowledge(inbox: Queue, through: number, except?: Item): void {
    for (let item = inbox.first; item && item.position <= through; item = inbox.above(item.position)) {
      if (item !== except) this.remove(inbox, item)
    }
  }

  /** Removes the oldest until it has no more than this many, and is within the bytes of a window. */
  trim(queue: Queue, count: number): void {
    for (let oldest; (oldest = queue.first) && (queue.size > count || queue.length >= LIMITS.windowBytes);)
      this.remove(queue, oldest)
  }

  remove(queue: Queue, item: Item): void {
    queue.delete(item.position)
    queue.length -= this.messages.release(item.id).length + (item.copy?.state.length ?? 0)
    this.table.delete(item)
  }

  private replace(from: Queue, old: Item, to: Queue, fresh: Item): Item {
    this.messages.hold(old.id)
    this.remove(from, old)
    this.add(to, fresh)
    this.messages.release(old.id)
    return fresh
  }

  private add(queue: Queue, item: Item): Item {
    this.track(queue, item)
    this.table.save(item)
    this.observer?.(queue.key)
    return item
  }

  private track(queue: Queue, item: Item): void {
    queue.add(item.position, item)
    queue.length += this.messages.hold(item.id).length + (item.copy?.state.length ?? 0)
  }
}
