// The routes for sessions and their participants.
import { z } from 'zod'
import { PetrelError } from '../../../api/errors.js'
import type { PrepareQuery } from '../../../api/frames.js'
import { validateQuery } from '../../../api/queries.js'
import { nameSchema, paramsSchema, sessionNameSchema } from '../../../api/protocol.js'
import type { QueryOf } from '../../../api/queries.js'
import { USAGE_ROWS, usageFields } from '../../../api/usage.js'
import { validate } from '../../../api/validate.js'
import type { SessionUpdate } from '../../../api/views/sessions.js'
import { asTooLarge, rethrowAs } from '../errors.js'
import { streamSession } from '../event-stream.js'
import { flag } from '../input.js'
import { operationRoute } from '../operation-route.js'
import { listsFlag, pagingSchema, readHead, readList, readSection } from '../paging.js'
import type { RequestContext } from '../request-context.js'
import { leaseIdSchema, type ResponseOf, route } from '../route.js'

const FORCE = 'Creates the session even if the bounded check finds a fault in the protocol.'
const FORCE_UPDATE = 'Applies the protocol even if the check finds a fault in it.'
const FORCE_SET = 'Changes the params even if that leads to a deadlock or breaks an invariant.'
const DRY_RUN = 'Only tells what the update would do, or why it would be refused.'

type Source = Omit<PrepareQuery, 'type'>

const protocolSchema = z.union([z.string(), z.looseObject({})], 'expected a protocol as an object, or as YAML text')

const sourceOf = (protocol: string | object): Source =>
  typeof protocol === 'string' ? { text: protocol, file: '<protocol>' } : { text: JSON.stringify(protocol) }

/** Validates the name, and returns the query that prepares the protocol. */
function queryFor<Type extends 'prepare' | 'prepare-protocol'>(
  type: Type,
  name: string,
  source: Source,
): QueryOf<Type> {
  try {
    validate(nameSchema, name, 'the name')
    return validateQuery({ type, ...source }, 'the protocol')
  } catch (error) {
    return asTooLarge(error)
  }
}

async function update(context: RequestContext, session: string, query: Source, dryRun = false): Promise<SessionUpdate> {
  // The update has a check of its own, which starts from the session's present marking.
  const definition = await context.query(queryFor('prepare', session, { ...query, force: true })).catch(asTooLarge)
  const change = { session, definition, force: query.force }
  // The protocol has been validated, so INVALID here means that it conflicts with the session's state.
  const asConflict = (error: unknown): never => rethrowAs(409, 'INVALID', error)
  const result = await context.query({ type: 'session-update', ...change }).catch(asConflict)
  if (!dryRun) await context.call({ type: 'update-session', ...change }).catch(asConflict)
  return result
}

async function create(context: RequestContext, name: string, query: Source): Promise<ResponseOf<'SessionCreated'>> {
  const { definition, warnings } = await context.query(queryFor('prepare-protocol', name, query)).catch(asTooLarge)
  // The protocol has been validated, so INVALID here means that the name is taken, which is a conflict.
  await context.call({ type: 'create', session: name, definition }).catch((error) => rethrowAs(409, 'INVALID', error))
  return warnings.length > 0 ? { name, warnings } : { name }
}

