// The JSON responses, by the names that routes and /openapi.json use. Most are views from src/api/views, as they are or
// adapted to HTTP. Handlers are checked against the types, and only /openapi.json loads this file.
import { z } from 'zod'
import { ERROR_CODES } from '../../api/errors.js'
import { INSTANCE_ROLES } from '../../api/groups.js'
import { type Limits, TUNABLE_LIMITS } from '../../api/limits.js'
import { quotaViewSchema } from '../../api/quotas.js'
import * as cluster from '../../api/views/cluster.js'
import { boolean, integer, text } from '../../api/views/fields.js'
import { historyPageSchema } from '../../api/views/history.js'
import * as messaging from '../../api/views/messaging.js'
import * as schedules from '../../api/views/schedules.js'
import { migratedRunsSchema, migrationSchema } from '../../api/views/migrations.js'
import * as sessions from '../../api/views/sessions.js'
import { limitUsageSchema } from '../../api/views/usage.js'
import * as workflows from '../../api/views/workflows.js'
import { VERDICTS } from '../../api/replies.js'
import { shownBodySchema } from './messaging/bodies.js'

const failure = z.object({ code: z.enum(ERROR_CODES), message: text })
const cursor = integer.describe('Give it as `ack` in the next call.')

const unlessLeftOut = <List extends z.ZodType>(list: List, description: string) =>
  list.optional().describe(`${description} Left out with \`lists=false\`.`)

const { history } = workflows.runViewSchema.shape
const assignment = workflows.assignmentSchema

/** The fields that only HTTP has are placed among the others, since generated clients keep the order of /openapi.json. */
const job = z.object({
  ...workflows.taskInputSchema.shape,
  id: text.describe('Of the attempt.'),
  position: integer.describe('A recall in the answer to a renewal has this as its `fence`.'),
  ...assignment.pick({ duty: true, key: true, attempt: true }).shape,
  fence: integer,
  ...assignment.shape,
})

const WORKFLOW_RESPONSES = {
  Deployed: z.object({ name: text, version: integer }),
  Workflows: z.array(workflows.workflowSummarySchema),
  Workflow: workflows.workflowViewSchema,
  Signalled: z.object({ duplicate: z.boolean().describe('The run has had a signal with this name and id before.') }),
  Started: z.object({
    id: text,
    created: z.boolean().optional().describe('False if the run existed already. It needs cluster version 2.'),
  }),
  Removed: z.object({ count: integer, next: integer.nullable().describe('Give it as `after` in the next call.') }),
  Schedules: z.array(schedules.scheduleSummarySchema),
  Schedule: schedules.scheduleViewSchema,
  Migration: migrationSchema,
  MigratedRuns: migratedRunsSchema.extend({
    next: integer.nullable().describe('Give it as `after` in the next call.'),
  }),
  Runs: z.array(workflows.runSummarySchema),
  Run: workflows.runViewSchema.extend({ history: history.optional().describe('Left out with `lists=false`.') }),
  History: history,
  Worklist: z.array(workflows.workItemViewSchema),
  Items: z.array(workflows.itemViewSchema),
  Incidents: z.array(workflows.incidentViewSchema),
  Backlog: z.array(workflows.backlogSchema),
  Worker: z.object({
    id: text,
    unwanted: z.array(integer).describe('The positions of those that it has whose results could no longer be adopted.'),
  }),
  Jobs: z.object({ jobs: z.array(job), cursor }),
  Verdict: z.object({
    verdict: z
      .enum(VERDICTS)
      .describe('After `commit` or `rollback`, do that and confirm. After `refused`, roll back.'),
    reason: text.optional(),
  }),
}

const GENERAL_RESPONSES = {
  Error: z.object({ error: failure }),
  Ok: z.object({ ok: z.literal(true) }),
  Health: z.object({ healthy: z.literal(true) }),
  Readiness: z.object({ ready: z.literal(true) }),
  Status: z.object({ cluster: text, leader: text.nullable(), ...cluster.nodeStatusSchema.shape }),
}

const enrolment = z.object({ session: text, ...sessions.participantViewSchema.shape })
const recalls = z.array(z.object({ request: text, fence: integer, error: failure, gone: boolean }))
const place = sessions.queuePositionSchema
  .nullable()
  .optional()
  .describe('Only in pages. A higher priority is considered first, and then a lower number. Null comes last.')
const { participants, holders, fairKeys } = sessions.sessionViewSchema.shape
const waiters = z.array(sessions.waiterViewSchema.extend({ place }))

