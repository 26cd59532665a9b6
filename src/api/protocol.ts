// The schema of a protocol, and the schemas for names, durations and params that the rest of the API shares.
import { z } from 'zod'
import { DURATION_FORMS, toMilliseconds } from '../base/duration.js'
import { LIMITS } from './limits.js'
import { recipeOf } from './recipes.js'

const LIMIT = { params: { limit: true } }

/** Whether a value is of the right kind, and only too long. */
export function exceedsLimit(issue: z.core.$ZodIssue): boolean {
  if (issue.code === 'invalid_key') return issue.issues.some(exceedsLimit)
  if (issue.code === 'too_big') return issue.origin === 'string' || issue.origin === 'array'
  return issue.code === 'custom' && issue.params?.limit === true
}

export const nameSchema = z
  .string()
  .min(1, 'a name cannot be empty')
  .max(LIMITS.nameLength, `a name has at most ${LIMITS.nameLength} characters`)

/** The name of any session. A recipe's prefix, such as `lock/`, does not count towards the limit on the length. */
export const sessionNameSchema = z
  .string()
  .min(1, 'a name cannot be empty')
  .refine((name) => name.length - (recipeOf(name)?.length ?? -1) - 1 <= LIMITS.nameLength, {
    error: `a name has at most ${LIMITS.nameLength} characters`,
    ...LIMIT,
  })

export const durationSchema = z.custom<number | string>(
  (value) => toMilliseconds(value) !== undefined,
  `expected a duration: ${DURATION_FORMS}`,
)

export function tableOf<T extends z.ZodType>(value: T) {
  const fits = (rows: object): boolean => Object.keys(rows).length <= LIMITS.protocolItems
  return z
    .record(nameSchema, value)
    .refine(fits, { error: `at most ${LIMITS.protocolItems} entries are allowed`, ...LIMIT })
}

export const namesSchema = z.union(
  [nameSchema, z.array(nameSchema).min(1)],
  'expected a name or a list of names (put a name that looks like a number in quotes)',
)
const arcs = z.union(
  [nameSchema, z.array(nameSchema), z.record(nameSchema, z.int().min(1).max(LIMITS.arcWeight))],
  'expected a place, a list of places, or a map of place to whole weight ' +
    '(a typed place is written as ready.red, and a name that looks like a number in quotes)',
)
export const expressionSchema = z.union(
  [z.string().max(LIMITS.expressionLength), z.boolean()],
  'expected an expression such as tokens.free > 0',
)

const paramValue = z.union(
  [z.int(), z.string().max(LIMITS.nameLength), z.boolean()],
  'expected a whole number, text or a boolean',
)
export const paramsSchema = tableOf(paramValue)
/** A null resets a param to the value with which its session was created. */
export const paramChangesSchema = tableOf(paramValue.nullable())

export const ACTION_KINDS = ['conflicting', 'triggered', 'synchronized', 'local'] as const

const role = z.strictObject({
  min: z.int().min(0).optional().describe('Nothing is granted until every role has had its minimum at one time.'),
  max: z.int().min(1).optional().describe('The most participants in this role.'),
  from: namesSchema.optional().describe('The address ranges that may enrol, such as 10.0.0.0/8.'),
  enroll: expressionSchema.optional().describe('A CEL rule for enrolling, over count, tokens, name and address.'),
  leave: expressionSchema.optional().describe('A CEL rule for leaving. A lost lease overrides it.'),
})

const delay = z.union([z.number(), nameSchema], "expected a duration such as 1s, or a param's name")

const action = z.strictObject({
  role: namesSchema.optional().describe('Who may ask: one role or a list. Anyone if absent.'),
  take: arcs.optional().describe('Tokens removed at the start.'),
  give: arcs.optional().describe('Tokens added at the finish.'),
  hold: arcs.optional().describe('Tokens removed at the start and put back at the finish.'),
  spend: arcs.optional().describe('Tokens removed at the start that come back by themselves, after the time in per.'),
  per: delay.optional().describe('How long after the start spent tokens come back: a duration, or a param.'),
  cooldown: delay.optional().describe('How long after the end held tokens come back: a duration, or a param.'),
  need: arcs.optional().describe('Tokens that must be there at the start, and stay.'),
  unless: arcs.optional().describe('Places that must be empty or, with a weight, below it.'),
  when: expressionSchema.optional().describe('A guard in CEL over tokens, running, count and params.'),
  priority: z.int().optional().describe('Higher goes first among waiters. The default is 0.'),
  turns: z.enum(['round-robin']).optional().describe('Serves waiters in enrolment order, one request each.'),
  preempts: namesSchema.optional().describe('Actions whose grants are revoked when this one waits for their tokens.'),
  instant: z.boolean().optional().describe('The start and the finish are one step.'),
  onAbort: z
    .enum(['rollback', 'finish', 'park'])
    .optional()
    .describe('What an abort does. The default is rollback; park waits for an operator.'),
  maxHold: durationSchema.optional().describe('A grant is revoked after this long, such as 30s.'),
  kind: z.enum(ACTION_KINDS).optional().describe('A claim that the checker compares with the kind it infers.'),
})

