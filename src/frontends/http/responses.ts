// The shapes of the JSON answers. Handlers are checked against their types, and only /openapi.json loads the schemas.
import { z } from 'zod'
import { scopeSchema } from '../../api/admin.js'
import { ERROR_CODES } from '../../api/errors.js'
import { groupSettingsSchema, SITES } from '../../api/groups.js'
import { type Limits, TUNABLE_LIMITS } from '../../api/limits.js'
import { MEMORY_KINDS } from '../../api/memory.js'
import { channelSchema, paramsSchema, protocolSchema } from '../../api/protocol.js'
import { shownBodySchema } from './messaging/bodies.js'
import { WORKFLOW_RESPONSES } from './workflow-responses.js'

const [text, whole, flag] = [z.string(), z.int(), z.boolean()]
const optionalText = text.nullable()
const failure = z.object({ code: z.enum(ERROR_CODES), message: text })
const enrolment = z.object({ session: text, name: text, role: optionalText })
const member = z.object({ id: text, endpoint: text, voter: flag })
const token = z.object({ id: text, name: text, scope: scopeSchema })
const session = { name: text, protocol: text, overrides: paramsSchema, closing: flag }
const asker = z.object({
  action: text,
  participant: optionalText,
  label: optionalText,
  lease: whole.nullable().describe("The number with which the lease's id begins."),
  count: whole,
  owner: optionalText,
})
const place = z
  .object({ priority: z.number(), number: whole })
  .nullable()
  .optional()
  .describe('Only in pages. A higher priority is considered first, and then a lower number. Null comes last.')
const participants = z.array(enrolment.omit({ session: true }))
const alsoHolds = z
  .array(z.object({ session: text, action: text, onAbort: z.enum(['rollback', 'finish', 'park']) }))
  .describe('What the same grant holds in other sessions, as far as the token covers them.')
const holders = z.array(asker.extend({ fence: whole, parked: flag, revoked: flag, alsoHolds }))
const waiters = z.array(asker.extend({ blockedBy: text, place }))
const recalls = z.array(z.object({ request: text, fence: whole, error: failure, gone: flag }))
const unlessLeftOut = <List extends z.ZodType>(list: List, description: string) =>
  list.optional().describe(`${description} Left out with \`lists=false\`.`)
const limits = Object.fromEntries(Object.keys(TUNABLE_LIMITS).map((name) => [name, whole]))

const names = z.array(text).nullable()
const role = z.enum(['primary', 'secondary', 'dr'])
const cursor = whole.describe('Give it as `ack` in the next call.')
const state = {
  state: z.unknown().optional(),
  stateJson: text.optional().describe('In place of `state`, as text, if it nests deeper than 64 levels.'),
}
const slots = z.array(z.object({ ...state, instance: optionalText, handling: whole.nullable() }))
const receiver = z.object({ name: text, unacknowledged: whole })
const group = z.object({
  name: text,
  settings: groupSettingsSchema,
  instances: z.array(
    z.object({ name: text, site: z.enum(SITES), role, slot: whole.nullable(), ready: flag, silent: flag }),
  ),
  started: flag,
  pending: whole,
  parked: whole,
  waiting: whole,
})

