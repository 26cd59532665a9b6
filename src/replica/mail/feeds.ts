import { getOrAdd } from '../../base/collections.js'
import { Fifo } from '../../base/fifo.js'
import type { Machine } from '../../machine/machine.js'
import type { Letter } from '../../machine/mail.js'
import { LIMITS } from '../../wire/limits.js'
import { type Appointment, type Fetch, inboxKeyOf } from '../../wire/mail.js'
import type { Account, ClientMemory } from '../client-memory.js'
import type { Replica } from '../replica.js'

/** The bounds of one read. The message that reaches `length` is still returned whole. */
export const BATCH = { count: 512, length: 256 * 1024 }

/**
 * A hot standby gets few messages in each read. It fetches only while it has room, so a long answer would delay the
 * notice of its promotion.
 */
const COPIES_PER_LOOK = 16

/** The estimated memory of a best-effort message beside its text, and of its slot in one cursor's queue. */
const CAST_BYTES = { message: 384, place: 48 }

export type Address = Pick<Fetch, 'lease' | 'inbox' | 'session'>

export const lengthOf = ({ parts, head }: Letter): number =>
  parts.reduce((sum, { length }) => sum + length, head.work?.state.length ?? 0)

const channelKeyOf = (session: string, channel: string): string => JSON.stringify([session, channel])

/**
 * One client's cursor on one inbox. Reliable messages are read from the replicated state. Best-effort messages are not
 * in that state, so the cursor queues them itself.
 */
export class Feed {
  /** Called once, and then cleared, when there may be more to read. */
  onNews: (() => void) | undefined
  private readonly casts = new Fifo(lengthOf)
  private readonly account: Account

  constructor(
    private readonly replica: Replica,
    memory: ClientMemory,
    readonly client: string,
    readonly address: Address,
  ) {
    this.account = memory.open('buffer', () => this.dropCasts())
  }

  /**
   * Returns the next items after the position `after`. A node that lags may return fewer items, or some that have since
   * been removed. Positions only rise, so no item is skipped or returned twice.
   */
  look(after: number): (Letter | Appointment)[] {
    const { machine } = this.replica
    const { lease, inbox } = this.address
    const found: (Letter | Appointment)[] = []
    const key = inboxKeyOf(lease, inbox)
    const isWorker = machine.workflows.parts.workers.get(key) !== undefined
    const most = inbox.channel === undefined && !isWorker ? COPIES_PER_LOOK : BATCH.count
    if (!machine.hasLease(this.client, lease)) return found
    for (let length = 0, cursor = after; found.length < most && length < BATCH.length;) {
      const next = isWorker
        ? machine.workflows.next(key, cursor)
        : (this.takeCast() ?? machine.mail.next(lease, inbox, cursor))
      if (!next) break
      found.push(next)
      cursor = ('head' in next ? next.head : next).position ?? cursor
      if ('head' in next) length += lengthOf(next)
    }
    return found
  }

  /** Returns a stored message that an earlier read found, if it is still in the inbox. */
  readAgain({ id, position }: Pick<Letter['head'], 'id' | 'position'>): Letter | undefined {
    if (position === undefined) return undefined
    const found = this.replica.machine.mail.next(this.address.lease, this.address.inbox, position - 1)
    return found && 'head' in found && found.head.position === position && found.head.id === id ? found : undefined
  }

  cast(letter: Letter, window: number): void {
    // Either charge may evict this cursor, which refunds whatever is in `casts` at that moment. So the order matters.
    this.account.add(CAST_BYTES.place)
    this.casts.push(letter)
    this.account.add(CAST_BYTES.message + lengthOf(letter), letter)
    for (const dropped of this.casts.trim(window, LIMITS.windowBytes)) this.refund(dropped)
    this.notify()
  }

  dropCasts(): void {
    for (const letter of this.casts.takeAll()) this.refund(letter)
  }

  notify(): void {
    const { onNews } = this
    this.onNews = undefined
    onNews?.()
  }

  private takeCast(): Letter | undefined {
    const letter = this.casts.shift()
    if (!letter) return undefined
    this.refund(letter)
    this.account.progress()
    return letter
  }

  private refund(letter: Letter): void {
    this.account.remove(CAST_BYTES.message + lengthOf(letter), letter)
    this.account.remove(CAST_BYTES.place)
  }
}

/** Tracks the cursors that are open on this node, and wakes them when their inboxes change. */
export class Feeds {
  private readonly byInbox = new Map<string, Set<Feed>>()
  private readonly byChannel = new Map<string, Set<Feed>>()
  private readonly changed = new Set<Set<Feed>>()
  private machine: Machine

  constructor(
    private readonly replica: Replica,
    readonly memory: ClientMemory,
  ) {
    this.machine = this.observe()
  }

  open(client: string, address: Address): Feed {
    const feed = new Feed(this.replica, this.memory, client, address)
    for (const [index, key] of this.placesOf(address)) getOrAdd(index, key, () => new Set<Feed>()).add(feed)
    return feed
  }

  close(feed: Feed): void {
    feed.onNews = undefined
    feed.dropCasts()
    for (const [index, key] of this.placesOf(feed.address)) {
      const feeds = index.get(key)
      if (feeds?.delete(feed) && feeds.size === 0) index.delete(key)
    }
  }

  tunedTo(session: string, channel: string): Set<Feed> | undefined {
    return this.byChannel.get(channelKeyOf(session, channel))
  }

  /** Wakes the cursors whose inboxes have changed. Call it after each entry, and after a snapshot is installed. */
  publish(): void {
    if (this.replica.machine !== this.machine) {
      this.machine = this.observe()
      for (const feeds of this.byInbox.values()) this.changed.add(feeds)
    }
    if (this.changed.size === 0) return
    for (const feeds of this.changed) for (const feed of feeds) feed.notify()
    this.changed.clear()
  }

  private observe(): Machine {
    const { machine } = this.replica
    machine.mail.engine.queues.observer = (inbox) => {
      const feeds = this.byInbox.get(inbox)
      if (feeds) this.changed.add(feeds)
    }
    return machine
  }

  private placesOf({ lease, inbox, session }: Address): [Map<string, Set<Feed>>, string][] {
    const places: ReturnType<Feeds['placesOf']> = [[this.byInbox, inboxKeyOf(lease, inbox)]]
    if (session !== undefined && inbox.channel !== undefined)
      places.push([this.byChannel, channelKeyOf(session, inbox.channel)])
    return places
  }
}
