// Translates what an HTTP request asks for, such as `{ "lock": "a" }`, into the targets of the `request` operation.
import { z } from 'zod'
import type { NamedTarget } from '../../../api/calls.js'
import { PetrelError } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import { nameSchema } from '../../../api/protocol.js'
import { keysOf, RECIPE_NAMES, recipeTarget } from '../../../api/recipes.js'
import { period } from '../input.js'

const name = nameSchema.optional()
const upTo = (max: number) => z.int().min(1).max(max).optional()

export const targetSchema = z.strictObject({
  lock: name,
  semaphore: name.describe('Needs `permits` unless a quota gives it, and takes `count`.'),
  rwLock: name.describe('Needs `action`: read or write.'),
  barrier: name.describe('Needs `parties` unless a quota gives it.'),
  election: name,
  rate: name.describe('Needs `limit` and `per` unless a quota gives them, and takes `cost`.'),
  session: name.describe('Needs `action`, and `participant` where the protocol has roles.'),
  action: name,
  participant: name.describe('A name that this lease has enrolled.'),
  permits: upTo(LIMITS.initialTokens),
  count: upTo(LIMITS.initialTokens).describe('How many permits to take at once. The default is 1.'),
  parties: upTo(LIMITS.parties),
  limit: upTo(LIMITS.initialTokens),
  per: period.optional().describe('The window in which at most `limit` is spent, such as 1s.'),
  cost: upTo(LIMITS.initialTokens).describe('How much to spend from a rate. The default is 1.'),
})

type Written = z.infer<typeof targetSchema>

const KINDS = [...RECIPE_NAMES, 'session'] as const

const SESSION_KEYS = { required: ['action'], optional: ['participant'] } as const

const invalid = (message: string): PetrelError => new PetrelError('INVALID', `the body: ${message}`)

function toTarget(written: Written): NamedTarget {
  const kind = KINDS.find((one) => written[one] !== undefined)
  if (!kind) throw invalid(`name one of ${KINDS.join(', ')}`)
  const { required, optional } = kind === 'session' ? SESSION_KEYS : keysOf(kind)
  const allowed: string[] = [kind, ...required, ...optional]
  const stray = Object.keys(written).find((key) => !allowed.includes(key))
  if (stray) throw invalid(`${stray} does not go with ${kind}; to ask for several things, list them under all`)
  const need = <Key extends keyof Written>(key: Key): NonNullable<Written[Key]> => {
    const value = written[key]
    if (value === undefined) throw invalid(`${kind} needs ${key}`)
    return value
  }
  const name = need(kind)
  if (kind === 'session') return { session: name, action: need('action'), participant: written.participant }
  for (const key of required) need(key)
  return recipeTarget(kind, name, written)
}

/** Returns the one target, or those under `all`. Only a request that adopts a parked grant may have none. */
export function toTargets(single: Written, all: Written[] | undefined, adopting: boolean): NamedTarget[] {
  const hasSingle = Object.keys(single).length > 0
  if (all && hasSingle) throw invalid('name one thing, or list several under all, but not both')
  return all?.map(toTarget) ?? (adopting && !hasSingle ? [] : [toTarget(single)])
}
