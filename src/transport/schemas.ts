// The schema of each peer message. Raft trusts its input, so a frame that does not match must close its link before
// Raft sees it. Fields that this version does not know are passed through, and the texts of commands and records are
// not inspected.
import { z } from 'zod'
import type { LinkReport, PeerMessage } from '../replica/interfaces.js'

type Named<Type> = Extract<PeerMessage, { type: Type }>
type Shape<Message> = { [Field in Exclude<keyof Message, 'type' | 'mark'>]-?: z.ZodType<Message[Field]> }

const count = z.int().min(0)
const memberId = z.int().min(1)
const text = z.string()
const flag = z.literal(true).optional()

const memberFields = { id: memberId, name: text, key: text, peer: text, endpoint: text }
const membership = z.object({
  members: z.array(z.object({ ...memberFields, introductions: z.array(text).optional(), leaving: flag })),
  voters: z.array(memberId),
  outgoing: z.array(memberId),
  revision: count,
  lastId: memberId,
})
const position = { index: count, term: count, stamp: z.number().min(0) }
const mark = z.object({ incarnation: count, writes: count }).optional()

export const linkReportSchema: z.ZodType<LinkReport> = z.object({
  seen: mark,
  committed: z.object(position),
  version: z.int().min(1).optional(),
})

/** The type of this table makes the compiler require a schema for each type of message, and for each of its fields. */
const SHAPES: { [Type in PeerMessage['type']]: Shape<Named<Type>> } = {
  append: {
    term: count,
    prevIndex: count,
    prevTerm: count,
    entries: z.array(z.object({ ...position, data: text, membership: membership.optional() })),
    commit: count,
    round: count.optional(),
    mayBlock: flag,
  },
  ack: { term: count, index: count, round: count, unattended: flag },
  reject: { term: count, prevIndex: count, hintIndex: count, hintTerm: count, round: count },
  vote: { term: count, ballot: z.enum(['pre', 'real', 'transfer']), lastIndex: count, lastTerm: count },
  'vote-reply': { term: count, pre: z.boolean(), granted: z.boolean() },
  'timeout-now': { term: count },
  read: { term: count, id: text },
  'read-reply': { term: count, id: text, index: count },
  'snapshot-chunk': {
    term: count,
    transfer: count,
    number: count,
    checkpoint: z.object({ ...position, membership, hash: text }),
    records: z.array(z.tuple([text, text])),
  },
  'snapshot-ack': { term: count, transfer: count, number: count },
  forward: { commands: z.array(text) },
  petition: {
    id: text,
    change: z.discriminatedUnion('type', [
      z.object({ type: z.literal('add'), member: z.object(memberFields), replaces: memberId.optional() }),
      z.object({ type: z.literal('remove'), member: memberId }),
      z.object({ type: z.literal('transfer'), from: memberId, to: memberId.optional() }),
    ]),
    token: text.optional(),
  },
  'petition-refusal': {
    id: text,
    // Any error code is accepted, since the node only passes it on to a client.
    error: z.object({ code: text, message: text }) as z.ZodType<Named<'petition-refusal'>['error']>,
  },
  digest: { index: count, hash: text },
  note: { text },
}

const schemas = new Map<unknown, z.ZodType>(
  Object.entries(SHAPES).map(([type, shape]) => [type, z.compile(z.object({ ...shape, mark }), { strict: true })]),
)

export const MESSAGE_TYPES = Object.keys(SHAPES)

/** Throws unless the value is a valid message. The error is logged, so it names the field but never quotes a value. */
export function checkShape(value: unknown): asserts value is PeerMessage {
  const type = (value as { type?: unknown } | null)?.type
  const schema = schemas.get(type)
  if (!schema) throw new Error('a message is of no known type')
  if (z.validate(schema, value)) return
  throw new Error(
    `a message of type ${String(type)} has a bad ${schema.safeParse(value).error?.issues[0]?.path.join('.')}`,
  )
}
