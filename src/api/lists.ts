// The queries whose answers can grow without bound, and the pages in which those answers are read.
import { z } from 'zod'
import type { TokenView } from './admin.js'
import type { ChannelView } from './channels.js'
import type { GroupSummary, GroupView, ParkedOnWire } from './groups.js'
import { LIMITS } from './limits.js'
import { counter } from './messaging.js'
import { nameSchema as name, sessionNameSchema } from './protocol.js'
import { RUN_STATUSES } from './runs.js'
import type { Backlog, IncidentView, RunEvent, RunSummary, RunView, WorkflowSummary, WorkItemView } from './runs.js'
import type { SessionCounts, SessionSummary, SessionView, WaitView } from './views.js'

/** A page ends at whichever bound it reaches first. Lengths are in characters of JSON. */
export const PAGE_LIMITS = {
  items: 1000,
  /** The item that crosses this bound is still included, so that a page can hold an item of any size. */
  length: 512 * 1024,
  /** The items that a page may examine, including those that a filter or the token's scope leaves out. */
  scanned: 4096,
  /** The longest answer to a query that asks for a whole list at once. */
  wholeLength: 16 * 1024 * 1024,
} as const

export const listQueries = [
  // By name: the first `limit` that come after one name, and have some text in theirs.
  z.strictObject({
    type: z.literal('sessions'),
    contains: z.string().max(LIMITS.nameLength).optional(),
    after: sessionNameSchema.optional(),
    limit: z.int().min(1).optional(),
  }),
  z.strictObject({
    type: z.literal('waits'),
    label: z.string().max(LIMITS.nameLength).optional(),
    session: sessionNameSchema.optional(),
    // All waits of these leases are listed too, whatever their labels and sessions.
    alsoLeases: z.array(z.int()).max(PAGE_LIMITS.items).optional(),
  }),
  z.strictObject({ type: z.literal('session'), name: sessionNameSchema }),
  z.strictObject({ type: z.literal('channels'), session: name }),
  z.strictObject({ type: z.literal('groups') }),
  z.strictObject({ type: z.literal('group'), name }),
  z.strictObject({ type: z.literal('parked'), group: name, after: counter }),
  z.strictObject({ type: z.literal('tokens') }),
  z.strictObject({ type: z.literal('workflows') }),
  z.strictObject({ type: z.literal('backlog'), tasks: z.array(name).max(LIMITS.handlers).optional() }),
  // Newest first.
  z.strictObject({
    type: z.literal('runs'),
    workflow: name.optional(),
    status: z.enum(RUN_STATUSES).optional(),
    before: counter.optional(),
  }),
  z.strictObject({ type: z.literal('run'), id: name }),
  z.strictObject({
    type: z.literal('worklist'),
    role: name,
    after: counter,
    ids: z.array(counter).max(PAGE_LIMITS.items).optional(),
  }),
  z.strictObject({ type: z.literal('incidents'), after: counter, runId: name.optional() }),
] as const

/** Long enough for the two names that the longest cursor holds. */
export const cursorSchema = z.string().max(8 * LIMITS.nameLength)

export const pageQuerySchema = z.strictObject({
  type: z.literal('page'),
  of: z.discriminatedUnion('type', listQueries),
  // Some answers consist of several lists, called sections, which are read one after another. This picks one of them.
  section: z.string().max(32).optional(),
  // The `next` of the page before.
  cursor: cursorSchema.optional(),
  limit: z.int().min(1).optional(),
  // A page of waits then describes each blocker once. See `CompactWait`.
  compact: z.literal(true).optional(),
})

export type PageQuery = z.infer<typeof pageQuerySchema>
export type ListQuery = PageQuery['of']
export type ListQueryOf<Type> = Extract<ListQuery, { type: Type }>

export interface Page<Item> {
  items: Item[]
  /** Null on the last page. A page before the last may hold few items, or none. */
  next: string | null
}

/**
 * Waiters are paged in order of arrival, because that never changes while they wait. This says where each stands in the
 * order in which they are considered: the higher priority first, and then the lower number. It is null for a request
 * whose `together` group is not complete, which comes last.
 */
export interface WithQueuePosition {
  place: { priority: number; number: number } | null
}

/** Thousands of waits may have the same blockers. A number stands for the nth blocker that the page has described. */
export interface CompactWait extends Omit<WaitView, 'blockers'>, WithQueuePosition {
  blockers: (WaitView['blockers'][number] | number)[]
}

/** The sections of each answer that has several, with the type of their items. A `head` has one item. */
export interface Sections {
  session: {
    head: Omit<SessionView, 'participants' | 'holders' | 'waiters'> & { counts: SessionCounts }
    participants: SessionView['participants'][number]
    holders: SessionView['holders'][number]
    waiters: SessionView['waiters'][number] & WithQueuePosition
  }
  channels: {
    channels: Omit<ChannelView, 'receivers'>
    receivers: ChannelView['receivers'][number] & { channel: string }
  }
  group: { head: GroupSummary; slots: GroupView<string>['slots'][number] }
  run: { head: Omit<RunView, 'history'>; history: RunEvent }
}

export type Sectioned<S> = { [Section in keyof S]: { section: Section; value: S[Section] } }[keyof S]

/** What the pages of each query hold. */
export interface ListItems {
  sessions: SessionSummary
  waits: WaitView & WithQueuePosition
  session: Sectioned<Sections['session']>
  channels: Sectioned<Sections['channels']>
  groups: GroupSummary
  group: Sectioned<Sections['group']>
  parked: ParkedOnWire
  tokens: TokenView
  workflows: WorkflowSummary
  backlog: Backlog
  runs: RunSummary
  run: Sectioned<Sections['run']>
  worklist: WorkItemView
  incidents: IncidentView
}

/** The whole answer to each query. */
export interface ListResults {
  sessions: SessionSummary[]
  waits: WaitView[]
  session: SessionView
  channels: ChannelView[]
  groups: GroupSummary[]
  group: GroupView<string>
  parked: ParkedOnWire[]
  tokens: TokenView[]
  workflows: WorkflowSummary[]
  backlog: Backlog[]
  runs: RunSummary[]
  run: RunView
  worklist: WorkItemView[]
  incidents: IncidentView[]
}
