import { PetrelError } from '../api/errors.js'
import type { WatchMessage } from '../api/frames.js'
import { LIMITS } from '../api/limits.js'
import { enabledChanges, type SessionEvent, type SessionPicture } from '../api/pictures.js'
import { getOrAdd } from '../base/collections.js'
import { SortedList } from '../base/sorted-list.js'
import type { ListPosition } from '../machine/core/listing.js'
import { type PictureMode, readPictureLists, WHOLE_PICTURE_LENGTH } from './reading/pictures.js'
import { type EventMessage, WatcherOutbox } from './reading/watcher-outbox.js'
import type { NodeReplica } from './state-machine.js'

/** An entry with more events than this sends them in several messages. */
const EVENTS_PER_MESSAGE = 256

/**
 * `perStep` is how much one watcher is sent before the next has its turn. `perMessage` is the fixed cost of a message,
 * beside its length.
 */
const WORK = { perStep: 64 * 1024, perMessage: 64 }

/**
 * Limits how far a watcher may fall behind. Past the limit its waiting events are dropped, and it is sent new pictures,
 * as after a reconnection. That happens when the watcher is both `events` and `ms` behind. It also happens when all
 * watchers together hold more than `spans` runs of events, and this watcher holds more than its share.
 */
export const MAX_BEHIND = { events: 1024, ms: 5000, spans: 500_000 }

/**
 * A watcher is disconnected when more replies than this would wait behind its events and pictures. Its waiting pictures
 * need no bound of their own, since each of its watches has at most one.
 */
export const MAX_HELD_REPLIES = 10_000

const COULD_NOT_SEND = 'the node could not compute what a watch is owed; its log says why'

/** A receiver of session watches, such as a WebSocket connection or an HTTP event stream. */
export interface SessionWatcher {
  send(message: WatchMessage): void
  /** Called when the watcher has missed a message and must be disconnected. Its watches have already ended. */
  fail(error: PetrelError): void
}

interface Watch {
  subscriber: Subscriber
  session: string
  mode: PictureMode
  /** The index of the last entry that the client had seen when it began this watch. */
  since: number
  /** A unique number, which orders watches that have the same `since`. */
  serial: number
  ended: boolean
  /** Where the next page of the watch's picture begins, if there is another page. */
  rest?: ListPosition
}

interface Subscriber {
  watcher: SessionWatcher
  watches: Map<string, Watch>
  outbox: WatcherOutbox<Watch>
}

/** A session, with the watches that have had its picture and get its events. */
interface Watched {
  watches: Set<Watch>
  enabled: SessionPicture['enabled']
  newest?: EventMessage
}

/**
 * Serves the session watches of this node's clients. A watch gets a picture, which is the session's current state, and
 * then the events of each later entry. Applying an entry only queues what is due. The read scheduler then sends it,
 * over as many turns as that takes.
 */
export class SessionWatches {
  private readonly sessions = new Map<string, Watched>()
  private readonly subscribers = new Map<SessionWatcher, Subscriber>()
  /** The events of the entry that is being applied, by session. */
  private readonly events = new Map<string, SessionEvent[]>()
  /** The sessions whose watchers need a new picture, to learn of new actions or channel qualities. */
  private readonly fresh = new Set<string>()
  /**
   * The watches whose clients have seen entries that this node has not applied. They wait until it has, because a
   * picture now would take those clients back in time.
   */
  private readonly early = new SortedList<Watch>((a, b) => a.since - b.since || a.serial - b.serial)
  /** The subscribers that have a step waiting in the scheduler. */
  private readonly scheduled = new Set<Subscriber>()
  private spanCount = 0
  private lastSerial = 0
  private isMachineReplaced = false

  constructor(private readonly replica: NodeReplica) {}

  watches(session: string): boolean {
    return this.sessions.has(session)
  }

  changed(session: string, event?: SessionEvent): void {
    const events = getOrAdd(this.events, session, () => [])
    if (event) events.push(event)
  }

  redefined(session: string): void {
    this.changed(session)
    this.fresh.add(session)
  }

  machineReplaced(): void {
    this.isMachineReplaced = true
  }

  add(watcher: SessionWatcher, session: string, since: number, mode: PictureMode = 'whole'): void {
    const subscriber = getOrAdd(this.subscribers, watcher, (): Subscriber => {
      return { watcher, watches: new Map(), outbox: new WatcherOutbox() }
    })
    const { watches, outbox } = subscriber
    if (watches.has(session)) return
    if (watches.size === LIMITS.watches) throw new PetrelError('LIMIT', `a client may watch ${LIMITS.watches} sessions`)
    const watch = { subscriber, session, mode, since, serial: ++this.lastSerial, ended: false }
    watches.set(session, watch)
    if (since > this.replica.applied) return this.early.add(watch)
    outbox.addPicture(watch)
    this.schedule(subscriber)
  }

