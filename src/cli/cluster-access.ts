// Connects a command to the cluster that its flags and the environment name.
import { quote } from '../api/errors.js'
import { RECIPE_NAMES, recipeOf } from '../api/recipes.js'
import { type Access, checkAccess } from '../client/connection/access.js'
import { withTlsFor } from '../client/connection/endpoints.js'
import { readAccessFile, withEnvironment } from '../client/connection/environment.js'
import {
  type Client,
  connect,
  type ConnectOptions,
  PetrelError,
  type SessionLimits,
  type SessionView,
} from '../client/index.js'
import type { ClientFlags } from './options.js'

/** Returns the token and the TLS settings. A flag takes precedence over its environment variable. */
export async function accessFrom({ endpoints, tokenFile, ca, tls }: ClientFlags): Promise<Access> {
  const token = await readAccessFile('--token-file', tokenFile)
  const access = await withEnvironment({ token, tls: ca ? { ca: await readAccessFile('--ca', ca) } : tls })
  return checkAccess(withTlsFor(endpoints, access))
}

/** Runs `work` with a connected client, and then closes the client so that the process can exit. */
export async function withClient<T>(
  options: ClientFlags & Pick<ConnectOptions, 'ttl' | 'retryFor'> & { clientName?: string },
  work: (client: Client) => Promise<T>,
): Promise<T> {
  const { endpoints, ttl, retryFor, clientName: name } = options
  // No command blocks its event loop while it holds anything, so `maxStall: 0` saves starting the lease keeper thread.
  const client = await connect({ endpoints, name, ttl, retryFor, maxStall: 0, ...(await accessFrom(options)) })
  try {
    return await work(client)
  } finally {
    await client.close()
  }
}

/** These limits for `getSession` leave out lists that a command does not need, since the lists may be very long. */
export const NO_LISTS = { participants: 0, holders: 0, waiters: 0, fairKeys: 0 }
export const ONLY_HOLDERS = { participants: 0, waiters: 0, fairKeys: 0 }

/** Returns undefined if the session does not exist. */
export async function findSession(
  client: Client,
  name: string,
  limits: SessionLimits,
): Promise<SessionView | undefined> {
  try {
    return await client.getSession(name, limits)
  } catch (error) {
    if (error instanceof PetrelError && error.code === 'NOT_FOUND') return undefined
    throw error
  }
}

/** Returns the error with a suggestion, if it came from naming a lock or another recipe without its `lock/`. */
export async function suggestSession(client: Client, name: string, error: unknown): Promise<unknown> {
  if (!(error instanceof PetrelError) || error.code !== 'NOT_FOUND' || recipeOf(name)) return error
  // A lookup that fails only costs the suggestion, and must not hide the first error.
  const exists = (session: string): Promise<boolean> => client.getSession(session, NO_LISTS).then(Boolean, () => false)
  if (await exists(name)) return error
  const meant: string[] = []
  for (const recipe of RECIPE_NAMES) if (await exists(`${recipe}/${name}`)) meant.push(quote(`${recipe}/${name}`))
  if (meant.length === 0) return error
  return new PetrelError('NOT_FOUND', `${error.message}. Did you mean ${meant.join(' or ')}?`)
}

/** This is `withClient` for a command about the session `name`. */
export function withSession<T>(flags: ClientFlags, name: string, work: (client: Client) => Promise<T>): Promise<T> {
  return withClient(flags, (client) =>
    work(client).catch(async (error: unknown) => {
      throw await suggestSession(client, name, error)
    }),
  )
}
