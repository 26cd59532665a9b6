import { LIMITS } from '../../api/limits.js'
import { type RoleAssignment, type Fetch, inboxKeyOf } from '../../api/messaging.js'
import { Fifo } from '../../base/fifo.js'
import { MultiMap } from '../../base/multi-map.js'
import type { ChunkedMessage } from '../../machine/messaging/messaging.js'
import type { Account, ClientMemory } from '../client-memory.js'
import type { NodeReplica } from '../state-machine.js'

/** The bounds of one read. The message that reaches `length` is still returned whole. */
export const BATCH = { count: 512, length: 256 * 1024 }

/**
 * A hot standby gets few messages in each read. It fetches only while it has room, so a long answer would delay the
 * notice of its promotion. A primary's claims are read in full batches.
 */
const COPIES_PER_READ = 16

/** The estimated memory of a best-effort message beside its text, and of its slot in one cursor's queue. */
const CAST_BYTES = { message: 384, place: 48 }

export type InboxAddress = Pick<Fetch, 'lease' | 'inbox' | 'session'>

export const lengthOf = ({ parts, head }: ChunkedMessage): number =>
  parts.reduce((sum, { length }) => sum + length, head.work?.state?.length ?? 0)

const channelKeyOf = (session: string, channel: string): string => JSON.stringify([session, channel])

/**
 * A client's cursor on one inbox. Reliable messages are read from the replicated state. Best-effort messages are not
 * in that state, so the cursor queues them itself.
 */
export class InboxCursor {
  /** Called once, and then cleared, when there may be more to read. */
  onAvailable: (() => void) | undefined
  private readonly casts = new Fifo(lengthOf)
  private readonly account: Account

  constructor(
    private readonly replica: NodeReplica,
    memory: ClientMemory,
    readonly client: string,
    readonly address: InboxAddress,
  ) {
    this.account = memory.open('buffer', () => this.dropCasts())
  }

  /**
   * Returns the next items after the position `after`. A node that lags may return fewer items, or some that have since
   * been removed. Positions only rise, so no item is skipped or returned twice.
   */
  read(after: number): (ChunkedMessage | RoleAssignment)[] {
    const { machine } = this.replica
    const { lease, inbox } = this.address
    const found: (ChunkedMessage | RoleAssignment)[] = []
    const key = inboxKeyOf(lease, inbox)
    const isWorker = machine.workflows.views.isWorkerInbox(key)
    let maxCount = inbox.channel === undefined && !isWorker ? COPIES_PER_READ : BATCH.count
    if (!machine.hasLease(this.client, lease)) return found
    for (let length = 0, cursor = after; found.length < maxCount && length < BATCH.length;) {
      const next = isWorker
        ? machine.workflows.next(key, cursor)
        : (this.takeCast() ?? machine.messaging.next(lease, inbox, cursor))
      if (!next) break
      found.push(next)
      cursor = ('head' in next ? next.head : next).position ?? cursor
      if (!('head' in next)) continue
      length += lengthOf(next)
      if (next.head.work?.claimed) maxCount = BATCH.count
    }
    return found
  }

  /** Returns a stored message that an earlier read found, if it is still in the inbox. */
  readAgain({ id, position }: Pick<ChunkedMessage['head'], 'id' | 'position'>): ChunkedMessage | undefined {
    if (position === undefined) return undefined
    const found = this.replica.machine.messaging.next(this.address.lease, this.address.inbox, position - 1)
    return found && 'head' in found && found.head.position === position && found.head.id === id ? found : undefined
  }

  cast(message: ChunkedMessage, window: number): void {
    // Either charge may evict this cursor, which refunds whatever is in `casts` at that moment. So the order matters.
    this.account.add(CAST_BYTES.place)
    this.casts.push(message)
    this.account.add(CAST_BYTES.message + lengthOf(message), message)
    for (const dropped of this.casts.trim(window, LIMITS.windowBytes)) this.refund(dropped)
    this.notify()
  }

  dropCasts(): void {
    for (const message of this.casts.takeAll()) this.refund(message)
  }

  notify(): void {
    const { onAvailable } = this
    this.onAvailable = undefined
    onAvailable?.()
  }

  private takeCast(): ChunkedMessage | undefined {
    const message = this.casts.shift()
    if (!message) return undefined
    this.refund(message)
    this.account.progress()
    return message
  }

  private refund(message: ChunkedMessage): void {
    this.account.remove(CAST_BYTES.message + lengthOf(message), message)
    this.account.remove(CAST_BYTES.place)
  }
}

/** Tracks the cursors that are open on this node, and wakes them when their inboxes change. */
export class InboxCursors {
  private readonly byInbox = new MultiMap<string, InboxCursor>()
  private readonly byChannel = new MultiMap<string, InboxCursor>()
  /** The keys of the inboxes that have changed, and that have a cursor. */
  private readonly changed = new Set<string>()

  constructor(
    private readonly replica: NodeReplica,
    readonly memory: ClientMemory,
  ) {}

  /** Notes that the current entry has added something to an inbox. */
  noteChange(inbox: string): void {
    if (this.byInbox.has(inbox)) this.changed.add(inbox)
  }

  machineReplaced(): void {
    for (const inbox of this.byInbox.keys()) this.changed.add(inbox)
  }

  open(client: string, address: InboxAddress): InboxCursor {
    const inboxCursor = new InboxCursor(this.replica, this.memory, client, address)
    for (const [index, key] of this.indexKeysOf(address)) index.add(key, inboxCursor)
    return inboxCursor
  }

  close(inboxCursor: InboxCursor): void {
    inboxCursor.onAvailable = undefined
    inboxCursor.dropCasts()
    for (const [index, key] of this.indexKeysOf(inboxCursor.address)) index.delete(key, inboxCursor)
  }

  subscribersOf(session: string, channel: string): ReadonlySet<InboxCursor> {
    return this.byChannel.get(channelKeyOf(session, channel))
  }

  /** Wakes the cursors whose inboxes have changed. Call it after each entry, and after a snapshot is installed. */
  publish(): void {
    if (this.changed.size === 0) return
    for (const inbox of this.changed) for (const inboxCursor of this.byInbox.get(inbox)) inboxCursor.notify()
    this.changed.clear()
  }

  private indexKeysOf({ lease, inbox, session }: InboxAddress): [MultiMap<string, InboxCursor>, string][] {
    const places: ReturnType<InboxCursors['indexKeysOf']> = [[this.byInbox, inboxKeyOf(lease, inbox)]]
    if (session !== undefined && inbox.channel !== undefined)
      places.push([this.byChannel, channelKeyOf(session, inbox.channel)])
    return places
  }
}
