// The routes with which a program joins a group as an instance, and handles the group's messages.
import { z } from 'zod'
import { toJson } from '../../../api/bodies.js'
import { leaseLost } from '../../../api/errors.js'
import { standbyRoleAt, topicSchema } from '../../../api/groups.js'
import { LIMITS } from '../../../api/limits.js'
import { fieldsOf } from '../../../api/operations.js'
import { cursorSchema, pollSchema } from '../input.js'
import { showBody, showState } from '../messaging/bodies.js'
import { ChunkUploader } from '../messaging/send.js'
import { leaseIdSchema, ok, route } from '../route.js'
import { traceparentOf } from '../trace-header.js'
import { parseRequestId, requestIdOf } from './requests.js'

const join = fieldsOf('join')
const fence = z.int().min(1).describe("The message's.")

const stateOf = (state: unknown): string | undefined =>
  state === undefined ? undefined : toJson(state, 'the state', LIMITS.stateBytes)

const emitted = z
  .strictObject({
    topic: topicSchema,
    body: z.unknown().optional(),
    bytes: z.base64().optional(),
    optional: z.boolean().optional().describe('Drops the message if no group matches. Otherwise it is parked.'),
  })
  .refine(({ body, bytes }) => (body === undefined) !== (bytes === undefined), 'expected either body or bytes')

export const INSTANCE_ROUTES = [
  route({
    name: 'joinGroup',
    method: 'POST',
    path: '/v1/groups/{group}/instances',
    summary: 'Joins a group for as long as the lease lasts.',
    body: z.strictObject({
      lease: leaseIdSchema,
      name: join.name,
      site: join.site.default('main'),
      initial: z.unknown().optional().describe('The state of a slot that has committed none.'),
      pipelined: z
        .boolean()
        .optional()
        .describe("Lets the instance use the group's `prefetch`. It must then handle messages that have `follows`."),
    }),
    opaque: ['initial'],
    answer: 'Instance',
    async handle({ params: { group }, body: { lease: id, name, site, initial, pipelined }, context }) {
      const lease = context.parseLease(id)
      const { number } = await context.call(
        { type: 'join', group, name, site, initial: stateOf(initial), pipelined: pipelined || undefined },
        { lease },
      )
      return { id: requestIdOf(lease, number) }
    },
  }),
  route({
    name: 'receiveWork',
    method: 'POST',
    path: '/v1/instances/{instance}/receive',
    summary:
      'Answers with a change of role, or with messages. A new primary gets none until it has acknowledged its role.',
    noIdempotencyKey: true,
    access: 'vital',
    body: z.strictObject({
      ack: cursorSchema,
      wait: pollSchema.prefault(0).describe('How long the node may hold the answer back while there is nothing new.'),
    }),
    answer: 'Work',
    async handle({ params, body: { ack, wait }, context }) {
      const { lease, seq } = parseRequestId(context, params.instance, 'an instance')
      const find = () => {
        const { machine } = context.node.replica
        if (!machine.hasLease(lease.client, lease.number)) throw leaseLost()
        return machine.messaging.views.findInstance(lease.number, seq)
      }
      await context.readBarrier()
      if (find().needsAck(ack)) {
        await context.call({ type: 'ack', inbox: { seq }, through: ack }, { lease })
      }
      const address = { lease: lease.number, inbox: { seq } }
      const found = await context.frontend.inboxPollers.poll(
        context,
        { client: lease.client, address, after: ack, waitMs: wait },
        find,
      )
      const { slot, site } = find()
      const messages = found.flatMap((one) => {
        if (!('head' in one) || !one.head.work) return []
        const { id, origin: topic, position = 0, bytes = false, traceparent, work } = one.head
        const details = { fence: work.claimed ? position : null, slot: work.slot, attempt: work.attempt, traceparent }
        const basis = work.state === undefined ? { follows: work.follows } : showState(work.state)
        return { id, topic, ...details, ...basis, ...showBody({ text: one.parts.join(''), bytes }) }
      })
      const last = found.at(-1)
      const cursor = (last && ('head' in last ? last.head : last).position) ?? ack
      return { role: slot === null ? standbyRoleAt(site) : ('primary' as const), slot, messages, cursor }
    },
  }),
  route({
    name: 'commitWork',
    method: 'POST',
    path: '/v1/instances/{instance}/commit',
    summary:
      'Acknowledges a message, stores the state and publishes, in one step. A fence that is not current gets REVOKED.',
    access: 'vital',
    body: z.strictObject({
      fence,
      state: z.unknown().optional().describe('Without it the state stays.'),
      emit: z.array(emitted).max(LIMITS.emitted).default([]),
    }),
    opaque: ['state', 'body'],
    takesTrace: true,
    answer: 'Ok',
    async handle({ params, body, context, request }) {
      const { lease, seq } = parseRequestId(context, params.instance, 'an instance')
      const state = stateOf(body.state)
      const parts = new ChunkUploader(context, lease)
      await parts.use(async () => {
        const emit = []
        for (const [at, { topic, body: value, bytes, optional }] of body.emit.entries()) {
          emit.push({
            topic,
            optional: optional || undefined,
            traceparent: traceparentOf(request, context),
            body: await parts.store({ bytes: bytes !== undefined, text: bytes ?? JSON.stringify(value) }, at),
          })
        }
        return context.call({ type: 'commit', join: seq, fence: body.fence, state, emit }, { lease })
      })
      return ok()
    },
  }),
  route({
    name: 'failWork',
    method: 'POST',
    path: '/v1/instances/{instance}/fail',
    summary: 'Counts an attempt at a message, which is then tried again or parked.',
    access: 'vital',
    body: z.strictObject({ fence, cause: fieldsOf('fail').cause }),
    answer: 'Ok',
    handle({ params, body, context }) {
      const { lease, seq } = parseRequestId(context, params.instance, 'an instance')
      return context.call({ type: 'fail', join: seq, ...body }, { lease }).then(ok)
    },
  }),
  route({
    name: 'leaveGroup',
    method: 'DELETE',
    path: '/v1/instances/{instance}',
    summary: 'Leaves the group. Its slot is handed on at once, with any message that it has not committed.',
    access: 'vital',
    answer: 'Ok',
    handle({ params, context }) {
      const { lease, seq } = parseRequestId(context, params.instance, 'an instance')
      return context.call({ type: 'quit', join: seq }, { lease }).then(ok)
    },
  }),
]
