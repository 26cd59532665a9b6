// Turns the flags of `exec` that name locks, permits, rates and actions into one request.
import { randomBytes } from 'node:crypto'
import { hostname } from 'node:os'
import { PetrelError, quote } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import { recipeOf } from '../../../api/recipes.js'
import { toPeriodMs } from '../../../base/duration.js'
import type {
  AcquireOptions,
  Client,
  Holdable,
  Participant,
  RateOptions,
  SemaphoreOptions,
  SessionView,
} from '../../../client/index.js'
import { findSession, NO_LISTS, ONLY_HOLDERS } from '../../cluster-access.js'

const MAX_LABEL_IN_NAME = 60

export interface HoldFlags {
  lock?: string[]
  read?: string[]
  write?: string[]
  semaphore?: string[]
  count?: number[]
  rate?: string[]
  cost?: number[]
  action?: string[]
  role?: string
  label?: string
  adopt?: number
  fair?: string
  weight?: number
  priority?: number
  supersede?: string
  owner?: string
}

export interface SessionAction {
  session: SessionView
  action: string
}

const invalid = (message: string): PetrelError => new PetrelError('INVALID', message)

/** Reports the mistakes that can be found without a cluster. */
export function checkHoldFlags(flags: HoldFlags): void {
  const { lock = [], read = [], write = [], action = [], role, adopt } = flags
  const recipes = lock.length + read.length + write.length + semaphoresOf(flags).length + ratesOf(flags).length
  const hasActions = action.length > 0 || adopt !== undefined
  if (recipes === 0 && !hasActions)
    throw invalid('exec needs a --lock, --read, --write, --semaphore, --rate, --action or --adopt')
  if (recipes > 0 && adopt !== undefined) {
    throw invalid(
      '--adopt takes over only what is parked. Locks, semaphores and rates are never parked, so leave those flags out',
    )
  }
  if (role !== undefined && !hasActions) throw invalid('--role is for the session of an --action, and none is given')
  if (flags.weight !== undefined && flags.fair === undefined) throw invalid('--weight needs a --fair key')
  const [queueFlag] = Object.entries(queueOptionsOf(flags)).find(([, value]) => value !== undefined) ?? []
  if (adopt !== undefined && queueFlag) throw invalid(`--adopt takes over at once, so it takes no --${queueFlag}`)
  const unsplit = action.find((text) => splitsOf(text).length === 0)
  if (unsplit !== undefined) throw invalid(`--action takes SESSION:ACTION, not ${quote(unsplit)}`)
}

/** Returns the options of the request that decide its place among the waiters, and its owner. */
export function queueOptionsOf({ fair, weight = 1, priority, supersede, owner }: HoldFlags): AcquireOptions {
  return { fair: fair === undefined ? undefined : { key: fair, weight }, priority, supersede, owner }
}

/** Returns the actions that --action names, or else the actions that are parked under the fence of --adopt. */
export async function findActions(client: Client, { action = [], adopt }: HoldFlags): Promise<SessionAction[]> {
  if (action.length > 0 || adopt === undefined) return Promise.all(action.map((text) => findAction(client, text)))
  const inUse = (await client.listSessions()).filter(({ name, holders }) => holders > 0 && !recipeOf(name))
  const sessions = await Promise.all(inUse.map(({ name }) => findSession(client, name, ONLY_HOLDERS)))
  const found = sessions.flatMap((session) =>
    session ? session.holders.flatMap((h) => (h.parked && h.fence === adopt ? { session, action: h.action } : [])) : [],
  )
  if (found.length === 0) throw new PetrelError('NOT_FOUND', `there is no parked grant with fence ${adopt}`)
  return found
}

/** Builds the request, first enrolling in each session that has roles. The enrolments end when the client closes. */
export async function holdableOf(client: Client, flags: HoldFlags, actions: SessionAction[]): Promise<Holdable> {
  const name = participantName(flags.label)
  const enrolled = new Map<string, Participant>()
  for (const { session } of actions) {
    const roles = Object.keys(session.definition.roles ?? {})
    if (roles.length === 0 || enrolled.has(session.name)) continue
    if (flags.role === undefined) {
      const examples = roles.slice(0, 3).map(quote).join(' or ')
      throw new PetrelError('FORBIDDEN', `${quote(session.name)} has roles, so give a --role, such as ${examples}`)
    }
    enrolled.set(session.name, await client.enroll(session.name, { name, role: flags.role }))
  }
  return client.all([
    ...(flags.lock ?? []).map((lock) => client.lock(lock)),
    ...(['read', 'write'] as const).flatMap((side) => (flags[side] ?? []).map((lock) => client.rwLock(lock)[side])),
    ...semaphoresOf(flags).map(({ name, ...options }) => client.semaphore(name, options)),
    ...ratesOf(flags).map(({ name, ...options }) => client.rate(name, options)),
    ...actions.map(
      ({ session, action }) => enrolled.get(session.name)?.action(action) ?? client.action(session.name, action),
    ),
  ])
}

