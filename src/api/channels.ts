// The qualities of channels, the addressing of their messages, and the form of best-effort messages.
import { z } from 'zod'
import { toMilliseconds } from '../base/duration.js'
import { LIMITS } from './limits.js'
import { partSchema } from './messaging.js'
import { type ChannelDefinition, channelSchema, nameSchema } from './protocol.js'
import { traceparentSchema } from './traceparent.js'
import type { Qualities } from './views/messaging.js'

const DEFAULT_WINDOW = 1024

export function qualitiesOf(channel: ChannelDefinition): Qualities {
  const {
    reliable = true,
    order = 'fifo',
    window = DEFAULT_WINDOW,
    slow = 'wait',
    deliver = 'all',
    retain = 0,
  } = channel
  const listOf = (names: string | string[] | undefined): string[] | null =>
    names === undefined ? null : [names].flat()
  const [send, receive, during] = [listOf(channel.send), listOf(channel.receive), listOf(channel.during)]
  const jitterMs = toMilliseconds(channel.jitter) ?? 0
  return { send, receive, reliable, order, window, slow, jitterMs, deliver, during, retain }
}

/**
 * Who may send and receive cannot be changed. A receiver that lost its right would miss messages while still enrolled.
 */
const changeable = channelSchema.omit({ send: true, receive: true })

export const CHANGEABLE_QUALITIES = Object.keys(changeable.shape)

/** A null resets a quality to the value that the protocol declares. */
export type QualityChanges = { [Key in keyof z.infer<typeof changeable>]: ChannelDefinition[Key] | null }

export const qualityChangesSchema = z.strictObject(
  Object.fromEntries(Object.entries(changeable.shape).map(([key, schema]) => [key, schema.nullable().optional()])),
) as z.ZodType<QualityChanges>

export const addressing = {
  /** The roles or participants that get the message. Without this field, everyone who may receive gets it. */
  to: z.array(nameSchema).min(1).max(LIMITS.addressees).optional(),
  /** The sender gets its own message too, if it is among the receivers. */
  echo: z.literal(true).optional(),
  sentAt: z.number().optional(),
  traceparent: traceparentSchema.optional(),
}

export type Addressing = z.infer<z.ZodObject<typeof addressing>>

/** One part of a best-effort message, from its sender to a node. `id` counts the sender's casts on this channel. */
export const bestEffortMessageSchema = z.strictObject({
  type: z.literal('cast'),
  lease: z.int().min(0),
  enroll: z.int().min(0),
  channel: nameSchema,
  ...addressing,
  id: z.int().min(0),
  bytes: z.literal(true).optional(),
  part: z.int().min(0).max(LIMITS.parts),
  more: z.literal(true).optional(),
  text: partSchema,
})

export type BestEffortMessage = z.infer<typeof bestEffortMessageSchema>

/** A part of a best-effort message as the sender's node relays it to the other nodes, after accepting it. */
export const relayedSchema = bestEffortMessageSchema.extend({
  session: nameSchema,
  origin: nameSchema,
  only: nameSchema.optional(),
})

export type RelayedMessage = z.infer<typeof relayedSchema>
