// The routes for groups, topics and parked messages. Those for a group's instances are in instances.ts.
import { z } from 'zod'
import { validateQuery } from '../../../api/queries.js'
import type { GroupSettings } from '../../../api/groups.js'
import type { GroupView } from '../../../api/views/messaging.js'
import { asTooLarge, rethrowAs } from '../errors.js'
import { countSchema, flag, pollSchema } from '../input.js'
import { showBody, showState } from '../messaging/bodies.js'
import { sendReliably } from '../messaging/send.js'
import { operationRoute } from '../operation-route.js'
import { listsFlag, pagingSchema, readHead, readList, readSection } from '../paging.js'
import { ok, route } from '../route.js'
import { traceparentOf } from '../trace-header.js'

const unparking = (as: 'resend' | 'discard', summary: string) =>
  operationRoute('unpark', {
    name: `${as}Parked`,
    method: 'POST',
    path: `/v1/groups/{group}/parked/${as}`,
    summary,
    body: ({ ids, after }) =>
      z.strictObject({
        ids: ids.describe('Without them, the oldest 1000.'),
        after: after.describe('Without `ids`, only the messages whose ids are higher than this.'),
      }),
    request: ({ params: { group }, body: { ids, after } }) => ({ group, as, ids, after }),
    answer: 'Unparked',
    respond: ({ count, skipped }) => ({ count, skipped }),
  })

const showSlot = ({ state, ...slot }: GroupView<string>['slots'][number]) => ({ ...showState(state), ...slot })

export const GROUP_ROUTES = [
  route({
    name: 'listGroups',
    method: 'GET',
    path: '/v1/groups',
    summary: 'The groups that the token covers.',
    query: pagingSchema,
    answer: 'Groups',
    handle: (call) => readList(call, { type: 'groups' }),
  }),
  route({
    name: 'createGroup',
    method: 'POST',
    path: '/v1/groups',
    summary: 'Creates the group that the body declares, in YAML or JSON. Repeating it changes nothing.',
    query: z.strictObject({ update: flag('Replaces the settings of a group that exists with others.') }),
    takes: 'application/yaml',
    body: z.string(),
    answer: 'Created',
    async handle({ query, body: text, context }) {
      const prepare = async (): Promise<string> =>
        context.query(validateQuery({ type: 'prepare', text, file: '<group>', group: true }, 'the group'))
      const settings = JSON.parse(await prepare().catch(asTooLarge)) as GroupSettings
      const update = query.update === 'true' || undefined
      await context.call({ type: 'create-group', settings, update }).catch((error) => rethrowAs(409, 'INVALID', error))
      return { name: settings.name }
    },
  }),
  route({
    name: 'getGroup',
    method: 'GET',
    path: '/v1/groups/{group}',
    summary: "Its instances, its slots' states, and its counts of messages.",
    query: z.strictObject({ lists: listsFlag('the slots') }),
    answer: 'Group',
    async handle(call) {
      const query = { type: 'group', name: call.params.group } as const
      if (call.query.lists === 'false') return readHead(call, query)
      const view = await call.context.query(query)
      return { ...view, slots: view.slots.map(showSlot) }
    },
  }),
  route({
    name: 'listSlots',
    method: 'GET',
    path: '/v1/groups/{group}/slots',
    summary: "One page of a group's slots, with their states.",
    query: pagingSchema,
    answer: 'Slots',
    handle: async (call) =>
      (await readSection(call, { type: 'group', name: call.params.group }, 'slots')).map(showSlot),
  }),
  route({
    name: 'deleteGroup',
    method: 'DELETE',
    path: '/v1/groups/{group}',
    summary: 'Deletes a group with its states.',
    query: z.strictObject({ force: flag('Even if it has messages or instances.') }),
    answer: 'Ok',
    handle: ({ params: { group }, query, context }) =>
      context
        .call({ type: 'delete-group', group, force: query.force === 'true' || undefined })
        .then(ok, (error) => rethrowAs(409, 'INVALID', error)),
  }),
  route({
    name: 'publish',
    method: 'POST',
    path: '/v1/topics/{topic}',
    summary:
      'Publishes the body to every group that the topic matches, or fails with NOT_FOUND if none does. At maxPending it waits, and then fails with LIMIT.',
    query: z.strictObject({
      wait: pollSchema.prefault('10s').describe('How long to wait for room.'),
      optional: flag('Succeeds, and drops the message, if no group matches.'),
    }),
    body: 'message',
    takesTrace: true,
    answer: 'Posted',
    handle: ({ params: { topic }, query, body, context, request }) =>
      sendReliably(context, {
        body,
        waitMs: query.wait,
        send: (stored, step) =>
          context.call(
            {
              type: 'publish',
              topic,
              body: stored,
              atOnce: true,
              optional: query.optional === 'true' || undefined,
              traceparent: traceparentOf(request, context),
            },
            { step },
          ),
        hasRoom: ({ messaging }) => messaging.views.hasRoomForTopic(topic),
      }),
  }),
  route({
    name: 'listParked',
    method: 'GET',
    path: '/v1/groups/{group}/parked',
    summary: 'Up to 64 of the messages that have used up their attempts, or were emitted and matched no group, by id.',
    query: pagingSchema.extend({
      after: countSchema.default(0).describe('The last id of the page before.'),
    }),
    answer: 'Parked',
    async handle(call) {
      const page = await readList(call, { type: 'parked', group: call.params.group, after: call.query.after })
      return page.map(({ body, ...message }) => ({ ...message, ...(body && showBody(body)) }))
    },
  }),
  route({
    name: 'getParkedBody',
    method: 'GET',
    path: '/v1/groups/{group}/parked/{message}/body',
    summary: 'The body of one parked message, in parts. Ask for pages if it may be longer than 16 MiB as text.',
    query: pagingSchema,
    answer: 'BodyParts',
    handle: (call) => readList(call, { type: 'parked-body', group: call.params.group, id: call.params.message }),
  }),
  unparking(
    'resend',
    'Puts parked messages at the end of the backlog, with their attempts afresh. Emitted ones are routed by topic again.',
  ),
  unparking('discard', 'Deletes parked messages.'),
]
