import type { WatchMessage } from '../../api/frames.js'
import { Fifo } from '../../base/fifo.js'
import { SortedList } from '../../base/sorted-list.js'

/** A message of events. The messages of a session form a chain, which all of its watchers share. */
export interface EventMessage {
  message: Extract<WatchMessage, { type: 'events' }>
  /** The message's length in characters of JSON, which is computed when the message is first sent. */
  length?: number
  publishedAt: number
  next?: EventMessage
}

/** Consecutive messages of one session's chain that a watcher has yet to be sent. */
interface Span<Watch> {
  watch: Watch
  first: EventMessage
  last: EventMessage
  order: number
}

interface DuePicture<Watch> {
  watch: Watch
  order: number
}

/**
 * What one watcher has yet to be sent. Events go in the order of the log. A picture shows the present state, so it goes
 * only when no event is waiting. A held reply goes after all events and pictures that were due before it.
 */
export class WatcherOutbox<Watch> {
  /** How many events are waiting. */
  eventCount = 0
  /** The watches whose clients have asked for the next page of a picture. No reply waits for these pages. */
  readonly continuations = new Set<Watch>()
  private readonly spans = new Fifo<Span<Watch>>()
  private newest: Span<Watch> | undefined
  private readonly pictures = new SortedList<DuePicture<Watch>>((a, b) => a.order - b.order)
  private readonly pictureByWatch = new Map<Watch, DuePicture<Watch>>()
  private readonly replies = new Fifo<{ send: () => void; order: number }>()
  private lastOrder = 0

  get spanCount(): number {
    return this.spans.size
  }

  get replyCount(): number {
    return this.replies.size
  }

  /** The watch whose picture is the next thing to send, if no event or reply goes before it. */
  get nextPicture(): Watch | undefined {
    const { first } = this.pictures
    const isNext = first && this.spans.size === 0 && first.order < (this.replies.first?.order ?? Infinity)
    return isNext ? first.watch : undefined
  }

  get oldestEventAt(): number {
    return this.spans.first?.first.publishedAt ?? Infinity
  }

  /** Whether a new reply must be held, because it would overtake an event, a picture or another reply. */
  get holdsReplies(): boolean {
    return this.spans.size + this.pictures.size + this.replies.size > 0
  }

  get isEmpty(): boolean {
    return !this.holdsReplies && this.continuations.size === 0
  }

  addEvents(watch: Watch, first: EventMessage, last: EventMessage, eventCount: number): void {
    const { newest } = this
    this.eventCount += eventCount
    // The newest span is extended where possible, so a watcher of one session needs one span however far behind it is.
    if (newest?.watch === watch && newest.order === this.lastOrder && newest.last.next === first) newest.last = last
    else this.spans.push((this.newest = { watch, first, last, order: ++this.lastOrder }))
  }

  addPicture(watch: Watch): void {
    if (this.pictureByWatch.has(watch)) return
    const picture = { watch, order: ++this.lastOrder }
    this.pictureByWatch.set(watch, picture)
    this.pictures.add(picture)
  }

  /** Drops the watch's waiting picture, and its request for the next page of one. */
  dropPicture(watch: Watch): void {
    const picture = this.pictureByWatch.get(watch)
    if (picture) this.pictures.delete(picture)
    this.pictureByWatch.delete(watch)
    this.continuations.delete(watch)
  }

  addReply(send: () => void): void {
    this.replies.push({ send, order: ++this.lastOrder })
  }

  takeReply(): (() => void) | undefined {
    const { replies, spans, pictures } = this
    const firstDue = Math.min(spans.first?.order ?? Infinity, pictures.first?.order ?? Infinity)
    return replies.first && replies.first.order < firstDue ? replies.shift()?.send : undefined
  }

  takeEvents(): { watch: Watch; events: EventMessage } | undefined {
    const span = this.spans.first
    if (!span) return undefined
    const { watch, first: events } = span
    if (events !== span.last && events.next) span.first = events.next
    else this.spans.shift()
    // The finished span is released, because it would keep every later message of its chain in memory.
    if (this.spans.size === 0) this.newest = undefined
    this.eventCount -= events.message.events.length
    return { watch, events }
  }

  takePicture(): Watch | undefined {
    const watch = this.pictures.first?.watch
    if (watch) this.dropPicture(watch)
    return watch
  }

  dropReplies(): void {
    this.replies.takeAll()
  }

  /** Drops the waiting events, and returns the watches that have missed some. */
  dropEvents(): Watch[] {
    this.eventCount = 0
    this.newest = undefined
    return this.spans.takeAll().map(({ watch }) => watch)
  }
}