const SESSION_RESPONSES = {
  Lease: z.object({
    id: text,
    ttlMs: integer,
    validForMs: integer.describe('How long the caller may rely on the lease, counted from when it sent this call.'),
    recalls: unlessLeftOut(
      recalls,
      'Revoked grants, which `validForMs` does not cover. Stop the work, and then abort each.',
    ),
    participants: unlessLeftOut(z.array(enrolment), 'All that the lease has enrolled now.'),
    hasRecalls: boolean
      .optional()
      .describe('Only with `lists=false`. If true, read all recalls before relying on `validForMs`.'),
  }),
  Recalls: recalls,
  Enrolments: z.array(enrolment),
  Request: z.object({
    id: text,
    status: z.enum(['waiting', 'granted', 'done']).describe('`done`: it started and finished, so nothing is held.'),
    fence: integer.nullable(),
    waitedMs: integer
      .nullable()
      .describe('How long the request waited for its grant. Null until then, and at cluster version 1.'),
    late: boolean
      .optional()
      .describe('Only for a grant that spends from a rate. If true, refresh the grant before you begin work under it.'),
  }),
  Cancellation: z.object({
    id: text,
    status: z.enum(['cancelled', 'done']).describe('`done`: it had already been fired, which cannot be undone.'),
    fence: integer.nullable(),
  }),
  Participant: enrolment,
  Election: z.object({
    leader: z
      .object({ value: z.unknown(), fence: integer, ...sessions.identityFields })
      .nullable()
      .describe('Null while nobody leads.'),
  }),
  Created: z.object({ name: text }),
  SessionCreated: z.object({ name: text, warnings: sessions.warningsSchema.optional() }),
  SessionUpdate: sessions.sessionUpdateSchema,
  Sessions: z.array(sessions.sessionSummarySchema),
  Session: sessions.sessionViewSchema.extend({
    participants: unlessLeftOut(participants, 'Oldest first.'),
    holders: unlessLeftOut(holders, 'By fence.'),
    waiters: unlessLeftOut(waiters, 'In the order in which they are considered.'),
    fairKeys: unlessLeftOut(fairKeys, 'By key.'),
    counts: sessions.sessionCountsSchema.optional().describe('Only with `lists=false`.'),
  }),
  Participants: participants,
  Holders: holders,
  Waiters: waiters,
  FairKeys: fairKeys,
  LimitUsage: z.array(limitUsageSchema),
  Quotas: z.array(quotaViewSchema),
  HistoryPage: historyPageSchema,
  Waits: z.array(sessions.waitViewSchema.extend({ place })),
}

const stateFields = {
  state: z.unknown().optional(),
  stateJson: text.optional().describe('In place of `state`, as text, if it nests deeper than 64 levels.'),
}
const slots = z.array(z.object({ ...stateFields, ...messaging.slotViewSchema.shape }))
const { receivers } = messaging.channelViewSchema.shape

const traceparent = text.optional().describe('The W3C trace context in which the message was sent.')

const MESSAGING_RESPONSES = {
  Channels: z.array(
    messaging.channelViewSchema.extend({ receivers: receivers.optional().describe('Left out in a page.') }),
  ),
  Receivers: z.array(messaging.receiverViewSchema.extend({ channel: text })),
  Posted: z.object({ id: integer }),
  Messages: z.object({
    messages: z.array(
      shownBodySchema.extend({
        id: integer,
        from: text,
        cursor: integer.optional().describe('A best-effort message has none.'),
        sentAt: z.number().optional(),
        traceparent,
      }),
    ),
    cursor,
  }),
  Groups: z.array(messaging.groupSummarySchema),
  Group: messaging.groupSummarySchema.extend({ slots: unlessLeftOut(slots, 'One for each primary.') }),
  Slots: slots,
  Parked: z.array(shownBodySchema.extend(messaging.parkedMessageSchema.shape)),
  BodyParts: z.array(
    z.object({
      text: z.string().describe('The texts of all the parts, joined in order, are the body.'),
      bytes: z.boolean().describe('True if the joined text is base64, and false if it is JSON.'),
    }),
  ),
  Unparked: z.object({
    count: integer,
    skipped: z
      .object({ count: integer, lastId: integer })
      .optional()
      .describe('Those that stay parked, since no group matches their topics. Pass `lastId` as `after` to go on.'),
  }),
  Count: z.object({ count: integer }),
  Instance: z.object({ id: text }),
  Work: z.object({
    role: z.enum(INSTANCE_ROLES),
    slot: integer.nullable(),
    messages: z.array(
      shownBodySchema.extend({
        id: integer,
        topic: text,
        fence: integer.nullable().describe("Null for a hot standby's copy, which is not to be committed."),
        slot: integer,
        attempt: integer,
        traceparent,
        ...stateFields,
        follows: integer
          .optional()
          .describe(
            'In place of `state`, for a pipelined instance: the fence of the message whose result is the state.',
          ),
      }),
    ),
    cursor,
  }),
}

const limits = Object.fromEntries(Object.keys(TUNABLE_LIMITS).map((name) => [name, integer]))

const ADMIN_RESPONSES = {
  Members: cluster.membersViewSchema,
  Tokens: z.array(cluster.tokenViewSchema),
  NewToken: cluster.tokenViewSchema.extend({ secret: text }),
  Limits: z.object(limits as Record<keyof Limits, typeof integer>),
}

export const RESPONSES = {
  ...WORKFLOW_RESPONSES,
  ...GENERAL_RESPONSES,
  ...SESSION_RESPONSES,
  ...MESSAGING_RESPONSES,
  ...ADMIN_RESPONSES,
}