export const RESPONSES = {
  ...WORKFLOW_RESPONSES,
  Error: z.object({ error: failure }),
  Ok: z.object({ ok: z.literal(true) }),
  Health: z.object({ healthy: z.literal(true) }),
  Readiness: z.object({ ready: z.literal(true) }),
  Status: z.object({
    cluster: text,
    leader: optionalText,
    id: text.describe('The node that answered. All of this is its own view.'),
    role: z.enum(['leader', 'candidate', 'follower', 'learner']),
    term: whole,
    applied: whole,
    stateHash: optionalText,
    differsFrom: z.array(text),
    version: whole,
    clusterVersion: whole,
    members: z.array(member),
    vitals: z.object({
      diskStalled: flag,
      conflicts: whole,
      traffic: z.object({ operations: whole, commits: whole, commitMs: z.number() }),
      counts: z.object({ sessions: whole, leases: whole, waiters: whole, runs: whole, incidents: whole }),
      memory: z.object({
        usedBytes: whole.describe('An estimate of the heap that the replicated state takes on each node.'),
        budgetBytes: whole.nullable().describe('Past this, new work is refused.'),
        smallestHeapBytes: whole.nullable(),
        usedByKind: z.record(z.enum(MEMORY_KINDS), whole),
      }),
      recoveries: z.object({ count: whole, at: z.number(), reason: text }).nullable(),
    }),
  }),
  Lease: z.object({
    id: text,
    ttlMs: whole,
    validForMs: whole.describe('How long the caller may rely on the lease, counted from when it sent this call.'),
    recalls: unlessLeftOut(
      recalls,
      'Revoked grants, which `validForMs` does not cover. Stop the work, and then abort each.',
    ),
    participants: unlessLeftOut(z.array(enrolment), 'All that the lease has enrolled now.'),
    hasRecalls: flag
      .optional()
      .describe('Only with `lists=false`. If true, read all recalls before relying on `validForMs`.'),
  }),
  Recalls: recalls,
  Enrolments: z.array(enrolment),
  Request: z.object({
    id: text,
    status: z.enum(['waiting', 'granted', 'done']).describe('`done`: it started and finished, so nothing is held.'),
    fence: whole.nullable(),
  }),
  Cancellation: z.object({
    id: text,
    status: z.enum(['cancelled', 'done']).describe('`done`: it had already been fired, which cannot be undone.'),
    fence: whole.nullable(),
  }),
  Participant: enrolment,
  Created: z.object({ name: text }),
  Sessions: z.array(z.object({ ...session, participants: whole, holders: whole, waiters: whole })),
  Session: z.object({
    ...session,
    definition: protocolSchema,
    started: flag,
    marking: z.record(text, whole),
    participants: unlessLeftOut(participants, 'Oldest first.'),
    holders: unlessLeftOut(holders, 'By fence.'),
    waiters: unlessLeftOut(waiters, 'In the order in which they are considered.'),
    counts: z
      .object({
        participants: whole,
        holders: whole,
        waiters: whole,
        actions: z.record(text, z.object({ running: whole, parked: whole })),
      })
      .optional()
      .describe('Only with `lists=false`.'),
  }),
  Participants: participants,
  Holders: holders,
  Waiters: waiters,
  Waits: z.array(
    z.object({
      id: text,
      label: optionalText,
      lease: whole,
      asks: z.array(z.object({ session: text, action: text, participant: optionalText, count: whole })),
      blockedBy: text,
      blockers: z.array(asker.extend({ id: text, session: text, fence: whole.nullable(), parked: flag })),
      place,
    }),
  ),
  Channels: z.array(
    z.object({
      name: text,
      qualities: channelSchema
        .omit({ jitter: true })
        .required()
        .extend({ send: names, receive: names, during: names, jitterMs: whole }),
      overrides: channelSchema,
      waiting: whole,
      unclaimed: whole,
      retained: whole,
      receivers: z.array(receiver).optional().describe('Left out in a page.'),
    }),
  ),
  Receivers: z.array(receiver.extend({ channel: text })),
  Posted: z.object({ id: whole }),
  Messages: z.object({
    messages: z.array(
      shownBodySchema.extend({
        id: whole,
        from: text,
        cursor: whole.optional().describe('A best-effort message has none.'),
        sentAt: z.number().optional(),
      }),
    ),
    cursor,
  }),
  Groups: z.array(group),
  Group: group.extend({ slots: unlessLeftOut(slots, 'One for each primary.') }),
  Slots: slots,
  Parked: z.array(
    shownBodySchema.extend({
      id: whole,
      topic: text,
      attempts: whole,
      cause: text,
      unmatched: z.literal(true).optional().describe('The group emitted it, and no group matched its topic.'),
    }),
  ),
  Unparked: z.object({
    count: whole,
    skipped: z
      .object({ count: whole, lastId: whole })
      .optional()
      .describe('Those that stay parked, since no group matches their topics. Pass `lastId` as `after` to go on.'),
  }),
  Count: z.object({ count: whole }),
  Instance: z.object({ id: text }),
  Work: z.object({
    role,
    slot: whole.nullable(),
    messages: z.array(
      shownBodySchema.extend({
        id: whole,
        topic: text,
        fence: whole.nullable().describe("Null for a hot standby's copy, which is not to be committed."),
        slot: whole,
        attempt: whole,
        ...state,
      }),
    ),
    cursor,
  }),
  Members: z.object({
    cluster: text,
    leader: optionalText,
    lastId: whole,
    members: z.array(member.extend({ memberId: whole, peer: text, state: z.enum(['voter', 'joining', 'leaving']) })),
  }),
  Tokens: z.array(token),
  NewToken: token.extend({ secret: text }),
  Limits: z.object(limits as Record<keyof Limits, typeof whole>),
}
