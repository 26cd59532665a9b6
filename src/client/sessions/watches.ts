import type { WatchMessage } from '../../api/frames.js'
import { enabledChanges, type PictureLists, type SessionEvent, type SessionPicture } from '../../api/pictures.js'
import { recipeOf } from '../../api/recipes.js'
import type { Qualities } from '../../api/views/messaging.js'
import { getOrAdd } from '../../base/collections.js'
import type { Connection } from '../connection/connection.js'

export type SessionListener = (event: SessionEvent) => void

type EventOf<Type> = SessionEvent & { type: Type }
type Running = SessionPicture['running'][number]

const keyOf = ({ fence, action }: Running): string => `${fence} ${action}`
const leaving = (participant: EventOf<'joined'>): SessionEvent => ({ ...participant, type: 'left' })

/**
 * The client's copy of one session's state. A node first sends the whole state (the `picture` message, possibly in
 * pages), and then events. After a reconnection the whole state comes again, and the watch turns the differences into
 * events.
 */
export class Watch {
  readonly listeners = new Set<SessionListener>()
  /** These are called whenever the whole state has arrived, even if it implies no event. */
  readonly stateListeners = new Set<() => void>()
  readonly enabled = new Map<string, EventOf<'enabled'>>()
  actions: string[] = []
  channels = new Map<string, Qualities>()
  /** The log index that the copy reflects, or undefined until the first state has arrived. */
  index: number | undefined
  private readonly participants = new Map<string, EventOf<'joined'>>()
  private readonly running = new Map<string, EventOf<'started'>>()
  /** While the state arrives in pages, this holds what the client knew before and no page has confirmed yet. */
  private unconfirmed: { participants: Set<string>; running: Set<string> } | undefined
  private exists = false

  onMessage(message: WatchMessage): void {
    this.index = message.index
    if (message.type === 'events') return this.emit(message.events, true)
    if (!message.continued)
      this.unconfirmed = { participants: new Set(this.participants.keys()), running: new Set(this.running.keys()) }
    const events = this.changesTo(message.picture, !message.more)
    if (!message.continued) {
      const { actions, exists, enabled, channels } = message.picture
      events.push(...enabledChanges([...this.enabled.values()], enabled))
      this.actions = actions
      this.channels = new Map(channels)
      // A recipe's session is removed whenever it is idle, which does not count as being closed.
      if (this.exists && !exists && !recipeOf(message.session)) events.push({ type: 'closed' })
      this.exists = exists
    }
    this.emit(events)
    if (!message.more) for (const listener of this.stateListeners) listener()
  }

  /** Returns the present state as events, for a listener that is added after the state has arrived. */
  asEvents(): SessionEvent[] {
    return [...this.participants.values(), ...this.running.values(), ...this.enabled.values()]
  }

  /**
   * Returns the events that one page of the state implies. Only the last page can show that something has ended.
   * Anything that both began and ended since the client last heard is never reported.
   */
  private changesTo({ participants, running }: PictureLists, isLastPage: boolean): SessionEvent[] {
    const { unconfirmed } = this
    const joined = participants.filter(({ name, role }) => this.participants.get(name)?.role !== role)
    const started = running.filter((grant) => !this.running.has(keyOf(grant)))
    for (const { name } of participants) unconfirmed?.participants.delete(name)
    for (const grant of running) unconfirmed?.running.delete(keyOf(grant))
    const [finished, gone] = isLastPage ? this.takeUnconfirmed() : [[], []]
    const inOtherRoles = joined.flatMap(({ name }) => this.participants.get(name) ?? [])
    return [
      ...finished,
      ...gone,
      ...inOtherRoles.map(leaving),
      ...joined.map((participant) => ({ ...participant, type: 'joined' }) as const),
      ...started.map((grant) => ({ ...grant, type: 'started' }) as const),
    ]
  }

  /** Returns the events that end every grant and enrolment which no page has confirmed. */
  private takeUnconfirmed(): [finished: SessionEvent[], left: SessionEvent[]] {
    const { running = [], participants = [] } = this.unconfirmed ?? {}
    this.unconfirmed = undefined
    const finished = [...running].flatMap((key) => this.running.get(key) ?? [])
    return [
      finished.map((grant) => ({ ...grant, type: 'finished', outcome: 'unknown' })),
      [...participants].flatMap((name) => this.participants.get(name) ?? []).map(leaving),
    ]
  }

  /**
   * Returns the events that a listener must get before this one, so that nothing ends that has not begun and nobody
   * joins twice:
   * 1. The first page of the state arrives, and a running grant is due on the second page.
   * 2. The grant ends, and its `finished` event arrives before that page.
   * 3. The listener has not heard of the grant, so it is first given a `started` event.
   */
  private causesOf(event: SessionEvent): SessionEvent[] {
    const { unconfirmed } = this
    if (!unconfirmed) return []
    if (event.type === 'closed') return this.takeUnconfirmed().flat()
    if (event.type === 'finished' && !this.running.has(keyOf(event))) {
      const { action, participant, label, fence, client, since } = event
      return [{ type: 'started', action, participant, label, fence, client, since }]
    }
    if (event.type !== 'joined' && event.type !== 'left') return []
    unconfirmed.participants.delete(event.name)
    const known = this.participants.get(event.name)
    if (event.type === 'joined') return known ? [leaving(known)] : []
    return known ? [] : [{ ...event, type: 'joined' }]
  }

  private emit(events: SessionEvent[], areLive = false): void {
    for (const event of events) {
      if (areLive && this.unconfirmed) this.emit(this.causesOf(event))
      this.note(event)
      for (const listener of this.listeners) listener(event)
    }
  }

  private note(event: SessionEvent): void {
    if (event.type === 'enabled') this.enabled.set(event.action, { ...event, type: event.type })
    else if (event.type === 'disabled') this.enabled.delete(event.action)
    else if (event.type === 'joined') this.participants.set(event.name, { ...event, type: event.type })
    else if (event.type === 'left') this.participants.delete(event.name)
    else if (event.type === 'started') this.running.set(keyOf(event), event)
    else if (event.type === 'finished') this.running.delete(keyOf(event))
    else if (event.type === 'closed') this.exists = false
  }
}

/** The sessions that a client watches. Each is watched once, however many listeners it has. */
export class Watches {
  private readonly sessions = new Map<string, Watch>()

  constructor(private readonly connection: Connection) {}

  add(session: string, listener: SessionListener): { watch: Watch; stop: () => void } {
    const watch = getOrAdd(this.sessions, session, () => new Watch())
    if (watch.listeners.size === 0) this.sendWatch(session, watch)
    watch.listeners.add(listener)
    const stop = (): void => {
      if (!watch.listeners.delete(listener) || watch.listeners.size > 0) return
      this.sessions.delete(session)
      this.connection.node?.send({ type: 'unwatch', session })
    }
    return { watch, stop }
  }

  onMoved(): void {
    for (const [session, watch] of this.sessions) this.sendWatch(session, watch)
  }

  onMessage(message: WatchMessage): void {
    const { session } = message
    const watch = this.sessions.get(session)
    const isPicture = message.type === 'picture'
    // Events and later pages that arrive before the first page of the state were meant for an earlier watch of the same
    // session.
    if (!watch || (watch.index === undefined && (!isPicture || message.continued))) return
    if (isPicture && message.more) this.connection.node?.send({ type: 'watch', session, since: 0, page: 'next' })
    watch.onMessage(message)
  }

  private sendWatch(session: string, { index = 0 }: Watch): void {
    this.connection.node?.send({ type: 'watch', session, since: index, page: 'first' })
  }
}
