// The operations of channels and groups. They join those of commands.ts.
import { z } from 'zod'
import { addressing, qualityChangesSchema } from './channels.js'
import { groupSettingsSchema, SITES, topicSchema } from './groups.js'
import { LIMITS } from './limits.js'
import { bodySchema as body, counter, inboxSchema, partSchema } from './messaging.js'
import { nameSchema as name } from './protocol.js'

const flag = z.literal(true).optional()
const state = z.string().max(LIMITS.stateBytes)

export const messagingOperations = [
  // Without `upload` it begins one. The reply has its id.
  z.strictObject({
    type: z.literal('part'),
    upload: counter.optional(),
    index: counter.max(LIMITS.parts),
    text: partSchema,
  }),
  z.strictObject({ type: z.literal('drop-upload'), upload: counter }),
  // Gives up a `send` or `publish` that waits for room.
  z.strictObject({ type: z.literal('withdraw'), request: counter }),
  z.strictObject({ type: z.literal('ack'), inbox: inboxSchema, through: counter }),

  // With `atOnce` it is blocked where it would have waited.
  z.strictObject({ type: z.literal('send'), enroll: counter, channel: name, ...addressing, body, atOnce: flag }),
  // Begins or ends a receiver's loop. What an earlier loop was handed above `seen` goes to other receivers.
  z.strictObject({ type: z.literal('listen'), enroll: counter, channel: name, on: z.boolean(), seen: counter }),
  z.strictObject({ type: z.literal('set-channel'), session: name, channel: name, qualities: qualityChangesSchema }),

  z.strictObject({ type: z.literal('create-group'), settings: groupSettingsSchema, update: flag }),
  z.strictObject({ type: z.literal('delete-group'), group: name, force: flag }),
  // With `optional`, a message that no group matches is dropped. Without it, `publish` fails and `commit` parks the message.
  z.strictObject({ type: z.literal('publish'), topic: topicSchema, body, atOnce: flag, optional: flag }),
  z.strictObject({ type: z.literal('join'), group: name, name, site: z.enum(SITES), initial: state.optional() }),
  z.strictObject({ type: z.literal('quit'), join: counter }),
  z.strictObject({
    type: z.literal('commit'),
    join: counter,
    fence: counter,
    state: state.optional(),
    emit: z
      .array(z.strictObject({ topic: topicSchema, body, optional: flag }))
      .max(LIMITS.emitted)
      .optional(),
  }),
  // With `stepDown` the next attempt goes to another instance, if there is one.
  z.strictObject({
    type: z.literal('fail'),
    join: counter,
    fence: counter,
    cause: z.string().max(LIMITS.causeLength),
    stepDown: flag,
    /** The cluster had no room for the result, so this attempt does not count. */
    excused: flag,
  }),
  // Without ids, the oldest `most` whose ids are above `after`. The reply has their count.
  z.strictObject({
    type: z.literal('unpark'),
    group: name,
    as: z.enum(['resend', 'discard']),
    ids: z.array(counter).max(LIMITS.unparked).optional(),
    most: counter.max(LIMITS.unparked).optional(),
    after: counter.optional(),
  }),
] as const

export type MessagingOperation = z.infer<(typeof messagingOperations)[number]>

const TYPES = new Set<string>(messagingOperations.map(({ shape }) => shape.type.value))

export const isMessagingOperation = (operation: { type: string }): operation is MessagingOperation =>
  TYPES.has(operation.type)
