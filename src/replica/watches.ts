import { getOrAdd } from '../base/collections.js'
import type { Machine } from '../machine/machine.js'
import type { SessionObserver } from '../machine/sessions/directory.js'
import { PetrelError } from '../wire/errors.js'
import type { WatchMessage } from '../wire/frames.js'
import { LIMITS } from '../wire/limits.js'
import { enabledChanges, type SessionEvent, type SessionPicture } from '../wire/views.js'
import type { Replica } from './replica.js'

interface Watched<Watcher> {
  watchers: Set<Watcher>
  enabled: SessionPicture['enabled']
}

/** Tells this node's clients what happens in the sessions that they watch: a picture, and then each entry's events. */
export class Watches<Watcher> implements SessionObserver {
  private readonly sessions = new Map<string, Watched<Watcher>>()
  private readonly byWatcher = new Map<Watcher, Set<string>>()
  private readonly events = new Map<string, SessionEvent[]>()
  /** Sessions whose watchers have yet to learn their actions, or the qualities of their channels. */
  private readonly fresh = new Set<string>()
  /** Watches whose clients have seen more than this node has applied. A picture now would take them backwards. */
  private early: { watcher: Watcher; session: string; since: number }[] = []
  private machine: Machine

  constructor(
    private readonly replica: Replica,
    private readonly send: (watcher: Watcher, message: WatchMessage) => void,
  ) {
    this.machine = replica.machine
    this.machine.observe(this)
  }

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

  add(watcher: Watcher, session: string, since: number): void {
    const own = getOrAdd(this.byWatcher, watcher, () => new Set<string>())
    if (own.has(session)) return
    if (own.size === LIMITS.watches) throw new PetrelError('LIMIT', `a client may watch ${LIMITS.watches} sessions`)
    own.add(session)
    if (since > this.replica.applied) this.early.push({ watcher, session, since })
    else this.begin(watcher, session)
  }

  remove(watcher: Watcher, session: string): void {
    this.byWatcher.get(watcher)?.delete(session)
    this.early = this.early.filter((watch) => watch.watcher !== watcher || watch.session !== session)
    const watched = this.sessions.get(session)
    watched?.watchers.delete(watcher)
    if (watched?.watchers.size === 0) this.sessions.delete(session)
  }

  removeAll(watcher: Watcher): void {
    this.early = this.early.filter((watch) => watch.watcher !== watcher)
    for (const session of this.byWatcher.get(watcher) ?? []) this.remove(watcher, session)
    this.byWatcher.delete(watcher)
  }

  /** Call after each entry, and after a snapshot, whose events nobody has seen. */
  publish(): void {
    const { machine, applied: index } = this.replica
    if (machine !== this.machine) {
      this.machine = machine
      machine.observe(this)
      for (const session of this.sessions.keys()) this.repaint(session)
    }
    for (const [session, events] of this.events) {
      const watched = this.sessions.get(session)
      if (!watched) continue
      const enabled = machine.views.enabled(session)
      const closed = events.at(-1)?.type === 'closed' ? events.splice(-1) : []
      const all = [...events, ...enabledChanges(watched.enabled, enabled), ...closed]
      watched.enabled = enabled
      if (all.length === 0) continue
      for (const watcher of watched.watchers) this.send(watcher, { type: 'events', session, index, events: all })
    }
    this.events.clear()
    for (const session of this.fresh) this.repaint(session)
    this.fresh.clear()
    if (this.early.length === 0) return
    for (const { watcher, session, since } of this.early) if (since <= index) this.begin(watcher, session)
    this.early = this.early.filter(({ since }) => since > index)
  }

  private repaint(session: string): void {
    for (const watcher of this.sessions.get(session)?.watchers ?? []) this.begin(watcher, session)
  }

  private begin(watcher: Watcher, session: string): void {
    const picture = this.machine.views.picture(session)
    const watchers = (this.sessions.get(session)?.watchers ?? new Set<Watcher>()).add(watcher)
    this.sessions.set(session, { watchers, enabled: picture.enabled })
    this.send(watcher, { type: 'picture', session, index: this.replica.applied, picture })
  }
}