  /** Queues the next page of a picture. The watcher asks for each page, so a slow watcher is never flooded. */
  continuePicture(watcher: SessionWatcher, session: string): void {
    const watch = this.subscribers.get(watcher)?.watches.get(session)
    if (!watch?.rest) return
    watch.subscriber.outbox.continuations.add(watch)
    this.schedule(watch.subscriber)
  }

  remove(watcher: SessionWatcher, session: string): void {
    const watch = this.subscribers.get(watcher)?.watches.get(session)
    if (!watch) return
    watch.ended = true
    watch.subscriber.watches.delete(session)
    watch.subscriber.outbox.dropPicture(watch)
    this.early.delete(watch)
    this.suspend(watch)
  }

  removeAll(watcher: SessionWatcher): void {
    const subscriber = this.subscribers.get(watcher)
    if (!subscriber) return
    for (const session of subscriber.watches.keys()) this.remove(watcher, session)
    this.dropEvents(subscriber)
    subscriber.outbox.dropReplies()
    this.subscribers.delete(watcher)
  }

  /** Ends every watch with an error. */
  failAll(error: PetrelError): void {
    for (const watcher of [...this.subscribers.keys()]) {
      this.removeAll(watcher)
      watcher.fail(error)
    }
    // With no watcher left, this discards the unsent events, which would otherwise follow a later watcher's picture.
    this.publish()
  }

  /** Calls `send` once the watcher has been sent all events and pictures that are due now, which is usually at once. */
  afterEvents(watcher: SessionWatcher, send: () => void): void {
    const outbox = this.subscribers.get(watcher)?.outbox
    if (!outbox?.holdsReplies) return send()
    if (outbox.replyCount < MAX_HELD_REPLIES) return outbox.addReply(send)
    this.removeAll(watcher)
    const problem = `more than ${MAX_HELD_REPLIES} replies are waiting behind what this client's watches are owed`
    watcher.fail(new PetrelError('LIMIT', problem))
  }

  /**
   * Queues what watchers are owed. Call it after each entry, and after a snapshot, which sends everyone a new picture.
   */
  publish(): void {
    const { applied } = this.replica
    if (!this.isMachineReplaced && this.events.size === 0 && this.early.size === 0) return
    const due = new Set<Subscriber>()
    const resendPicture = (watch: Watch): void => {
      watch.subscriber.outbox.addPicture(watch)
      due.add(watch.subscriber)
    }
    if (this.isMachineReplaced) {
      this.isMachineReplaced = false
      for (const { watches } of this.sessions.values()) watches.forEach(resendPicture)
      this.sessions.clear()
    }
    for (const [session, events] of this.events) this.queueEvents(session, events, due)
    this.events.clear()
    for (const session of this.fresh) this.sessions.get(session)?.watches.forEach(resendPicture)
    this.fresh.clear()
    for (let watch; (watch = this.early.first) && watch.since <= applied; this.early.delete(watch)) resendPicture(watch)
    const now = this.replica.readScheduler.clock.now()
    for (const subscriber of due) {
      if (this.isTooFarBehind(subscriber, now)) this.skipToPictures(subscriber)
      this.schedule(subscriber)
    }
  }

  private queueEvents(session: string, events: SessionEvent[], due: Set<Subscriber>): void {
    const watched = this.sessions.get(session)
    if (!watched) return
    const { applied: index, readScheduler } = this.replica
    const enabled = this.replica.machine.views.enabled(session)
    const closed = events.at(-1)?.type === 'closed' ? events.splice(-1) : []
    const all = [...events, ...enabledChanges(watched.enabled, enabled), ...closed]
    watched.enabled = enabled
    if (all.length === 0) return
    const publishedAt = readScheduler.clock.now()
    const chain = (at: number): EventMessage => {
      const message = { type: 'events', session, index, events: all.slice(at, at + EVENTS_PER_MESSAGE) } as const
      const link = { message, publishedAt }
      if (watched.newest) watched.newest.next = link
      return (watched.newest = link)
    }
    const first = chain(0)
    let last = first
    for (let at = EVENTS_PER_MESSAGE; at < all.length; at += EVENTS_PER_MESSAGE) last = chain(at)
    for (const watch of watched.watches) {
      const { outbox } = watch.subscriber
      this.spanCount -= outbox.spanCount
      outbox.addEvents(watch, first, last, all.length)
      this.spanCount += outbox.spanCount
      due.add(watch.subscriber)
    }
  }

