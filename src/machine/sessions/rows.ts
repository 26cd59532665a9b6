import type { FairShare } from '../../api/fair-shares.js'
import type { Spending } from '../../api/grant-age.js'
import type { Params } from '../../api/protocol.js'
import type { Recipe } from '../../api/recipes.js'
import type { Marking } from '../../petri/net.js'
import type { NamedEndRules } from '../../spec/carry-over.js'
import type { Turn } from '../core/turns.js'

// The stored rows of sessions. Rows are stored as JSON and hashed, so every key is always present. A key that was added
// to an object later would change the order of its keys.

export interface ProtocolRow {
  digest: string
  definition: string
}

/** Tokens that come back to their place at one log time. See returns.ts. */
export type Slice = [due: number, tokens: number]

export interface SessionRow {
  name: string
  /** `quota` has the params that quotas have given, which take precedence over `params`. It is absent if empty. */
  source: { digest: string } | { recipe: Recipe; params: Params; quota?: Params }
  /** The params that an operator has set, which take precedence over those of the source. */
  overrides: Params
  marking: Marking
  /** Whether all roles have had their minimum of participants at some time. No action can start before that. */
  started: boolean
  closing: boolean
  rounds: Round[]
  /** The tokens that are on their way back, by place. Only a protocol with `spend` or `cooldown` has this key. */
  returns?: Record<number, Slice[]>
  /** This key is absent while there are none, as it always is at cluster version 1. */
  pausedTurns?: PausedTurn[]
  /** Only a rate for which several fair keys contend has this key. */
  pace?: Pace
  /**
   * The date since which requests have waited without any grant beginning or ending. It is only for display. The key is
   * added when a request first has to wait, and never at cluster version 1.
   */
  stalledSince?: number | null
  /** The number of times that the protocol has been replaced. This key and the next three are absent unless needed. */
  edition?: number
  /** The places that have a returning place only for the sake of earlier protocols. See updates/README.md. */
  extraReturns?: string[]
  /** The rules of the grants that do not end as the present protocol says, oldest first. */
  earlierRules?: EarlierRules[]
  /** The protocols under which some waiters may still be queued, oldest first. */
  earlierProtocols?: EarlierProtocol[]
}

/** How an action's grants end if their fences are at most `lastFence`, unless still earlier rules cover them. */
export interface EarlierRules extends NamedEndRules {
  lastFence: number
}

/** A replaced protocol. It covers the waiters that arrived after `movedThrough` and up to `lastArrival`. */
export interface EarlierProtocol {
  source: SessionRow['source']
  overrides: Params
  edition: number
  movedThrough: number
  lastArrival: number
}

/** How far a contended rate's grants are ahead of an even pace. See scheduler/pace.ts. */
export interface Pace {
  /** The log time by which the pace would have handed out all that has been granted. It need not be a whole number. */
  paidUntil: number
  /** A grant at this log time or later removes the record, unless that grant finds the rate contended again. */
  contendedUntil: number
  /** The log time at which turns stop claiming the rate's free tokens. It is null while they have no claim. */
  claimsUntil: number | null
  /** If the latest grant left too few tokens for another like it, this is the log time at which some come back. */
  emptyUntil: number | null
}

/** The rest of a turn whose fair key has run out of waiters. See scheduler/paused-turns.ts. */
export interface PausedTurn {
  key: string
  priority: number
  turn: Turn
  /** The last position that had been issued when the turn was paused. A grant at a later position ends the round. */
  roundEnd: number
}

/** The progress of the current round of a round-robin action. */
export interface Round {
  action: string
  /** The seat that was served last. */
  served: number
  /**
   * The last seat of this round, so that later seats wait for the next round. It is null while nobody waits for that
   * round.
   */
  lastSeat: number | null
}

export interface Participant {
  session: string
  name: string
  role: string | null
  lease: number
  /** The sequence number of the `enroll` operation. */
  seq: number
  arrival: number
}

/** The time for which a waiter may hold back requests that could start. The scheduler's README explains the rule. */
export interface Patience {
  spanMs: number
  leftMs: number
  /** The log time at which the patience runs out. It is null while the waiter holds nobody back. */
  due: number | null
  /** The requests with an arrival number up to this one may pass the waiter. */
  passThrough: number
}

