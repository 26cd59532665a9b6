// The routes for the channels of sessions.
import { z } from 'zod'
import { leaseLost } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import { nameSchema } from '../../../api/protocol.js'
import { cursorSchema, flag, pollSchema } from '../input.js'
import { showBody } from '../messaging/bodies.js'
import { cast, sendReliably } from '../messaging/send.js'
import { operationRoute } from '../operation-route.js'
import { isPaged, pagingSchema, readSection } from '../paging.js'
import type { PresentedLease, RequestContext } from '../request-context.js'
import { leaseIdSchema, route } from '../route.js'
import { traceparentOf } from '../trace-header.js'

/** Returns the node's view of all channels, or throws if the lease has ended. Call it only after a linearizable read. */
function viewsFor({ node }: RequestContext, lease: PresentedLease) {
  const { machine } = node.replica
  if (!machine.hasLease(lease.client, lease.number)) throw leaseLost()
  return machine.messaging.views
}

export const CHANNEL_ROUTES = [
  route({
    name: 'listChannels',
    method: 'GET',
    path: '/v1/sessions/{session}/channels',
    summary: "Each channel's qualities, and how far behind its receivers are. A page leaves the receivers out.",
    query: pagingSchema,
    answer: 'Channels',
    handle(call) {
      const query = { type: 'channels', session: call.params.session } as const
      return isPaged(call.query) ? readSection(call, query, 'channels') : call.context.query(query)
    },
  }),
  route({
    name: 'listReceivers',
    method: 'GET',
    path: '/v1/sessions/{session}/receivers',
    summary: "One page of the receivers of a session's channels, and how far behind each is.",
    query: pagingSchema,
    answer: 'Receivers',
    handle: (call) => readSection(call, { type: 'channels', session: call.params.session }, 'receivers'),
  }),
  operationRoute('set-channel', {
    name: 'setChannel',
    method: 'PATCH',
    path: '/v1/sessions/{session}/channels/{channel}',
    summary: 'Changes qualities mid-stream. Null gives one back the value that the protocol has.',
    body: ({ qualities }) => qualities,
    request: ({ params, body }) => ({ ...params, qualities: body }),
  }),
  route({
    name: 'send',
    method: 'POST',
    path: '/v1/sessions/{session}/channels/{channel}/messages',
    summary: 'Sends the body as a message. At a full window it waits, and then fails with LIMIT.',
    query: z.strictObject({
      lease: leaseIdSchema,
      from: nameSchema.describe('A participant that the lease has enrolled.'),
      to: z
        .union([nameSchema, z.array(nameSchema).max(LIMITS.addressees)])
        .optional()
        .describe('A role, or the name of a participant. It may be repeated.'),
      echo: flag('The sender gets the message too.'),
      sentAt: z.coerce.number().optional().describe("Milliseconds on the sender's clock, for a channel with `jitter`."),
      wait: pollSchema.prefault('10s').describe('How long to wait for room.'),
    }),
    body: 'message',
    takesTrace: true,
    answer: 'Posted',
    async handle({ params: { session, channel: name }, query, body, context, request }) {
      const lease = context.parseLease(query.lease)
      const addressing = {
        to: query.to === undefined ? undefined : [query.to].flat(),
        echo: query.echo === 'true' || undefined,
        sentAt: query.sentAt,
        traceparent: traceparentOf(request, context),
      }
      await context.readBarrier()
      const { participant, channel } = viewsFor(context, lease).findSenderByName(
        lease.number,
        session,
        query.from,
        name,
      )
      const sender = { enroll: participant.seq, channel: name, ...addressing }
      const relayed = channel.qualities.reliable ? undefined : await cast(context, lease, sender, body)
      const draft = { origin: query.from, text: '', length: body.text.length, ...addressing }
      return (
        relayed ??
        sendReliably(context, {
          body,
          lease,
          waitMs: query.wait,
          send: (stored, step) =>
            context.call({ type: 'send', ...sender, body: stored, atOnce: true }, { lease, step }),
          hasRoom: ({ messaging }) => messaging.views.hasRoomInChannel(session, name, draft),
        })
      )
    },
  }),
  route({
    name: 'receive',
    method: 'POST',
    path: '/v1/sessions/{session}/channels/{channel}/receive',
    summary: 'Acknowledges the messages through a cursor, and answers with those after it.',
    noIdempotencyKey: true,
    body: z.strictObject({
      lease: leaseIdSchema,
      name: nameSchema.describe('A participant that the lease has enrolled.'),
      ack: cursorSchema,
      wait: pollSchema.prefault(0).describe('How long the node may hold the answer back while there is no message.'),
      stop: z.boolean().optional().describe('Only acknowledges. With `deliver: one`, nothing more is handed to it.'),
    }),
    answer: 'Messages',
    async handle({ params: { session, channel: name }, body: { ack, wait, stop, ...who }, context }) {
      const lease = context.parseLease(who.lease)
      const find = () => viewsFor(context, lease).findReceiverByName(lease.number, session, who.name, name)
      await context.readBarrier()
      const receiver = find()
      const inbox = { seq: receiver.enroll, channel: name }
      if (receiver.isListening === (stop === true)) {
        await context.call(
          { type: 'listen', enroll: inbox.seq, channel: name, on: !stop, seen: ack },
          { lease, step: 'listen' },
        )
      }
      if (receiver.needsAck(ack)) await context.call({ type: 'ack', inbox, through: ack }, { lease })
      const address = { lease: lease.number, inbox, session }
      const found = stop
        ? []
        : await context.frontend.inboxPollers.poll(
            context,
            { client: lease.client, address, after: ack, waitMs: wait },
            find,
          )
      const messages = found
        .filter((one) => 'head' in one)
        .map(({ head: { id, origin: from, position, sentAt, traceparent, bytes = false }, parts }) => {
          return { id, from, cursor: position, sentAt, traceparent, ...showBody({ text: parts.join(''), bytes }) }
        })
      return { messages, cursor: messages.findLast(({ cursor }) => cursor !== undefined)?.cursor ?? ack }
    },
  }),
]
