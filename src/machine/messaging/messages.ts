import type { Addressing } from '../../api/channels.js'
import { type Body, maxBodyCharacters } from '../../api/messaging.js'
import { traceFieldOf } from '../../api/traceparent.js'
import { assertDefined } from '../../base/assert.js'
import { ShardedMap } from '../../base/sharded-map.js'
import type { Counters } from '../core/counters.js'
import type { Settings } from '../core/settings.js'
import type { MemoryBudget } from '../memory/budget.js'
import { MESSAGE_SIZING, messageBytes, PART_SIZING } from '../memory/messaging-sizes.js'
import { sumOf, textBytes } from '../memory/sizing.js'
import { ROW_BYTES, type Store, type Table } from '../store.js'
import { type Cost, Quotas, type Source } from './quotas.js'
import type { Message, MessageDraft } from './rows.js'
import { bodyTooLarge, OVERHEAD_BYTES, Uploads } from './uploads.js'

/**
 * Stores messages and counts the references to each. A queue item or a blocked send is a reference, and a message is
 * deleted with its last reference. The counts are not stored, because a restore rebuilds them from those rows.
 */
export class Messages {
  readonly uploads: Uploads
  readonly quotas: Quotas
  private readonly table: Table<Message>
  private readonly byId = new ShardedMap<number, { message: Message; references: number }>()
  private ownBytes = 0

  constructor(
    store: Store,
    private readonly counters: Counters,
    settings: Settings,
    memory: MemoryBudget,
  ) {
    this.quotas = new Quotas(settings, memory, () => this.bytes)
    this.uploads = new Uploads(store, counters)
    this.table = store.table<Message>(
      'message',
      ({ id }) => id,
      (message) => this.track(message),
      MESSAGE_SIZING,
    )
  }

  get size(): number {
    return this.byId.size
  }

  get bytes(): number {
    return this.ownBytes + this.uploads.bytes
  }

  /**
   * Returns what storing the message would add, given the size of its queue items. `bytes` leaves out the uploaded
   * parts of the body, which are stored already.
   */
  costOf(draft: MessageDraft, itemsBytes: number): Cost & { bytesWithParts: number } {
    const bytes = ROW_BYTES + messageBytes(draft) + itemsBytes
    const parts = draft.upload === undefined ? 0 : sumOf(this.uploads.textsOf(draft.upload), textBytes)
    return { length: draft.text.length, bytes, bytesWithParts: bytes + parts }
  }

  /** Throws LIMIT unless there is room for one more leading part of a body. */
  checkPart(source: Source, lease: number | null, text: string): void {
    const cost = { length: text.length, bytes: ROW_BYTES + PART_SIZING.bytesOf({ text }) }
    this.quotas.checkPart(source, cost, this.uploads.openLengthOf(lease))
  }

  /** Checks the size of a body and returns a draft of its message. Nothing is stored yet. */
  draft(
    lease: number | null,
    origin: string,
    { text, bytes, upload }: Body,
    { to, echo, sentAt, traceparent }: Addressing = {},
  ): MessageDraft {
    const length = text.length + (upload === undefined ? 0 : this.uploads.lengthOf(lease, upload))
    if (length > maxBodyCharacters(bytes === true)) throw bodyTooLarge()
    return { origin, text, length, bytes, upload, to, echo, sentAt, ...traceFieldOf(traceparent) }
  }

  /**
   * Stores a message with one reference, which the caller must remove once it has queued the message. Ids come from the
   * counter of fences, so a cluster that is restored from a backup repeats none.
   */
  add(draft: MessageDraft): Message {
    if (draft.upload !== undefined) this.uploads.close(draft.upload)
    const message = { id: this.counters.next('fence'), ...draft }
    this.track(message).references++
    this.table.save(message)
    return message
  }

  get(id: number): Message {
    return assertDefined(this.byId.get(id), 'the message').message
  }

  hasOneReference(id: number): boolean {
    return this.byId.get(id)?.references === 1
  }

  addReference(id: number): Message {
    const entry = assertDefined(this.byId.get(id), 'the message')
    entry.references++
    return entry.message
  }

  removeReference(id: number): Message {
    const entry = assertDefined(this.byId.get(id), 'the message')
    const { message } = entry
    if (--entry.references > 0) return message
    this.byId.delete(id)
    this.table.delete(message)
    this.ownBytes -= message.text.length + OVERHEAD_BYTES
    if (message.reserved) this.quotas.charge(message.reserved, -1)
    if (message.upload !== undefined) this.uploads.deleteParts(message.upload)
    return message
  }

  partsOf({ upload, text }: Message): string[] {
    return upload === undefined ? [text] : [...this.uploads.textsOf(upload), text]
  }

  private track(message: Message): { references: number } {
    const entry = { message, references: 0 }
    this.byId.set(message.id, entry)
    this.ownBytes += message.text.length + OVERHEAD_BYTES
    if (message.reserved) this.quotas.charge(message.reserved, 1)
    return entry
  }
}