  private isTooFarBehind({ outbox }: Subscriber, now: number): boolean {
    const { events, ms, spans } = MAX_BEHIND
    if (outbox.eventCount > events && now - outbox.oldestEventAt > ms) return true
    return this.spanCount > spans && outbox.spanCount * this.scheduled.size > spans
  }

  private skipToPictures(subscriber: Subscriber): void {
    for (const watch of this.dropEvents(subscriber)) {
      if (watch.ended) continue
      this.suspend(watch)
      subscriber.outbox.addPicture(watch)
    }
  }

  private dropEvents({ outbox }: Subscriber): Watch[] {
    this.spanCount -= outbox.spanCount
    return outbox.dropEvents()
  }

  /** Stops the events of a watch until it has been sent a new picture. */
  private suspend(watch: Watch): void {
    const watches = this.sessions.get(watch.session)?.watches
    if (watches?.delete(watch) && watches.size === 0) this.sessions.delete(watch.session)
  }

  private schedule(subscriber: Subscriber): void {
    if (subscriber.outbox.isEmpty || this.scheduled.has(subscriber)) return
    this.scheduled.add(subscriber)
    const { readScheduler } = this.replica
    if (subscriber.outbox.nextPicture?.mode === 'whole') readScheduler.addIndivisible(() => this.step(subscriber, true))
    else readScheduler.add(subscriber, () => this.step(subscriber, false))
  }

  /**
   * Sends a watcher some of what it is owed, and returns the work done. Only a step that was scheduled as indivisible
   * may send a whole picture. Any other step ends when it comes to one.
   */
  private step(subscriber: Subscriber, isIndivisible: boolean): number {
    const { watcher, outbox } = subscriber
    let work = 0
    try {
      while (work < WORK.perStep && !outbox.isEmpty && this.subscribers.get(watcher) === subscriber) {
        if (!isIndivisible && outbox.nextPicture?.mode === 'whole') break
        work += WORK.perMessage + this.sendNext(subscriber)
      }
    } catch (error) {
      this.removeAll(watcher)
      const isRefusal = error instanceof PetrelError
      watcher.fail(isRefusal ? error : new PetrelError('UNAVAILABLE', COULD_NOT_SEND))
      if (!isRefusal) throw error
      // A whole picture is refused only after it has been read up to its bound, so that work is counted.
      if (isIndivisible) work += WHOLE_PICTURE_LENGTH
    } finally {
      this.scheduled.delete(subscriber)
    }
    if (this.subscribers.get(watcher) === subscriber) this.schedule(subscriber)
    return work
  }

  /** Sends one message, and returns the work that it took. */
  private sendNext({ watcher, outbox }: Subscriber): number {
    const reply = outbox.takeReply()
    reply?.()
    if (reply) return 0
    this.spanCount -= outbox.spanCount
    const next = outbox.takeEvents()
    this.spanCount += outbox.spanCount
    if (next) {
      const { watch, events } = next
      if (watch.ended) return 0
      watcher.send(events.message)
      return (events.length ??= JSON.stringify(events.message).length)
    }
    const picture = outbox.takePicture()
    if (picture) return this.sendPicture(picture)
    const [continued] = outbox.continuations
    return continued && outbox.continuations.delete(continued) ? this.sendNextPage(continued) : 0
  }

  private sendPicture(watch: Watch): number {
    const { session, subscriber } = watch
    const head = this.replica.machine.views.pictureHead(session)
    const { lists, work, about } = this.readLists(watch, [])
    getOrAdd(this.sessions, session, () => ({ watches: new Set(), enabled: head.enabled })).watches.add(watch)
    subscriber.watcher.send({ ...about, picture: { ...head, ...lists } })
    return work + JSON.stringify(head).length
  }

  private sendNextPage(watch: Watch): number {
    if (!watch.rest) return 0
    const { lists, work, about } = this.readLists(watch, watch.rest)
    watch.subscriber.watcher.send({ ...about, picture: lists, continued: true })
    return work
  }

  private readLists(watch: Watch, after: ListPosition) {
    const { applied: index, readScheduler } = this.replica
    const { lists, rest, work } = readPictureLists(this.replica.machine.views, readScheduler.clock, watch, after)
    watch.rest = rest
    const about = { type: 'picture', session: watch.session, index, more: rest && true } as const
    return { lists, work, about }
  }
}
