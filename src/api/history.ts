// The records of what has happened in a cluster, and the query that reads them back from a node's history.
import { z } from 'zod'
import { answerOf, defineQuery, type RequestOf } from './define.js'
import { nameSchema, sessionNameSchema } from './protocol.js'
import { anyToken, mustCover } from './scope-rules.js'

export const ACTIVITY_TYPES = ['granted', 'released', 'wait-ended', 'lease-lost', 'admin'] as const
export const OUTCOMES = [
  'finished',
  'aborted',
  'revoked',
  'forced',
  'lease-lost',
  'unused',
  'taken-over',
  'timeout',
  'withdrawn',
  'cancelled',
  'superseded',
] as const

export type ActivityType = (typeof ACTIVITY_TYPES)[number]
/** How a grant or a wait has ended. docs/history.md explains each outcome. */
export type Outcome = (typeof OUTCOMES)[number]

/**
 * One thing that has happened, as the machine reports it. Every field is always present, and is null where it does not
 * apply. A grant that is held has one `granted` and later one `released`. An action that finishes at once has only a
 * `granted`, with the outcome `finished`. A wait that ends without a grant has a `wait-ended`.
 */
export interface Activity {
  /** Milliseconds since 1970 by the cluster's calendar, or null while the cluster has no calendar. */
  at: number | null
  type: ActivityType
  /** The sessions of the request, or the session that an administrative act names. */
  sessions: string[]
  /** The action that the request asks for in each of its sessions. */
  actions: string[]
  client: string | null
  label: string | null
  /** This is null for a workflow's request, and for an act that was made without a lease. */
  lease: number | null
  fence: number | null
  waitedMs: number | null
  heldMs: number | null
  outcome: Outcome | null
  /** The name of the access token. */
  token: string | null
  /** The operation of an administrative act, such as `resolve` or `set-quota`. */
  operation: string | null
  /** The arguments of an administrative act, without secrets and without users' data. */
  details: Record<string, unknown> | null
}

/** An activity as history returns it. Its `id` is the same on every node, and `at` is an ISO 8601 time in UTC. */
export interface HistoryRecord extends Omit<Activity, 'at'> {
  id: string
  at: string
}

/**
 * History keeps three kinds of record apart, so that many records of one kind cannot push out those of another. `admin`
 * has the acts that need an admin's token, and `changes` has those that a client's token may make too.
 */
export const RECORD_KINDS = ['grants', 'changes', 'admin'] as const
export type RecordKind = (typeof RECORD_KINDS)[number]

export const GAP_REASONS = [
  'trimmed',
  'snapshot',
  'restored',
  'not-recorded',
  'overloaded',
  'disk-full',
  'damaged',
] as const
export type GapReason = (typeof GAP_REASONS)[number]

/** A period for which records may be missing. `since` is null if the period has no known beginning. */
export interface HistoryGap {
  since: string | null
  until: string
  reason: GapReason
  kinds: RecordKind[]
}

export interface HistoryPage {
  /** The newest record comes first. */
  records: HistoryRecord[]
  gaps: HistoryGap[]
  /** If there may be older records, pass this as `before` to read them. */
  next: string | null
}

export const HISTORY_PAGE = { usual: 100, most: 1000 } as const

export const historyIdSchema = z.string().regex(/^\d{1,15}-\d{1,9}$/, "expected a record's id, such as 1042-0")

/** The latest time that a `Date` can hold. */
const time = z.int().min(0).max(8.64e15)

export const historyQuery = defineQuery({
  type: 'history',
  request: () => ({
    session: sessionNameSchema.optional(),
    client: z.string().min(1, "a client's name cannot be empty").max(2048).optional(),
    label: z.string().min(1, 'a label cannot be empty').max(2048).optional(),
    token: nameSchema.optional(),
    recordType: z.enum(ACTIVITY_TYPES).optional(),
    since: time.optional(),
    until: time.optional(),
    before: historyIdSchema.optional(),
    limit: z.int().min(1).max(HISTORY_PAGE.most).optional(),
  }),
  answer: answerOf<HistoryPage>(),
  scope: (scope, { session }) => (session === undefined ? anyToken() : mustCover(scope, session)),
  consistency: 'linearizable',
})

export type HistoryQuery = RequestOf<typeof historyQuery>
