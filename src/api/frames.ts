// The client protocol: the messages that a client and a node exchange over a WebSocket, and how a frame is parsed.
import { z } from 'zod'
import { bestEffortMessageSchema } from './channels.js'
import { commandSchemas, type LeaseEvent } from './commands.js'
import { unionOf } from './define.js'
import { type Failure, PetrelError } from './errors.js'
import { CLIENT_PROTOCOL_VERSION, LIMITS } from './limits.js'
import { type Delivery, fetchSchema } from './messaging.js'
import { sessionNameSchema } from './protocol.js'
import { QUERIES, type QueryResults } from './queries.js'
import type { PictureLists, SessionEvent, SessionPicture } from './pictures.js'
import { parseJson, validate, type SizeLimits } from './validate.js'
import type { MemberView } from './views/cluster.js'
import { followSchema, type WorkflowNotification } from './workflow-watches.js'

// Messages carry queries and their answers, so code that handles messages can import these from here.
export type { PrepareQuery, Query, QueryResults } from './queries.js'

export const querySchema = unionOf(QUERIES)

const clientMessage = z.discriminatedUnion('type', [
  // `client` is a secret that the client makes up. It ties leases to their owner on any node.
  // The lease keeper opens a second connection with `standby`, which receives only the answers to its own renewals.
  z.strictObject({
    type: z.literal('hello'),
    version: z.int(),
    client: z.string().min(16).max(64),
    standby: z.boolean().optional(),
    token: z.string().max(256).optional(),
  }),
  z.strictObject({ type: z.literal('ping') }),
  z.strictObject({ type: z.literal('query'), id: z.int(), query: querySchema }),
  // The node answers with a picture of the session, no older than the entry `since`, and then with its events.
  // With `page: 'first'` a large picture comes in pages, and the client asks for each further one with `page: 'next'`.
  z.strictObject({
    type: z.literal('watch'),
    session: sessionNameSchema,
    since: z.int().min(0),
    page: z.enum(['first', 'next']).optional(),
  }),
  z.strictObject({ type: z.literal('unwatch'), session: sessionNameSchema }),
  fetchSchema,
  fetchSchema.pick({ lease: true, inbox: true }).extend({ type: z.literal('unfetch') }),
  bestEffortMessageSchema,
  followSchema,
  followSchema.extend({ type: z.literal('unfollow') }),
  ...commandSchemas,
])

export type ClientMessage = z.infer<typeof clientMessage>

/** A node sends this in answer to `hello`, and again whenever commands or events may have been lost on the way. */
export interface ClusterNotice {
  type: 'cluster'
  cluster: string
  node: string
  leader: string | null
  term: number
  members: MemberView[]
  frameBytes: number
  /** Set if `open` may have a `name`. A node of the first release closes the connection at a field that it does not know. */
  takesNames?: true
  /** The cluster version when the notice was sent. A node of the first release leaves it out. */
  clusterVersion?: number
  /** A node with many clients sets this to the time over which they should spread their dials if they all reconnect. */
  spreadMs?: number
}

/** `more`: the picture's lists go on in a further page. Events arrive between the pages, and no page is older than they. */
export type WatchMessage =
  | { type: 'picture'; session: string; index: number; picture: SessionPicture; more?: true; continued?: undefined }
  | { type: 'picture'; session: string; index: number; picture: PictureLists; more?: true; continued: true }
  | { type: 'events'; session: string; index: number; events: SessionEvent[] }

export type InboxMessage =
  | { type: 'deliveries'; inbox: string; deliveries: Delivery[] }
  /**
   * Answers each part of a best-effort message. `stale` means that the channel has become reliable, so the client must
   * send the message reliably instead.
   */
  | { type: 'cast'; inbox: string; id: number; part: number; error?: Failure; stale?: true }

export type ServerMessage =
  | ClusterNotice
  | LeaseEvent
  | WatchMessage
  | InboxMessage
  | WorkflowNotification
  | ({ type: 'pong' } & Pick<ClusterNotice, 'spreadMs'>)
  /** The client's latest batch waits in a long queue, so the client should send fewer operations at a time. */
  | { type: 'busy' }
  | { type: 'answer'; id: number; result: QueryResults[keyof QueryResults] }
  | { type: 'refusal'; id: number; error: Failure }
  /** The node closes the connection after this message. */
  | { type: 'error'; error: Failure }

const MAX_MESSAGES_PER_FRAME = 2048
let compiledMessage: typeof clientMessage | undefined

/**
 * Compiles the schema on first use. That takes tens of milliseconds, which commands that only load this file must not pay.
 */
export const compileClientMessage = (): typeof clientMessage => (compiledMessage ??= z.compile(clientMessage))

/** A frame is a JSON array of messages. It is accepted or refused whole. */
export function parseClientFrame(text: string, limits: SizeLimits = LIMITS): ClientMessage[] {
  const frame = parseJson(text, limits, 'frame')
  if (!Array.isArray(frame)) throw new PetrelError('INVALID', 'a frame must be a JSON array of messages')
  if (frame.length > MAX_MESSAGES_PER_FRAME) {
    throw new PetrelError('LIMIT', `a frame holds at most ${MAX_MESSAGES_PER_FRAME} messages`)
  }
  return frame.map((message: Record<string, unknown> | null) => {
    // The version is checked before the schema, since another version's hello may have other fields.
    if (
      message?.type === 'hello' &&
      typeof message.version === 'number' &&
      message.version !== CLIENT_PROTOCOL_VERSION
    ) {
      const versions = `${message.version}, and this node speaks ${CLIENT_PROTOCOL_VERSION}`
      throw new PetrelError('INVALID', `the client speaks protocol version ${versions}`)
    }
    // The count is checked first, because the schema would examine every operation before it looked at their number.
    if (Array.isArray(message?.operations) && message.operations.length > LIMITS.unansweredCommands) {
      throw new PetrelError('LIMIT', `a batch holds at most ${LIMITS.unansweredCommands} operations`)
    }
    return validate(compileClientMessage(), message, 'malformed message')
  })
}
