// The scopes of tokens, and the schemas with which operators change limits and members.
import { z } from 'zod'
import { isAddress } from './address.js'
import { PetrelError, quote } from './errors.js'
import { type Limits, TUNABLE_LIMITS } from './limits.js'
import { nameSchema, sessionNameSchema } from './protocol.js'
import { recipeOf } from './recipes.js'

const MAX_SCOPE_ENTRIES = 64

const prefixes = z
  .array(sessionNameSchema)
  .min(1)
  .max(MAX_SCOPE_ENTRIES)
  .optional()
  .describe('Only sessions and recipes whose names begin with one of these.')

/** A node's name is restricted, because it is used in the names of folders and in certificates. */
export const nodeNameSchema = z
  .string()
  .regex(/^[A-Za-z0-9][\w.-]{0,62}$/, "a node's name is up to 63 letters, digits, dots, dashes and underscores")

export const addressSchema = z.string().max(300).refine(isAddress, 'expected host:port, such as 127.0.0.1:7401')

export const scopeSchema = z.discriminatedUnion('kind', [
  z.strictObject({ kind: z.literal('admin') }),
  z.strictObject({ kind: z.literal('read'), prefixes }),
  z.strictObject({
    kind: z.literal('client'),
    prefixes,
    roles: z
      .array(nameSchema)
      .min(1)
      .max(MAX_SCOPE_ENTRIES)
      .optional()
      .describe('The only roles in which it may enrol.'),
  }),
  // A node's token lets its watchdog replace that one member.
  z.strictObject({ kind: z.literal('node'), node: nodeNameSchema }),
])

export type Scope = z.infer<typeof scopeSchema>

/** Every secret begins with this prefix, so that scanners can recognize a leaked secret. */
export const SECRET_PREFIX = 'petrel_'

export const nodeTokenName = (node: string): string => `node/${node}`

/**
 * Whether the scope's prefixes cover a name. For a recipe's session, such as `semaphore/x`, a prefix is compared with
 * `x`, unless the prefix names a recipe too. Otherwise the prefix "s" would cover every semaphore.
 */
export const coversSession = (scope: Scope, session: string): boolean => coversName(scope, session, recipeOf)

/**
 * Like `coversSession`, except that `rate/` is an ordinary beginning of a name. That is so for workflows, and for
 * everything at cluster version 1.
 */
export const covers = (scope: Scope, name: string): boolean => coversName(scope, name, recipeOtherThanRate)

const recipeOtherThanRate = (name: string): string | undefined =>
  name.startsWith('rate/') ? undefined : recipeOf(name)

function coversName(scope: Scope, session: string, recipeIn: (name: string) => string | undefined): boolean {
  if (scope.kind === 'admin' || scope.kind === 'node') return scope.kind === 'admin'
  const ownName = session.slice((recipeIn(session)?.length ?? -1) + 1)
  return scope.prefixes?.some((prefix) => (recipeIn(prefix) ? session : ownName).startsWith(prefix)) ?? true
}

export const coversRole = (scope: Scope, role: string): boolean =>
  scope.kind === 'client' ? (scope.roles?.includes(role) ?? true) : scope.kind !== 'node'

/** Throws FORBIDDEN unless the scope covers the name. A null scope stands for a caller without a token, and passes. */
export function checkCovered(scope: Scope | null, name: string, isCovered = covers): void {
  if (scope && !isCovered(scope, name)) throw new PetrelError('FORBIDDEN', `the token does not cover ${quote(name)}`)
}

export function checkRole(scope: Scope | null, role: string): void {
  if (scope && !coversRole(scope, role))
    throw new PetrelError('FORBIDDEN', `the token does not cover the role ${quote(role)}`)
}

/** A null resets a limit to its default. */
export const limitChangesSchema = z.strictObject(
  Object.fromEntries(
    Object.entries(TUNABLE_LIMITS).map(([name, { least, most }]) => {
      const range = `expected a whole number from ${least} to ${most}`
      return [name, z.int(range).min(least, range).max(most, range).nullable().optional()]
    }),
  ),
) as z.ZodType<LimitChanges>

export type LimitChanges = { [Name in keyof Limits]?: number | null }

const memberId = z.int().min(1)

/** A change names members by their ids, which are never reused, so a delayed copy of the change does nothing. */
export const memberChangeSchema = z.discriminatedUnion('type', [
  z.strictObject({
    type: z.literal('add'),
    /** The new member, whose id must be the next after the cluster's `lastId`. */
    member: z.strictObject({
      id: memberId,
      name: nodeNameSchema,
      key: z.string().min(1).max(128),
      peer: addressSchema,
      endpoint: addressSchema,
    }),
    /** A member of the same name, which leaves in the same step. */
    replaces: memberId.optional(),
  }),
  z.strictObject({ type: z.literal('remove'), member: memberId }),
  z.strictObject({ type: z.literal('transfer'), from: memberId, to: memberId.optional() }),
])

export type MemberChange = z.infer<typeof memberChangeSchema>

/** An admin may make any change. A node's token may only replace the member of that name, as its watchdog does. */
export function permitsChange(scope: Scope, change: MemberChange): boolean {
  if (scope.kind !== 'node') return scope.kind === 'admin'
  return change.type === 'add' && change.replaces !== undefined && change.member.name === scope.node
}

export function memberNamed<Member extends { id: string }>({ members }: { members: Member[] }, name: string): Member {
  const member = members.find(({ id }) => id === name)
  if (member) return member
  const names = members.map(({ id }) => id).join(', ')
  throw new PetrelError('NOT_FOUND', `there is no member named ${quote(String(name))}; the members are ${names}`)
}
