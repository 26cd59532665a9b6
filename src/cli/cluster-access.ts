import { type Access, checkAccess } from '../client/connection/access.js'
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

export async function accessFrom({ tokenFile, ca, tls }: ClientFlags): Promise<Access> {
  const token = await readAccessFile('--token-file', tokenFile)
  return checkAccess(await withEnvironment({ token, tls: ca ? { ca: await readAccessFile('--ca', ca) } : tls }))
}

export async function withClient<T>(
  options: ClientFlags & Pick<ConnectOptions, 'ttl' | 'retryFor'>,
  work: (client: Client) => Promise<T>,
): Promise<T> {
  const { endpoints, ttl, retryFor } = options
  // No command blocks its event loop while it holds anything, so none needs the renewal thread.
  const client = await connect({ endpoints, ttl, retryFor, maxStall: 0, ...(await accessFrom(options)) })
  try {
    return await work(client)
  } finally {
    await client.close()
  }
}

/** Limits that fetch none of a session's lists, which may be very long. */
export const NO_LISTS = { participants: 0, holders: 0, waiters: 0 }
export const ONLY_HOLDERS = { participants: 0, waiters: 0 }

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
