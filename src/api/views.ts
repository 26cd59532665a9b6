import type { Qualities } from './channels.js'
import type { MemoryView } from './memory.js'
import type { Params, Protocol } from './protocol.js'

export interface SessionSummary extends Pick<SessionView, 'overrides' | 'closing'> {
  name: string
  protocol: string
  participants: number
  holders: number
  waiters: number
}

export interface RequestView {
  action: string
  /** Null for a client that asked without enrolling. */
  participant: string | null
  label: string | null
  /** Null once a parked or owned grant has outlived its lease. */
  lease: number | null
  /** How many times over the action starts: a semaphore's permits. */
  count: number
  owner: string | null
}

/** An action that a grant holds, and how that action ends if the grant is aborted or revoked. */
export interface HeldAction {
  session: string
  action: string
  onAbort: 'rollback' | 'finish' | 'park'
}

/** One action of a grant. A grant that holds several actions of one session is listed once for each. */
export interface HolderView extends RequestView {
  fence: number
  parked: boolean
  revoked: boolean
  /** What the same grant holds in other sessions. Sessions that the reader's token does not cover are left out. */
  alsoHolds: HeldAction[]
}

/** One waiter anywhere in the cluster, and who stands in its way. */
export interface WaitView {
  /** The same request has the same id among the `blockers`. */
  id: string
  label: string | null
  lease: number
  asks: { session: string; action: string; participant: string | null; count: number }[]
  blockedBy: string
  /** Grants that it waits for, which have a fence, or a waiter that holds it back. At most the oldest few. */
  blockers: (RequestView & { id: string; session: string; fence: number | null; parked: boolean })[]
}

/** What a watcher keeps of a session. `enabled` lists the actions that the marking allows, and who may ask. */
export interface SessionPicture {
  exists: boolean
  actions: string[]
  enabled: { action: string; roles: string[] | null }[]
  participants: { name: string; role: string | null }[]
  running: { action: string; participant: string | null; label: string | null; fence: number }[]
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
  /** `unknown`: it ended while the watcher was reconnecting. */
  | ({ type: 'finished'; outcome: 'finish' | 'rollback' | 'park' | 'unknown' } & SessionPicture['running'][number])
  | ({ type: 'joined' | 'left' } & SessionPicture['participants'][number])
  | { type: 'closed' }

export interface SessionView {
  name: string
  protocol: string
  /** The protocol as the session runs it, with its params filled in. */
  definition: Protocol
  /** False until every role has once reached its `min`. */
  started: boolean
  /** The params that `session set` has changed. */
  overrides: Params
  /** It has been closed, and goes when its revoked grants have ended. */
  closing: boolean
  marking: Record<string, number>
  participants: { name: string; role: string | null }[]
  holders: HolderView[]
  /** In the order in which they are considered. */
  waiters: (RequestView & { blockedBy: string })[]
}

/** The full lengths of a session's lists, for a reader that has fetched only the start of each. */
export interface SessionCounts {
  participants: number
  holders: number
  waiters: number
  /** For each action that has any: how many of its grants are running, and how many are parked. */
  actions: Record<string, { running: number; parked: number }>
}

export function enabledChanges(before: SessionPicture['enabled'], after: SessionPicture['enabled']): SessionEvent[] {
  const onlyIn = (list: typeof before, other: typeof before, type: 'enabled' | 'disabled'): SessionEvent[] => {
    const others = new Set(other.map(({ action }) => action))
    return list.filter(({ action }) => !others.has(action)).map(({ action, roles }) => ({ type, action, roles }))
  }
  return [...onlyIn(before, after, 'disabled'), ...onlyIn(after, before, 'enabled')]
}

export interface MemberView {
  id: string
  endpoint: string
  voter: boolean
}

/** Counts since the node started. */
export interface Traffic {
  operations: number
  /** The entries with operations that it has committed as the leader, and the time that they took in all. */
  commits: number
  commitMs: number
}

/** How often its watchdog has restarted or replaced a node, and the last occasion. */
export interface Recoveries {
  count: number
  at: number
  reason: string
}

export interface Vitals {
  diskStalled: boolean
  /** How often it has found committed entries that conflict, since it started. Any means that writes were lost. */
  conflicts: number
  traffic: Traffic
  /** Of the whole cluster. */
  counts: Record<'sessions' | 'leases' | 'waiters' | 'runs' | 'incidents', number>

  memory: MemoryView
  recoveries: Recoveries | null
}

export interface NodeStatus {
  id: string
  role: 'leader' | 'candidate' | 'follower' | 'learner'
  term: number
  applied: number
  /** Null if it was not asked for. */
  stateHash: string | null
  /** The members whose state hash was not this node's when they last compared. */
  differsFrom: string[]
  /** The newest that this node can run, and the one that the cluster has turned on. */
  version: number
  clusterVersion: number
  members: MemberView[]
  vitals: Vitals
}
