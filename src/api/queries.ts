// The table of all queries, and the types and checks that are derived from it. Those that return lists are in lists.ts.
import { z } from 'zod'
import { memberChangeSchema, permitsChange } from './admin.js'
import { answerOf, type AnswersOf, defineQuery, type QueryRules, type RequestOf } from './define.js'
import type { EncodedLeader } from './elections.js'
import { historyQuery } from './history.js'
import { type Limits, LIMITS } from './limits.js'
import { listQueries, pageQuery } from './lists.js'
import { counter } from './messaging.js'
import { nameSchema, paramsSchema } from './protocol.js'
import { scheduleNameSchema, timingFields } from './schedules.js'
import { adminOnly, anyToken, clientsOnly, mustCover } from './scope-rules.js'
import { usageQuery } from './usage.js'
import { validate } from './validate.js'
import type { ChangedMembers, MembersView, NodeStatus } from './views/cluster.js'
import type { ScheduleView } from './views/schedules.js'
import type { Migration, MigrationPage } from './views/migrations.js'
import type { SessionUpdate } from './views/sessions.js'
import type { WorkflowView } from './views/workflows.js'

const sourceFields = {
  text: z.string().max(LIMITS.protocolBytes),
  file: z.string().max(4096).optional(),
  params: paramsSchema.optional(),
  // Accepts the protocol even if its bounded check has a finding.
  force: z.boolean().optional(),
}

export interface PreparedProtocol {
  definition: string
  warnings: string[]
}

export const QUERIES = [
  defineQuery({
    type: 'status',
    request: () => ({ hash: z.boolean().optional() }),
    answer: answerOf<NodeStatus>(),
    scope: anyToken,
    consistency: 'local',
  }),
  ...listQueries,
  pageQuery,
  usageQuery,
  historyQuery,
  // Validates a protocol and returns the definition that `create` takes. Errors name `file`, if given, and a line.
  defineQuery({
    type: 'prepare',
    request: () => ({
      ...sourceFields,
      // The text declares a group, and the answer is the settings that `create-group` takes.
      group: z.literal(true).optional(),
      // The text declares a workflow, and the answer is the definition that `deploy` takes.
      workflow: z.literal(true).optional(),
    }),
    answer: answerOf<string>(),
    scope: clientsOnly,
    consistency: 'local',
  }),
  // Does what `prepare` does for a protocol, and also returns the warnings of the check.
  defineQuery({
    type: 'prepare-protocol',
    request: () => sourceFields,
    answer: answerOf<PreparedProtocol>(),
    scope: clientsOnly,
    consistency: 'local',
  }),
  // Tells what `update-session` would do with a definition that `prepare` has returned, or gives its refusal.
  defineQuery({
    type: 'session-update',
    request: () => ({
      session: nameSchema,
      definition: z.string().max(LIMITS.protocolBytes),
      force: z.boolean().optional(),
    }),
    answer: answerOf<SessionUpdate>(),
    scope: adminOnly,
    consistency: 'linearizable',
  }),
  // Describes a version of a workflow. The scope is checked as the workflow is read.
  defineQuery({
    type: 'workflow',
    request: () => ({ name: nameSchema, version: counter.optional() }),
    answer: answerOf<WorkflowView>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
  // Describes a schedule. The scope is checked as the schedule is read.
  defineQuery({
    type: 'schedule',
    request: () => ({ name: scheduleNameSchema }),
    answer: answerOf<ScheduleView>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
  // Validates the timing of a schedule, and returns its next tick by this node's clock.
  defineQuery({
    type: 'next-tick',
    request: () => timingFields,
    answer: answerOf<number>(),
    scope: clientsOnly,
    consistency: 'local',
  }),
  // Tells what migrating a run would change. The default version is the latest.
  defineQuery({
    type: 'run-migration',
    request: () => ({ id: nameSchema, version: counter.optional() }),
    answer: answerOf<Migration>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
  // Tells which of the runs whose numbers are above `after` can be migrated. It examines a bounded number of runs.
  defineQuery({
    type: 'workflow-migration',
    request: () => ({ workflow: nameSchema, version: counter.optional(), after: counter }),
    answer: answerOf<MigrationPage>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
  // Says who leads an election. The answer is null while nobody does.
  defineQuery({
    type: 'leader',
    request: () => ({ election: nameSchema }),
    answer: answerOf<EncodedLeader | null>(),
    scope: (scope, { election }) => mustCover(scope, `election/${election}`),
    consistency: 'linearizable',
  }),
  defineQuery({
    type: 'members',
    request: () => ({}),
    answer: answerOf<MembersView>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
  // This is the only query that changes something. Like the others, it is safe to repeat.
  defineQuery({
    type: 'change-members',
    request: () => ({ change: memberChangeSchema }),
    answer: answerOf<ChangedMembers>(),
    scope: (scope, { change }) => (permitsChange(scope, change) ? undefined : adminOnly()),
    consistency: 'linearizable',
  }),
  // Generates a secret for `create-token`.
  defineQuery({
    type: 'secret',
    request: () => ({}),
    answer: answerOf<{ secret: string; digest: string; id: string }>(),
    scope: adminOnly,
    consistency: 'local',
  }),
  defineQuery({
    type: 'limits',
    request: () => ({}),
    answer: answerOf<Limits>(),
    scope: anyToken,
    consistency: 'linearizable',
  }),
] as const

export type Query = RequestOf<(typeof QUERIES)[number]>
export type QueryOf<Type extends Query['type']> = Extract<Query, { type: Type }>
export type PrepareQuery = QueryOf<'prepare'>
/** Maps the type of each query to the type of its answer. */
export type QueryResults = AnswersOf<(typeof QUERIES)[number]>

const BY_TYPE = new Map<string, unknown>(QUERIES.map((definition) => [definition.type, definition]))

/** The definition of this query, typed for code that treats all queries alike. */
export const rulesOfQuery = (query: Query): QueryRules<Query> => BY_TYPE.get(query.type) as QueryRules<Query>

/** Checks a query that was built from a user's values. `subject` names the user's call in the error. */
export function validateQuery<Type extends Query['type']>(
  query: { type: Type; [field: string]: unknown },
  subject: string,
): QueryOf<Type> {
  const { schema } = BY_TYPE.get(query.type) as { schema: () => z.ZodObject }
  return validate(schema(), query, subject) as QueryOf<Type>
}
