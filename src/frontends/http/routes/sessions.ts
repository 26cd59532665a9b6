import { z } from 'zod'
import { fieldsOf } from '../../../api/commands.js'
import { PetrelError } from '../../../api/errors.js'
import { type PrepareQuery, querySchema } from '../../../api/frames.js'
import { nameSchema, paramsSchema, sessionNameSchema } from '../../../api/protocol.js'
import { validate } from '../../../api/validate.js'
import { asTooLarge, rethrowAs } from '../errors.js'
import { streamSession } from '../event-stream.js'
import { flag } from '../input.js'
import { listsFlag, pagingSchema, readHead, readList, readSection } from '../paging.js'
import type { RequestContext } from '../request-context.js'
import { leaseIdSchema, ok, route } from '../route.js'

const FORCE = 'Creates the session even if the bounded check finds a fault in the protocol.'

const enroll = fieldsOf('enroll')
const resolve = fieldsOf('resolve')

async function create(
  context: RequestContext,
  name: string,
  query: Omit<PrepareQuery, 'type'>,
): Promise<{ name: string }> {
  const prepare = async (): Promise<string> => {
    validate(nameSchema, name, 'the name')
    return context.query(validate(querySchema, { type: 'prepare', ...query }, 'the protocol') as PrepareQuery)
  }
  const definition = await prepare().catch(asTooLarge)
  // The protocol is sound, so what stands in the way is the name.
  await context.call({ type: 'create', session: name, definition }).catch((error) => rethrowAs(409, 'INVALID', error))
  return { name }
}

export const SESSION_ROUTES = [
  route({
    name: 'listSessions',
    method: 'GET',
    path: '/v1/sessions',
    summary: 'The sessions that the token covers, by name.',
    query: pagingSchema.extend({
      contains: nameSchema.optional().describe('Only those with this text in their names.'),
      after: sessionNameSchema.optional().describe('The last name of the page before.'),
    }),
    answer: 'Sessions',
    handle(call) {
      const { contains, after, limit } = call.query
      return readList(call, { type: 'sessions', contains, after, limit })
    },
  }),
  route({
    name: 'createSession',
    method: 'POST',
    path: '/v1/sessions',
    summary: 'Creates a session. Repeating it with the same protocol and params changes nothing.',
    body: z.strictObject({
      name: nameSchema,
      protocol: z.union([z.string(), z.looseObject({})], 'expected a protocol as an object, or as YAML text'),
      params: paramsSchema.optional(),
      force: z.boolean().optional().describe(FORCE),
    }),
    answer: 'Created',
    handle({ body: { name, protocol, ...options }, context }) {
      const source =
        typeof protocol === 'string' ? { text: protocol, file: '<protocol>' } : { text: JSON.stringify(protocol) }
      return create(context, name, { ...source, ...options })
    },
  }),
  route({
    name: 'createSessionFromFile',
    method: 'PUT',
    path: '/v1/sessions/{session}',
    summary: 'Creates a session from a protocol file, in YAML or JSON.',
    query: z.strictObject({ force: flag(FORCE) }),
    takes: 'application/yaml',
    body: z.string(),
    answer: 'Created',
    handle: ({ params, query, body, context }) =>
      create(context, params.session, { text: body, file: '<protocol>', force: query.force === 'true' }),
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
    name: 'setParams',
    method: 'PATCH',
    path: '/v1/sessions/{session}',
    summary: 'Changes params of a running session. Null gives one its first value back.',
    body: z.strictObject({ params: fieldsOf('set').params }),
    answer: 'Ok',
    handle: ({ params: { session }, body, context }) => context.call({ type: 'set', session, ...body }).then(ok),
  }),
  route({
    name: 'closeSession',
    method: 'DELETE',
    path: '/v1/sessions/{session}',
    summary: 'Ends its waits and enrolments, and revokes its grants.',
    answer: 'Ok',
    handle: ({ params: { session }, context }) => context.call({ type: 'close-session', session }).then(ok),
  }),
  route({
    name: 'releaseGrant',
    method: 'POST',
    path: '/v1/sessions/{session}/release',
    summary: 'Revokes a grant, or settles a parked one. `as` applies to this session, and `onAbort` to any others.',
    body: z.strictObject({ fence: resolve.fence, as: resolve.as }),
    answer: 'Ok',
    handle: ({ params: { session }, body, context }) => context.call({ type: 'resolve', session, ...body }).then(ok),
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
  route({
    name: 'enroll',
    method: 'POST',
    path: '/v1/sessions/{session}/participants',
    summary: 'Enrols a participant for as long as the lease lasts.',
    body: z.strictObject({ lease: leaseIdSchema, name: enroll.name, role: enroll.role }),
    answer: 'Participant',
    async handle({ params: { session }, body: { lease, name, role }, context }) {
      await context.call({ type: 'enroll', session, name, role }, { lease: context.parseLease(lease) })
      return { session, name, role: role ?? null }
    },
  }),
  route({
    name: 'leave',
    method: 'POST',
    path: '/v1/sessions/{session}/participants/{participant}/leave',
    summary: "Ends an enrolment. The participant's waits end and its grants are aborted, so stop their work first.",
    access: 'vital',
    body: z.strictObject({ lease: leaseIdSchema }),
    answer: 'Ok',
    handle: ({ params: { session, participant: name }, body, context }) =>
      context.call({ type: 'leave', session, name }, { lease: context.parseLease(body.lease) }).then(ok),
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
