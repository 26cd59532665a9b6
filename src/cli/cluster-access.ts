import { type Access, checkAccess } from '../client/access.js'
import { readAccessFile, withEnvironment } from '../client/environment.js'
import { type Client, connect, type ConnectOptions, PetrelError, type SessionView } from '../client/index.js'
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

export async function findSession(client: Client, name: string): Promise<SessionView | undefined> {
  try {
    return await client.getSession(name)
  } catch (error) {
    if (error instanceof PetrelError && error.code === 'NOT_FOUND') return undefined
    throw error
  }
}