/** The name has a random part, because containers can share both a host name and a process id. */
function participantName(label = 'exec'): string {
  const title = [...label].slice(0, MAX_LABEL_IN_NAME).join('')
  return `${title}@${hostname()}:${process.pid}-${randomBytes(3).toString('hex')}`
}

/** Reads NAME or NAME:, with which the numbers are left to a quota. The second form is for a name that has a colon. */
function nameOnly(text: string): { name: string } | undefined {
  if (text.length > 1 && text.endsWith(':')) return { name: text.slice(0, -1) }
  return text === '' || text.includes(':') ? undefined : { name: text }
}

/** Pairs each value of a repeated flag, such as --rate, with the value in the same position of its flag for amounts. */
function withAmounts(flags: HoldFlags, flag: 'rate' | 'semaphore', amountFlag: 'cost' | 'count') {
  const [texts = [], amounts] = [flags[flag], flags[amountFlag]]
  if (amounts && amounts.length !== texts.length)
    throw invalid(`give one --${amountFlag} for each --${flag}, in the same order, or none`)
  return texts.map((text, at) => ({ text, amount: amounts?.[at] ?? 1 }))
}

const isTokenCount = (count: number): boolean => count >= 1 && count <= LIMITS.initialTokens

function parseRate(text: string): RateOptions & { name: string } {
  const [, name, digits, per] = /^(.+):(\d+)\/([^:/]+)$/s.exec(text) ?? []
  const limit = Number(digits)
  if (name !== undefined && isTokenCount(limit) && toPeriodMs(per) !== undefined) return { name, limit, per }
  const form = `NAME:LIMIT/PER, such as api:50/1s, with a limit from 1 to ${LIMITS.initialTokens}`
  throw invalid(`--rate takes ${form}, not ${quote(text)}`)
}

function parseSemaphore(text: string): SemaphoreOptions & { name: string } {
  const [, name, digits] = /^(.+):(\d+)$/s.exec(text) ?? []
  const permits = Number(digits)
  if (name !== undefined && isTokenCount(permits)) return { name, permits }
  throw invalid(`--semaphore takes NAME:PERMITS, with 1 to ${LIMITS.initialTokens} permits, not ${quote(text)}`)
}

const ratesOf = (flags: HoldFlags) =>
  withAmounts(flags, 'rate', 'cost').map(({ text, amount }) => ({
    ...(nameOnly(text) ?? parseRate(text)),
    cost: amount,
  }))

const semaphoresOf = (flags: HoldFlags) =>
  withAmounts(flags, 'semaphore', 'count').map(({ text, amount }) => ({
    ...(nameOnly(text) ?? parseSemaphore(text)),
    count: amount,
  }))

/** Returns every way to read the text as SESSION:ACTION. */
function splitsOf(text: string): { name: string; action: string }[] {
  return [...text.slice(0, LIMITS.nameLength + 1).matchAll(/:/g)]
    .map(({ index }) => ({ name: text.slice(0, index), action: text.slice(index + 1) }))
    .filter(({ name, action }) => name !== '' && action !== '')
}

/**
 * Resolves SESSION:ACTION. Both names may contain colons, so the sessions that exist decide which colon separates them.
 */
async function findAction(client: Client, text: string): Promise<SessionAction> {
  if (recipeOf(text)) throw invalid(`--action is for a session that was created, and ${quote(text)} names a recipe`)
  const splits = splitsOf(text)
  const sessions = await Promise.all(splits.map(({ name }) => findSession(client, name, NO_LISTS)))
  const existing = splits.flatMap(({ action }, at) => (sessions[at] ? { session: sessions[at], action } : []))
  const [match, rival] = existing.filter(({ session, action }) =>
    Object.hasOwn(session.definition.actions ?? {}, action),
  )
  if (match && rival) {
    throw invalid(`${quote(text)} names an action of ${quote(match.session.name)} and of ${quote(rival.session.name)}`)
  }
  // An unknown action is sent anyway, because the cluster's error suggests the nearest name.
  const found = match ?? existing.at(-1)
  if (found) return found
  const names = splits.slice(-3).map(({ name }) => quote(name))
  throw new PetrelError('NOT_FOUND', `there is no session named ${names.join(' or ')}`)
}