export const SESSION_ROUTES = [
  route({
    name: 'listSessions',
    method: 'GET',
    path: '/v1/sessions',
    summary: 'The sessions that the token covers, by name.',
    query: pagingSchema.extend({
      contains: nameSchema.optional().describe('Only those with this text in their names.'),
      search: usageFields.search,
      after: sessionNameSchema.optional().describe('The last name of the page before.'),
    }),
    answer: 'Sessions',
    handle(call) {
      const { contains, search, after, limit } = call.query
      return readList(call, { type: 'sessions', contains, search, after, limit })
    },
  }),
  route({
    name: 'createSession',
    method: 'POST',
    path: '/v1/sessions',
    summary: 'Creates a session. Repeating it with the same protocol and params changes nothing.',
    body: z.strictObject({
      name: nameSchema,
      protocol: protocolSchema,
      params: paramsSchema.optional(),
      force: z.boolean().optional().describe(FORCE),
    }),
    answer: 'SessionCreated',
    handle: ({ body: { name, protocol, ...options }, context }) =>
      create(context, name, { ...sourceOf(protocol), ...options }),
  }),
  route({
    name: 'createSessionFromFile',
    method: 'PUT',
    path: '/v1/sessions/{session}',
    summary: 'Creates a session from a protocol file, in YAML or JSON.',
    query: z.strictObject({ force: flag(FORCE) }),
    takes: 'application/yaml',
    body: z.string(),
    answer: 'SessionCreated',
    handle: ({ params, query, body, context }) =>
      create(context, params.session, { text: body, file: '<protocol>', force: query.force === 'true' }),
  }),
  route({
    name: 'updateSession',
    method: 'POST',
    path: '/v1/sessions/{session}/apply',
    summary: 'Creates a session, or changes its protocol while it is in use.',
    body: z.strictObject({
      protocol: protocolSchema,
      params: paramsSchema.optional(),
      force: z.boolean().optional().describe(FORCE_UPDATE),
      dryRun: z.boolean().optional().describe(DRY_RUN),
    }),
    answer: 'SessionUpdate',
    handle: ({ params, body: { protocol, dryRun, ...options }, context }) =>
      update(context, params.session, { ...sourceOf(protocol), ...options }, dryRun),
  }),
  route({
    name: 'updateSessionFromFile',
    method: 'PUT',
    path: '/v1/sessions/{session}/protocol',
    summary: 'Creates a session, or changes its protocol, from a protocol file in YAML or JSON.',
    query: z.strictObject({ force: flag(FORCE_UPDATE), dryRun: flag(DRY_RUN) }),
    takes: 'application/yaml',
    body: z.string(),
    answer: 'SessionUpdate',
    handle: ({ params, query, body, context }) =>
      update(context, params.session, { ...sourceOf(body), force: query.force === 'true' }, query.dryRun === 'true'),
  }),
  route({
    name: 'getSession',
    method: 'GET',
    path: '/v1/sessions/{session}',
    summary: 'The protocol, marking, participants, holders and waiters.',
    query: z.strictObject({ lists: listsFlag('the participants, holders and waiters') }),
    answer: 'Session',
    handle(call) {
      const query = { type: 'session', name: call.params.session } as const
      return call.query.lists === 'false' ? readHead(call, query) : call.context.query(query)
    },
  }),
  route({
    name: 'listParticipants',
    method: 'GET',
    path: '/v1/sessions/{session}/participants',
    summary: "One page of a session's participants, oldest first.",
    query: pagingSchema,
    answer: 'Participants',
    handle: (call) => readSection(call, { type: 'session', name: call.params.session }, 'participants'),
  }),
  route({
    name: 'listHolders',
    method: 'GET',
    path: '/v1/sessions/{session}/holders',
    summary: "One page of a session's holders, by fence.",
    query: pagingSchema,
    answer: 'Holders',
    handle: (call) => readSection(call, { type: 'session', name: call.params.session }, 'holders'),
  }),
  route({
    name: 'listWaiters',
    method: 'GET',
    path: '/v1/sessions/{session}/waiters',
    summary: "One page of a session's waiters, oldest first.",
    query: pagingSchema,
    answer: 'Waiters',
    handle: (call) => readSection(call, { type: 'session', name: call.params.session }, 'waiters'),
  }),
  route({
    name: 'listFairKeys',
    method: 'GET',
    path: '/v1/sessions/{session}/fair-keys',
    summary: 'One page of the fair keys that hold or wait in a session, by key.',
    query: pagingSchema,
    answer: 'FairKeys',
    handle: (call) => readSection(call, { type: 'session', name: call.params.session }, 'fairKeys'),
  }),
  route({
    name: 'listLimitUsage',
    method: 'GET',
    path: '/v1/limits/usage',
    summary: 'The sessions in use, with the most stuck first, each with its oldest waiter and holder.',
    query: z.strictObject({
      ...usageFields,
      limit: z.coerce
        .number()
        .int()
        .min(1)
        .max(USAGE_ROWS.most)
        .optional()
        .describe('The most rows. The default is 100.'),
    }),
    answer: 'LimitUsage',
    handle: ({ query, context }) => context.query({ type: 'usage', ...query }),
  }),
  operationRoute('set', {
    name: 'setParams',
    method: 'PATCH',
    path: '/v1/sessions/{session}',
    summary: 'Changes params of a running session. Null gives one its first value back.',
    body: ({ params }) => z.strictObject({ params, force: z.boolean().optional().describe(FORCE_SET) }),
    request: ({ params: { session }, body: { params, force } }) => ({ session, params, ...(force && { force }) }),
  }),
  operationRoute('close-session', {
    name: 'closeSession',
    method: 'DELETE',
    path: '/v1/sessions/{session}',
    summary: 'Ends its waits and enrolments, and revokes its grants.',
    request: ({ params: { session } }) => ({ session }),
  }),
  operationRoute('resolve', {
    name: 'releaseGrant',
    method: 'POST',
    path: '/v1/sessions/{session}/release',
    summary: 'Revokes a grant, or settles a parked one. `as` applies to this session, and `onAbort` to any others.',
    body: ({ fence, as }) => z.strictObject({ fence, as }),
    request: ({ params: { session }, body }) => ({ session, ...body }),
  }),
  operationRoute('cancel-waiter', {
    name: 'cancelWaiter',
    method: 'POST',
    path: '/v1/sessions/{session}/cancel',
    summary: 'Ends a waiting request, whose caller gets REVOKED. The list of waiters has the id.',
    body: ({ id }) => z.strictObject({ id }),
    request: ({ params: { session }, body }) => ({ session, ...body }),
  }),
  route({
    name: 'watchSession',
    method: 'GET',
    path: '/v1/sessions/{session}/events',
    summary:
      'Server-sent events: a picture of the session, no older than any Last-Event-ID, and then all that happens.',
    query: z.strictObject({ lists: listsFlag("the picture's participants and running actions") }),
    answer: { writes: 'text/event-stream' },
    handle({ params, query, context, request, response }) {
      const since = String(request.headers['last-event-id'] ?? '')
      if (!/^\d{0,15}$/.test(since)) throw new PetrelError('INVALID', 'the Last-Event-ID is not the id of an event')
      return streamSession(context, params.session, Number(since), query.lists === 'false' ? 'none' : 'whole', response)
    },
  }),
  operationRoute('enroll', {
    name: 'enroll',
    method: 'POST',
    path: '/v1/sessions/{session}/participants',
    summary: 'Enrols a participant for as long as the lease lasts.',
    body: ({ name, role }) => z.strictObject({ lease: leaseIdSchema, name, role }),
    request: ({ params: { session }, body: { name, role } }) => ({ session, name, role }),
    lease: ({ body }) => body.lease,
    answer: 'Participant',
    respond: (_, { params: { session }, body: { name, role } }) => ({ session, name, role: role ?? null }),
  }),
  operationRoute('leave', {
    name: 'leave',
    method: 'POST',
    path: '/v1/sessions/{session}/participants/{participant}/leave',
    summary: "Ends an enrolment. The participant's waits end and its grants are aborted, so stop their work first.",
    access: 'vital',
    body: () => z.strictObject({ lease: leaseIdSchema }),
    request: ({ params }) => ({ session: params.session, name: params.participant }),
    lease: ({ body }) => body.lease,
  }),
  route({
    name: 'listWaits',
    method: 'GET',
    path: '/v1/waits',
    summary: 'Every waiter, in order, and who stands in its way. Pages go in order of arrival.',
    query: pagingSchema.extend({
      label: nameSchema.optional().describe('Only those with this label.'),
      session: sessionNameSchema.optional().describe('Only those that ask for something in this session.'),
    }),
    answer: 'Waits',
    handle: (call) => readList(call, { type: 'waits', label: call.query.label, session: call.query.session }),
  }),
]