/** An action that a request names. A request for several things has several parts. */
export interface RequestPart {
  session: string
  action: string
  participant: string | null
  count: number
  /** The `lastFence` of the earlier rules by which this part ends. Only an adopted part can have this key. */
  rulesFence?: number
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
  /** For a request with an owner, the name of the access token that made it. Different tokens never share an owner. */
  ownerToken: string | null
  /** Whether the request finishes as soon as it starts. */
  fire: boolean
  /**
   * A request that is `done` has started and finished. Its row is kept only until its client confirms that it knows.
   */
  state: 'waiting' | 'held' | 'parked' | 'done'
  arrival: number
  /** Set while the request is waiting. */
  wait: Wait | null
  fence: number
  /**
   * The name of the client, which is copied here because a grant can outlive its lease. This field and the next two are
   * only for display. A request that was made at cluster version 1 never has them, not even after an upgrade.
   */
  client?: string | null
  /** The date at which the request was granted or, until then, at which it began to wait. See core/calendar.ts. */
  since?: number
  /** How long the request waited for its grant. It is 0 while the request is waiting for the first time. */
  waitedMs?: number
  /** This key is added when a request that spends from a rate is granted. */
  spending?: Spending
  /** A copy of `Wait.supersede`. A grant keeps it only if it has `spending`, because a refresh can make it wait again. */
  supersede?: string
  /** Set while the request is held. */
  hold: Hold | null
  /** `fair` and `priority` are absent unless the request was made with them, which needs cluster version 2. */
  fair?: FairShare
  priority?: number
  /** The JSON text that a candidate in an election has given. The key is absent from every other request. */
  value?: string
}

export interface Wait {
  /** The last fence that was issued before the request arrived. Grants up to this fence are older than the request. */
  fenceAtArrival: number
  /** The request's place in a round-robin: the arrival number of its participant or, without one, of its lease. */
  seat: number
  /**
   * The arrival number at which the request's `together` group became complete. The number also identifies the group.
   */
  groupArrival: number | null
  /** The sessions in which a later request has passed this one at cluster version 1. At most two are recorded. */
  passedIn: string[]
  /**
   * What the waiter has lacked every time that a later request passed it, as indexes into the read sets of its demands,
   * taken one after another. The key is absent until the first pass, and at cluster version 1. Once the list is empty,
   * the waiter reserves everything that it needs.
   */
  lacked?: number[]
  patience: Patience | null
  /** Only a request with a fair key has this key. It is null until the request is given a turn. */
  turn?: Turn | null
  /** This key is added when a request with a turn is found to be too large, and so leaves its line (rule F6). */
  ownLine?: true
  /** Only a request with the option `supersede` has this key. See `supersedeDigestOf`. */
  supersede?: string
}

export interface Hold {
  /**
   * Whether the grant belongs to no lease: its owner's lease has ended, or it has been released and waits for its
   * `predecessors`.
   */
  orphaned: boolean
  /**
   * The keys of the recalls of the owner's earlier holders. The grant's tokens must not move until these are confirmed.
   */
  predecessors: string[]
  /** The kind of grant that this request took over. The grant returns to that kind if the request is cancelled. */
  inheritedFrom: 'parked' | 'owned' | null
  revokedAs: Ending | null
  /**
   * The log time at which `maxHold` revokes the grant or, once it is revoked, at which its tokens move without a
   * confirmation.
   */
  due: number | null
  /** For each part, when the tokens that it has spent come back. The key is absent if the grant has spent nothing. */
  spentUntil?: (number | null)[]
  /**
   * How an operator has chosen to end the grant's actions in particular sessions. Cluster version 1 has no such choices
   * and must store the same bytes as ever, so this key is absent until it is needed. It is always the last key.
   */
  choices?: Choice[]
}

export interface Choice {
  session: string
  as: 'finish' | 'rollback'
}

/** Returns how a revoked grant's actions in one session are to end, or null if the grant has not been revoked. */
export function revokedEndingIn(session: string, hold: Hold | null): Ending | null {
  return hold?.choices?.find((choice) => choice.session === session)?.as ?? hold?.revokedAs ?? null
}
