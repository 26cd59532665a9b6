// The views of channels and of groups.
import { z } from 'zod'
import { groupSettingsSchema, INSTANCE_ROLES, SITES } from '../groups.js'
import type { EncodedBody } from '../messaging.js'
import { channelSchema } from '../protocol.js'
import { boolean, integer, object, text } from './fields.js'

const names = z.array(text).nullable()

const qualitiesSchema = channelSchema
  .omit({ jitter: true })
  .required()
  .extend({ send: names, receive: names, during: names, jitterMs: integer })

export const receiverViewSchema = object({ name: text, unacknowledged: integer })

export const channelViewSchema = object({
  name: text,
  qualities: qualitiesSchema,
  /** The qualities that `channel set` has changed. */
  overrides: channelSchema,
  /** How many messages have senders that wait for room. */
  waiting: integer,
  /** On a channel with `deliver: one`, how many messages have not been handed to any receiver yet. */
  unclaimed: integer,
  retained: integer,
  receivers: z.array(receiverViewSchema),
})

export const groupSummarySchema = object({
  name: text,
  settings: groupSettingsSchema,
  instances: z.array(
    object({
      name: text,
      site: z.enum(SITES),
      role: z.enum(INSTANCE_ROLES),
      slot: integer.nullable(),
      /** Whether the instance has taken up its role. A primary gets no message until then. */
      ready: boolean,
      /** True if the instance let a message time out without answering. It cannot be promoted until it answers. */
      silent: boolean,
      pipelined: boolean.describe("Whether the instance can use the group's `prefetch`. Any other gets single claims."),
      /** The name of the instance's client, or its address if it gave none. Null at cluster version 1. */
      client: text.nullable(),
      /** When the instance joined, as an ISO 8601 time in UTC. Null at cluster version 1. */
      since: text.nullable().describe('When the instance joined, in ISO 8601.'),
    }),
  ),
  /** Whether the group has ever had a primary. */
  started: boolean,
  /** How many messages are not yet handled or parked. */
  pending: integer,
  parked: integer,
  /** How many messages have publishers that wait for room. */
  waiting: integer,
})

/** A slot without its state, which the library, the WebSocket protocol and HTTP each present in their own way. */
export const slotViewSchema = object({
  instance: text.nullable(),
  /** The id of the message that the slot is handling. */
  handling: integer.nullable(),
  claimed: integer.describe('How many messages the primary has been given, and has not committed yet.'),
})

/** A parked message without its body, which the library, the WebSocket protocol and HTTP each present in their own way. */
export const parkedMessageSchema = object({
  id: integer,
  topic: text,
  attempts: integer,
  /** Why the last attempt failed, or that no group matched the topic. */
  cause: text,
  /** Set if this group's handler emitted the message and no group matched its topic. Resending routes it by topic again. */
  unmatched: z.literal(true).optional().describe('The group emitted it, and no group matched its topic.'),
})

/** A channel's qualities, with every default filled in. Null means anyone for `send` and `receive`, and always for `during`. */
export type Qualities = z.infer<typeof qualitiesSchema>
export type ChannelView = z.infer<typeof channelViewSchema>
export type GroupSummary = z.infer<typeof groupSummarySchema>

/** In the WebSocket protocol a state is JSON text, which the library parses. */
export interface GroupView<State = unknown> extends GroupSummary {
  slots: ({ state: State } & z.infer<typeof slotViewSchema>)[]
}

export interface ParkedMessage<Body = unknown> extends z.infer<typeof parkedMessageSchema> {
  /** The body is left out if it is longer than 64 Ki characters. `client.getParkedBody` then reads it. */
  body?: Body
  /** The text of the body, in place of `body`, if it cannot be read exactly: it may have a number that would be rounded. */
  json?: string
}

export type ParkedOnWire = ParkedMessage<EncodedBody>
