import { getOrAdd } from '../base/collections.js'
import type { Qualities } from '../wire/channels.js'
import type { WatchMessage } from '../wire/frames.js'
import { recipeOf } from '../wire/recipes.js'
import { enabledChanges, type SessionEvent, type SessionPicture } from '../wire/views.js'
import type { Connection } from './connection.js'

export type SessionListener = (event: SessionEvent) => void

type EventOf<Type> = SessionEvent & { type: Type }
type Running = SessionPicture['running'][number]

const keyOf = ({ fence, action }: Running): string => `${fence} ${action}`

/** A session as this client last heard of it. */
export class Watch {
  readonly listeners = new Set<SessionListener>()
  readonly enabled = new Map<string, EventOf<'enabled'>>()
  actions: string[] = []
  channels = new Map<string, Qualities>()
  /** The entry that the picture is of, once there is one. */
  index: number | undefined
  private readonly participants = new Map<string, EventOf<'joined'>>()
  private readonly running = new Map<string, EventOf<'started'>>()
  private exists = false

  onMessage(message: WatchMessage): void {
    const events = message.type === 'events' ? message.events : this.changesTo(message.picture)
    this.index = message.index
    if (message.type === 'picture') {
      const { actions, exists } = message.picture
      // A recipe's session vanishes whenever it is idle, and is never closed for good.
      if (this.exists && !exists && !recipeOf(message.session)) events.push({ type: 'closed' })
      this.actions = actions
      this.channels = new Map(message.picture.channels)
      this.exists = exists
    }
    for (const event of events) {
      this.note(event)
      for (const listener of this.listeners) listener(event)
    }
  }

  /** For a listener that comes after the picture. */
  asEvents(): SessionEvent[] {
    return [...this.participants.values(), ...this.running.values(), ...this.enabled.values()]
  }

  /** What must have happened since. Whatever began and also ended in that time goes unheard. */
  private changesTo({ enabled, participants, running }: SessionPicture): SessionEvent[] {
    const roles = new Map(participants.map(({ name, role }) => [name, role]))
    const keys = new Set(running.map(keyOf))
    const left = [...this.participants.values()].filter(({ name, role }) => roles.get(name) !== role)
    const joined = participants.filter(({ name, role }) => this.participants.get(name)?.role !== role)
    const finished = [...this.running.values()].filter((grant) => !keys.has(keyOf(grant)))
    const started = running.filter((grant) => !this.running.has(keyOf(grant)))
    return [
      ...finished.map((grant) => ({ ...grant, type: 'finished', outcome: 'unknown' }) as const),
      ...left.map((participant) => ({ ...participant, type: 'left' }) as const),
      ...joined.map((participant) => ({ ...participant, type: 'joined' }) as const),
      ...started.map((grant) => ({ ...grant, type: 'started' }) as const),
      ...enabledChanges([...this.enabled.values()], enabled),
    ]
  }

  private note(event: SessionEvent): void {
    if (event.type === 'enabled') this.enabled.set(event.action, { ...event, type: event.type })
    else if (event.type === 'disabled') this.enabled.delete(event.action)
    else if (event.type === 'joined') this.participants.set(event.name, { ...event, type: event.type })
    else if (event.type === 'left') this.participants.delete(event.name)
    else if (event.type === 'started') this.running.set(keyOf(event), event)
    else if (event.type === 'finished') this.running.delete(keyOf(event))
    else this.exists = false
  }
}

/** The sessions that a client follows, each once however many listen. */
export class Watches {
  private readonly sessions = new Map<string, Watch>()

  constructor(private readonly connection: Connection) {}

  add(session: string, listener: SessionListener): { watch: Watch; stop: () => void } {
    const watch = getOrAdd(this.sessions, session, () => new Watch())
    if (watch.listeners.size === 0) this.ask(session, watch)
    watch.listeners.add(listener)
    const stop = (): void => {
      if (!watch.listeners.delete(listener) || watch.listeners.size > 0) return
      this.sessions.delete(session)
      this.connection.node?.send({ type: 'unwatch', session })
    }
    return { watch, stop }
  }

  onMoved(): void {
    for (const [session, watch] of this.sessions) this.ask(session, watch)
  }

  onMessage(message: WatchMessage): void {
    const watch = this.sessions.get(message.session)
    // Events before the first picture were meant for an earlier watch of the same session.
    if (message.type === 'picture' || watch?.index !== undefined) watch?.onMessage(message)
  }

  private ask(session: string, { index = 0 }: Watch): void {
    this.connection.node?.send({ type: 'watch', session, since: index })
  }
}
