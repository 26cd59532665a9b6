// What a client that watches a session receives: a picture of the session, and then the events that change it.
import type { Qualities } from './views/messaging.js'

/** Who has asked for an action. */
interface Requester {
  action: string
  participant: string | null
  label: string | null
  /** The client's name, or its address if it gave none. It is null at cluster version 1, and so is `since`. */
  client: string | null
  /** When the action was granted or, in the event `delayed`, when it began to wait, as an ISO 8601 time. */
  since: string | null
}

/** What a watcher keeps of a session. `enabled` lists the actions that the marking allows, and who may ask. */
export interface SessionPicture {
  exists: boolean
  actions: string[]
  enabled: { action: string; roles: string[] | null }[]
  participants: { name: string; role: string | null }[]
  running: (Requester & { fence: number })[]
  channels: [name: string, qualities: Qualities][]
}

/** The parts of a picture that can grow without bound. */
export type PictureLists = Pick<SessionPicture, 'participants' | 'running'>

export const NO_SESSION: SessionPicture = {
  exists: false,
  actions: [],
  enabled: [],
  participants: [],
  running: [],
  channels: [],
}

export type SessionEvent =
  | ({ type: 'enabled' | 'disabled' } & SessionPicture['enabled'][number])
  | ({ type: 'started' } & SessionPicture['running'][number])
  /** The outcome is `unknown` if the action ended while the watcher was reconnecting. */
  | ({ type: 'finished'; outcome: 'finish' | 'rollback' | 'park' | 'unknown' } & SessionPicture['running'][number])
  | ({ type: 'joined' | 'left' } & SessionPicture['participants'][number])
  /** A request has begun to wait for a rate or a cooldown, which will take at least `delayMs`. */
  | ({ type: 'delayed'; delayMs: number } & Requester)
  | { type: 'closed' }

export function enabledChanges(before: SessionPicture['enabled'], after: SessionPicture['enabled']): SessionEvent[] {
  const onlyIn = (list: typeof before, other: typeof before, type: 'enabled' | 'disabled'): SessionEvent[] => {
    const others = new Set(other.map(({ action }) => action))
    return list.filter(({ action }) => !others.has(action)).map(({ action, roles }) => ({ type, action, roles }))
  }
  return [...onlyIn(before, after, 'disabled'), ...onlyIn(after, before, 'enabled')]
}
