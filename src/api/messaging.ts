// The bodies of messages, and the inboxes from which receivers fetch them. Channels and groups share both.
import { z } from 'zod'
import { LIMITS } from './limits.js'
import { nameSchema } from './protocol.js'

export const counter = z.int().min(0)

/** A body is text: JSON, or with `bytes` base64. The cluster never looks inside it. */
export interface EncodedBody {
  bytes: boolean
  text: string
}

export const maxBodyCharacters = (bytes: boolean): number =>
  bytes ? 4 * Math.ceil(LIMITS.bodyBytes / 3) : LIMITS.bodyBytes

export const partSchema = z.string().max(LIMITS.partLength)

/**
 * A body as an operation carries it. A long body is first uploaded in parts, so that other calls can pass between them.
 * `text` is the last part, which for most bodies is the only one.
 */
export const bodySchema = z.strictObject({
  text: partSchema,
  bytes: z.literal(true).optional(),
  upload: counter.optional(),
})

export const PARTS_EXPIRED = 'the leading parts of the body have expired'

export type Body = z.infer<typeof bodySchema>

/** Identifies an inbox. `seq` is the sequence number of the `enroll` or, without a channel, of the `join` or `work`. */
export const inboxSchema = z.strictObject({ seq: counter, channel: nameSchema.optional() })

export type InboxId = z.infer<typeof inboxSchema>

export const inboxKeyOf = (lease: number, { seq, channel = '' }: InboxId): string => `${lease}/${seq}/${channel}`

/** The details of a message apart from its body. `origin` is the name of its sender, or its topic. */
export interface MessageHeader {
  id: number
  origin: string
  bytes?: true
  /** The time of sending by the sender's clock, on a channel that restores the spacing of messages. */
  sentAt?: number
  /** The trace in which the message was sent. */
  traceparent?: string
}

/** A message, or one part of it. */
export interface MessageChunk extends MessageHeader {
  /**
   * The message's position in the inbox, which for a claimed message is also its fence. Best-effort messages have none.
   */
  position?: number
  text: string
  more?: true
  /**
   * If only this receiver has the message, this is the sequence number of the `listen` under which it was handed over.
   */
  loop?: number
  /** The enrolment that sent a best-effort message. The `id` of such a message counts only that sender's messages. */
  sender?: string
  /** What an instance of a group needs to handle the message. A hot standby's copy is not `claimed`. */
  work?: { slot: number; attempt: number; claimed: boolean; timeoutMs: number } & WorkBasis
}

/**
 * The state on which a message is to be handled. A claim whose predecessor has not committed yet has the fence of that
 * predecessor instead, and its state is the result that the instance has for that fence.
 */
export type WorkBasis = { state: string; follows?: undefined } | { state?: undefined; follows: number }

/** An instance has become the primary of a slot, or a standby. */
export interface RoleAssignment {
  position: number
  post: { slot: number; state: string } | null
}

export type Delivery = MessageChunk | RoleAssignment

/** A node answers with the deliveries above `after`, once there are any. `session` asks for best-effort messages too. */
export const fetchSchema = z.strictObject({
  type: z.literal('fetch'),
  lease: counter,
  inbox: inboxSchema,
  after: counter,
  session: nameSchema.optional(),
})

export type Fetch = z.infer<typeof fetchSchema>

/** A character takes at most three bytes in a frame, and the rest of the call needs room too. */
export const partLengthFor = (frameBytes: number): number =>
  Math.min(LIMITS.partLength, Math.floor((frameBytes - 16 * 1024) / 3))

export function splitText(text: string, length: number): string[] {
  const count = Math.max(1, Math.ceil(text.length / length))
  return Array.from({ length: count }, (_, part) => text.slice(part * length, (part + 1) * length))
}