export const channelSchema = z.strictObject({
  send: namesSchema.optional().describe('The roles that may send.'),
  receive: namesSchema.optional().describe('The roles that may receive.'),
  reliable: z
    .boolean()
    .optional()
    .describe('Whether a message is logged and kept until acknowledged. The default is true.'),
  order: z
    .enum(['none', 'fifo', 'total'])
    .optional()
    .describe('The order of delivery: none, fifo for each sender, which is the default, or total.'),
  window: z.int().min(1).max(1_000_000).optional().describe('The most unacknowledged messages. The default is 1024.'),
  slow: z.enum(['wait', 'evict']).optional().describe('At a full window, the sender waits or the laggard is evicted.'),
  jitter: durationSchema.optional().describe('A playout delay that restores the spacing of messages, such as 80ms.'),
  deliver: z
    .enum(['all', 'one'])
    .optional()
    .describe('Whether all receivers get a message, which is the default, or one.'),
  during: namesSchema.optional().describe('Actions, one of which the sender must be running.'),
  retain: z.int().min(0).max(10_000).optional().describe('How many recent messages a late joiner gets.'),
})

const tokenCount = z.union(
  [z.int().min(0).max(LIMITS.initialTokens), nameSchema],
  "expected a whole number of tokens or a param's name",
)

const place = z.union(
  [tokenCount, tableOf(tokenCount)],
  "expected a whole number of tokens, a param's name, or a map of token type to either",
)

const group = z.union(
  [z.array(nameSchema).min(1), tableOf(z.union([z.int().min(1).max(LIMITS.parties), nameSchema]))],
  'each group is a list of actions or a map of action to a count, as in together: [[b, c], { cross: 3 }]',
)

export const protocolSchema = z.strictObject({
  protocol: nameSchema.describe('The name of the protocol.'),
  params: paramsSchema
    .optional()
    .describe('Whole numbers, text or booleans that a session may set, with their defaults.'),
  roles: tableOf(role).optional().describe('Who may enrol. Without roles, anyone may ask without enrolling.'),
  places: tableOf(place)
    .optional()
    .describe('The first tokens of each place: a count, a param, or either by token type.'),
  actions: tableOf(action).optional().describe('What participants may ask to do.'),
  together: z
    .array(group)
    .max(LIMITS.protocolItems)
    .optional()
    .describe('Groups of actions that start in one step: [b, c], or { cross: 3 } for a barrier.'),
  channels: tableOf(channelSchema).optional().describe('Message channels, with who may use them and their qualities.'),
  invariants: z
    .union(
      [expressionSchema, z.array(expressionSchema).max(LIMITS.protocolItems)],
      `expected a list of at most ${LIMITS.protocolItems} expressions`,
    )
    .optional()
    .describe('CEL that the checker proves true in every reachable state.'),
  final: expressionSchema.optional().describe('CEL for the states where stopping is proper, and so no deadlock.'),
  patience: durationSchema
    .optional()
    .describe(
      'How long a waiter may hold back others before they pass it. The default is 10s, plus twice the longest per or cooldown.',
    ),
})

export const PROTOCOL_KEYS = {
  top: Object.keys(protocolSchema.shape),
  roles: Object.keys(role.shape),
  actions: Object.keys(action.shape),
  channels: Object.keys(channelSchema.shape),
}

export type Protocol = z.infer<typeof protocolSchema>
export type Params = z.infer<typeof paramsSchema>
export type ParamChanges = z.infer<typeof paramChangesSchema>
export type ActionKind = (typeof ACTION_KINDS)[number]
export type GroupDefinition = z.infer<typeof group>
export type RoleDefinition = z.infer<typeof role>
export type ActionDefinition = z.infer<typeof action>
export type ChannelDefinition = z.infer<typeof channelSchema>
export type Arcs = z.infer<typeof arcs>
export type Expression = z.infer<typeof expressionSchema>
