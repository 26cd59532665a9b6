import { z } from 'zod'
import { DURATION_FORMS, toMilliseconds } from '../base/duration.js'
import { LIMITS } from './limits.js'

export const nameSchema = z
  .string()
  .min(1, 'a name cannot be empty')
  .max(LIMITS.nameLength, `a name has at most ${LIMITS.nameLength} characters`)

export const durationSchema = z.custom<number | string>(
  (value) => toMilliseconds(value) !== undefined,
  `expected a duration: ${DURATION_FORMS}`,
)

function table<T extends z.ZodType>(value: T) {
  const fits = (rows: object): boolean => Object.keys(rows).length <= LIMITS.protocolItems
  return z.record(nameSchema, value).refine(fits, `at most ${LIMITS.protocolItems} entries are allowed`)
}

const names = z.union([nameSchema, z.array(nameSchema).min(1)], 'expected a name or a list of names')
const arcs = z.union(
  [nameSchema, z.array(nameSchema), z.record(nameSchema, z.int().min(1).max(LIMITS.arcWeight))],
  'expected a place, a list of places, or a map of place to whole weight',
)
const expression = z.union(
  [z.string().max(LIMITS.expressionLength), z.boolean()],
  'expected an expression such as tokens.free > 0',
)

const paramValue = z.union(
  [z.int(), z.string().max(LIMITS.nameLength), z.boolean()],
  'expected a whole number, text or a boolean',
)
export const paramsSchema = table(paramValue)
/** Null gives a param back the value with which its session was created. */
export const paramChangesSchema = table(paramValue.nullable())

export const ACTION_KINDS = ['conflicting', 'triggered', 'synchronized', 'local'] as const

const role = z.strictObject({
  min: z.int().min(0).optional(),
  max: z.int().min(1).optional(),
  from: names.optional(),
  enroll: expression.optional(),
  leave: expression.optional(),
})

const action = z.strictObject({
  role: names.optional(),
  take: arcs.optional(),
  give: arcs.optional(),
  hold: arcs.optional(),
  need: arcs.optional(),
  unless: arcs.optional(),
  when: expression.optional(),
  priority: z.int().optional(),
  turns: z.enum(['round-robin']).optional(),
  preempts: names.optional(),
  instant: z.boolean().optional(),
  onAbort: z.enum(['rollback', 'finish', 'park']).optional(),
  maxHold: durationSchema.optional(),
  kind: z.enum(ACTION_KINDS).optional(),
})

const channel = z.strictObject({
  send: names.optional(),
  receive: names.optional(),
  reliable: z.boolean().optional(),
  order: z.enum(['none', 'fifo', 'total']).optional(),
  window: z.int().min(1).optional(),
  slow: z.enum(['wait', 'evict']).optional(),
  jitter: durationSchema.optional(),
  deliver: z.enum(['all', 'one']).optional(),
  during: names.optional(),
  retain: z.int().min(0).optional(),
})

const tokenCount = z.union(
  [z.int().min(0).max(LIMITS.initialTokens), nameSchema],
  "expected a whole number of tokens or a param's name",
)

const place = z.union(
  [tokenCount, table(tokenCount)],
  "expected a whole number of tokens, a param's name, or a map of token type to either",
)

const group = z.union(
  [z.array(nameSchema).min(1), table(z.union([z.int().min(1).max(LIMITS.parties), nameSchema]))],
  "expected a list of actions, or a map of action to a count or a param's name",
)

export const protocolSchema = z.strictObject({
  protocol: nameSchema,
  params: paramsSchema.optional(),
  roles: table(role).optional(),
  places: table(place).optional(),
  actions: table(action).optional(),
  together: z.array(group).max(LIMITS.protocolItems).optional(),
  channels: table(channel).optional(),
  invariants: z
    .union(
      [expression, z.array(expression).max(LIMITS.protocolItems)],
      `expected a list of at most ${LIMITS.protocolItems} expressions`,
    )
    .optional(),
  final: expression.optional(),
  patience: durationSchema.optional(),
})

export const PROTOCOL_KEYS = {
  top: Object.keys(protocolSchema.shape),
  roles: Object.keys(role.shape),
  actions: Object.keys(action.shape),
  channels: Object.keys(channel.shape),
}

export type Protocol = z.infer<typeof protocolSchema>
export type Params = z.infer<typeof paramsSchema>
export type ParamChanges = z.infer<typeof paramChangesSchema>
export type ActionKind = (typeof ACTION_KINDS)[number]
export type GroupDefinition = z.infer<typeof group>
export type RoleDefinition = z.infer<typeof role>
export type ActionDefinition = z.infer<typeof action>
export type ChannelDefinition = z.infer<typeof channel>
export type Arcs = z.infer<typeof arcs>
export type Expression = z.infer<typeof expression>
