import type { Params } from '../../api/protocol.js'
import type { Recipe } from '../../api/recipes.js'
import type { Marking } from '../../petri/net.js'

// These are stored as JSON and hashed, so every key is always present: a key added later would change their order.

export interface ProtocolRow {
  digest: string
  definition: string
}

export interface SessionRow {
  name: string
  source: { digest: string } | { recipe: Recipe; params: Params }
  /** Set by an operator, over the params of the source. */
  overrides: Params
  marking: Marking
  /** Every role has once reached its minimum. */
  started: boolean
  closing: boolean
  rounds: Round[]
}

/** Where a round-robin action stands. */
export interface Round {
  action: string
  /** The seat that it served last. */
  served: number
  /** Later seats wait for the next round. Null while nobody waits for that one. */
  lastSeat: number | null
}

export interface Participant {
  session: string
  name: string
  role: string | null
  lease: number
  /** The number of the operation that enrolled it. */
  seq: number
  arrival: number
}

/** How long a waiter may hold back requests that could start. */
export interface Patience {
  spanMs: number
  leftMs: number
  /** Set while it is running out. */
  due: number | null
  /** Requests that arrived up to here may pass. */
  passThrough: number
}

/** One of the actions that a request names. */
export interface RequestPart {
  session: string
  action: string
  participant: string | null
  count: number
}

/**
 * Somebody who holds or waits: either a participant, by its name, or a client, by its lease. A participant's requests
 * are indexed under its client's lease as well.
 */
export type Actor = string | number

export type Ending = 'finish' | 'rollback' | 'abort'

export interface Request {
  lease: number
  seq: number
  parts: RequestPart[]
  label: string | null
  owner: string | null
  /** With an owner: the name of the token that asked. Under another, the same name is another owner. */
  ownerToken: string | null
  /** Finish as soon as it starts. */
  fire: boolean
  /** `done` has started and finished. It is kept only until its client confirms that it knows. */
  state: 'waiting' | 'held' | 'parked' | 'done'
  arrival: number
  /** Set while it waits. */
  wait: Wait | null
  fence: number
  /** Set while it is held. */
  hold: Hold | null
}

export interface Wait {
  /** The last fence issued before it arrived. Grants up to this one are older than the request. */
  fenceAtArrival: number
  /** Its place in a round-robin: the arrival of its participant, or without one of its lease. */
  seat: number
  /** When its `together` group became complete, which also names the group. */
  groupArrival: number | null
  /** The sessions in which a later request has passed it, up to two. */
  passedIn: string[]
  patience: Patience | null
}

export interface Hold {
  /** An owned grant whose lease has ended, or that has ended itself and waits for its `predecessors`. */
  orphaned: boolean
  /** The recalls of earlier holders under its owner's name. Until they are confirmed, its tokens must not move. */
  predecessors: string[]
  /** What it was before this request took it over, and is again if the request is cancelled. */
  inheritedFrom: 'parked' | 'owned' | null
  revokedAs: Ending | null
  /** When `maxHold` revokes it or, once it is revoked, when its tokens move regardless. */
  due: number | null
  /**
   * How an operator has chosen to end the grant's actions in particular sessions. Cluster version 1 has no such choices
   * and must store the same bytes as ever, so this key alone is absent until it is needed. It is always the last key.
   */
  choices?: Choice[]
}

export interface Choice {
  session: string
  as: 'finish' | 'rollback'
}

/** How a revoked grant's actions in one session are to end. Null for a grant that has not been revoked. */
export function revokedEndingIn(session: string, hold: Hold | null): Ending | null {
  return hold?.choices?.find((choice) => choice.session === session)?.as ?? hold?.revokedAs ?? null
}
