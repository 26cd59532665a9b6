// The queries whose answers can grow without bound, and the pages in which those answers are read.
import { z } from 'zod'
import { answerOf, type AnswersOf, defineQuery, type RequestOf, unionOf } from './define.js'
import { LIMITS } from './limits.js'
import { counter, type EncodedBody } from './messaging.js'
import { nameSchema as name, sessionNameSchema } from './protocol.js'
import type { QuotaView } from './quotas.js'
import { RUN_FILTERS } from './runs.js'
import { adminOnly, anyToken, mustCover, type ScopeRule } from './scope-rules.js'
import { usageFields } from './usage.js'
import type { TokenView } from './views/cluster.js'
import type { ChannelView, GroupSummary, GroupView, ParkedOnWire } from './views/messaging.js'
import type { ScheduleSummary } from './views/schedules.js'
import type { QueuePosition, SessionCounts, SessionSummary, SessionView, WaitView } from './views/sessions.js'
import type {
  Backlog,
  IncidentView,
  ItemView,
  RunEvent,
  RunSummary,
  RunView,
  WorkflowSummary,
  WorkItemView,
} from './views/workflows.js'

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

/** A list that allows any token applies the scope as it is read, and shows only what the token covers. */
export const listQueries = [
  // Lists sessions by name: the first `limit` whose names come after `after` and contain the text `contains`.
  defineQuery({
    type: 'sessions',
    request: () => ({
      contains: z.string().max(LIMITS.nameLength).optional(),
      search: usageFields.search,
      after: sessionNameSchema.optional(),
      limit: z.int().min(1).optional(),
    }),
    answer: answerOf<SessionSummary[]>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
  defineQuery({
    type: 'waits',
    request: () => ({
      label: z.string().max(LIMITS.nameLength).optional(),
      session: sessionNameSchema.optional(),
      // All waits of these leases are listed too, whatever their labels and sessions.
      alsoLeases: z.array(z.int()).max(PAGE_LIMITS.items).optional(),
    }),
    answer: answerOf<WaitView[]>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
  defineQuery({
    type: 'session',
    request: () => ({ name: sessionNameSchema }),
    answer: answerOf<SessionView>(),
    scope: (scope, { name }) => mustCover(scope, name),
    consistency: 'linearizable',
  }),
  defineQuery({
    type: 'quotas',
    request: () => ({}),
    answer: answerOf<QuotaView[]>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
  defineQuery({
    type: 'channels',
    request: () => ({ session: name }),
    answer: answerOf<ChannelView[]>(),
    scope: (scope, { session }) => mustCover(scope, session),
    consistency: 'linearizable',
  }),
  defineQuery({
    type: 'groups',
    request: () => ({}),
    answer: answerOf<GroupSummary[]>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
  defineQuery({
    type: 'group',
    request: () => ({ name }),
    answer: answerOf<GroupView<string>>(),
    scope: (scope, { name }) => mustCover(scope, name),
    consistency: 'linearizable',
  }),
  defineQuery({
    type: 'parked',
    request: () => ({ group: name, after: counter }),
    answer: answerOf<ParkedOnWire[]>(),
    scope: (scope, { group }) => mustCover(scope, group),
    consistency: 'linearizable',
  }),
  // Lists the parts of one parked message's body, which may be too long for a single page.
  defineQuery({
    type: 'parked-body',
    request: () => ({ group: name, id: counter }),
    answer: answerOf<EncodedBody[]>(),
    scope: (scope, { group }) => mustCover(scope, group),
    consistency: 'linearizable',
  }),
  defineQuery({
    type: 'tokens',
    request: () => ({}),
    answer: answerOf<TokenView[]>(),
    scope: adminOnly,
    consistency: 'linearizable',
  }),
  defineQuery({
    type: 'workflows',
    request: () => ({}),
    answer: answerOf<WorkflowSummary[]>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
  defineQuery({
    type: 'backlog',
    request: () => ({ tasks: z.array(name).max(LIMITS.handlers).optional() }),
    answer: answerOf<Backlog[]>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
  defineQuery({
    type: 'schedules',
    request: () => ({ workflow: name.optional(), after: name.optional() }),
    answer: answerOf<ScheduleSummary[]>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
  // Lists runs, newest first.
  defineQuery({
    type: 'runs',
    request: () => ({ workflow: name.optional(), status: z.enum(RUN_FILTERS).optional(), before: counter.optional() }),
    answer: answerOf<RunSummary[]>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
  defineQuery({
    type: 'run',
    request: () => ({ id: name }),
    answer: answerOf<RunView>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
  // Lists the items of a task with `forEach` by index, or with `open` only those that are in progress.
  defineQuery({
    type: 'items',
    request: () => ({ runId: name, task: name, after: counter.optional(), open: z.boolean().optional() }),
    answer: answerOf<ItemView[]>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
  defineQuery({
    type: 'worklist',
    request: () => ({ role: name, after: counter, ids: z.array(counter).max(PAGE_LIMITS.items).optional() }),
    answer: answerOf<WorkItemView[]>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
  defineQuery({
    type: 'incidents',
    request: () => ({ after: counter, runId: name.optional() }),
    answer: answerOf<IncidentView[]>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
] as const

/** Long enough for the two names that the longest cursor holds. */
export const cursorSchema = z.string().max(8 * LIMITS.nameLength)

/** Reads one page of a list. A token may read the page if it may read the list. */
export const pageQuery = defineQuery({
  type: 'page',
  request: () => ({
    of: unionOf(listQueries),
    // Some answers consist of several lists, called sections, which are read one after another. This picks one of them.
    section: z.string().max(32).optional(),
    // The `next` of the previous page.
    cursor: cursorSchema.optional(),
    limit: z.int().min(1).optional(),
    // A page of waits then describes each blocker once. See `CompactWait`.
    compact: z.literal(true).optional(),
  }),
  answer: answerOf<Page<unknown>>(),
  scope: (scope, { of }) => {
    const rule = listQueries.find(({ type }) => type === of.type)?.scope ?? adminOnly
    return (rule as ScopeRule<typeof of>)(scope, of)
  },
  consistency: 'linearizable',
})

export type PageQuery = RequestOf<typeof pageQuery>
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
  place: QueuePosition | null
}

/** Thousands of waits may have the same blockers. A number stands for the nth blocker that the page has described. */
export interface CompactWait extends Omit<WaitView, 'blockers'>, WithQueuePosition {
  blockers: (WaitView['blockers'][number] | number)[]
}

/** The sections of each answer that has several, with the type of their items. A `head` has one item. */
export interface Sections {
  session: {
    head: Omit<SessionView, 'participants' | 'holders' | 'waiters' | 'fairKeys'> & { counts: SessionCounts }
    participants: SessionView['participants'][number]
    holders: SessionView['holders'][number]
    waiters: SessionView['waiters'][number] & WithQueuePosition
    fairKeys: SessionView['fairKeys'][number]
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
  'parked-body': EncodedBody
  tokens: TokenView
  quotas: QuotaView
  workflows: WorkflowSummary
  backlog: Backlog
  schedules: ScheduleSummary
  runs: RunSummary
  run: Sectioned<Sections['run']>
  items: ItemView
  worklist: WorkItemView
  incidents: IncidentView
}

/** The whole answer to each query. */
export type ListResults = AnswersOf<(typeof listQueries)[number]>
