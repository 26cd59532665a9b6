import { present } from '../../base/assert.js'
import { ShardedMap } from '../../base/sharded-map.js'
import type { Addressing } from '../../wire/channels.js'
import { PetrelError } from '../../wire/errors.js'
import { type Body, type Label, mostCharacters } from '../../wire/mail.js'
import type { Counters } from '../counters.js'
import type { Settings } from '../settings.js'
import type { Store, Table } from '../store.js'
import { bodyTooLarge, OVERHEAD_BYTES, Uploads } from './uploads.js'

/** It never changes, and is stored once however many queues hold it. */
export interface Message extends Label, Addressing, Body {
  /** Of the whole body, in characters. */
  length: number
}

export type Draft = Omit<Message, 'id'>

/** The stored messages. One goes when the last holder lets go of it. */
export class Messages {
  readonly uploads: Uploads
  private readonly table: Table<Message>
  private readonly byId = new ShardedMap<number, { message: Message; holders: number }>()
  private ownBytes = 0

  constructor(
    store: Store,
    private readonly counters: Counters,
    private readonly settings: Settings,
  ) {
    this.uploads = new Uploads(store, counters)
    this.table = store.table<Message>(
      'message',
      ({ id }) => id,
      (message) => this.track(message),
    )
  }

  get size(): number {
    return this.byId.size
  }

  get bytes(): number {
    return this.ownBytes + this.uploads.bytes
  }

  /** Handlers may go as far again, since only their commits can empty a store that publishers have filled. */
  checkRoom(length: number, forHandler = false): void {
    const { messageBytes } = this.settings.limits
    if (this.bytes + length <= messageBytes * (forHandler ? 2 : 1)) return
    throw new PetrelError('LIMIT', `the cluster has its ${messageBytes} bytes for messages in use`)
  }

  /** Checks a body, and changes nothing. */
  draft(
    lease: number | null,
    origin: string,
    { text, bytes, upload }: Body,
    { to, echo, sentAt }: Addressing = {},
  ): Draft {
    const length = text.length + (upload === undefined ? 0 : this.uploads.lengthOf(lease, upload))
    if (length > mostCharacters(bytes === true)) throw bodyTooLarge()
    return { origin, text, length, bytes, upload, to, echo, sentAt }
  }

  /** The caller holds it, and must let go. Ids come from the counter of fences, so a restored cluster repeats none. */
  add(draft: Draft): Message {
    if (draft.upload !== undefined) this.uploads.close(draft.upload)
    const message = { id: this.counters.next('fence'), ...draft }
    this.track(message).holders++
    this.table.save(message)
    return message
  }

  get(id: number): Message {
    return present(this.byId.get(id), 'the message').message
  }

  hold(id: number): Message {
    const entry = present(this.byId.get(id), 'the message')
    entry.holders++
    return entry.message
  }

  release(id: number): Message {
    const entry = present(this.byId.get(id), 'the message')
    const { message } = entry
    if (--entry.holders > 0) return message
    this.byId.delete(id)
    this.table.delete(message)
    this.ownBytes -= message.text.length + OVERHEAD_BYTES
    if (message.upload !== undefined) this.uploads.deleteParts(message.upload)
    return message
  }

  partsOf({ upload, text }: Message): string[] {
    return upload === undefined ? [text] : [...this.uploads.textsOf(upload), text]
  }

  private track(message: Message): { holders: number } {
    const entry = { message, holders: 0 }
    this.byId.set(message.id, entry)
    this.ownBytes += message.text.length + OVERHEAD_BYTES
    return entry
  }
}
