import { type Client, connect, type ConnectOptions, PetrelError, type SessionView } from '../client/index.js'

export async function withClient<T>(options: ConnectOptions, work: (client: Client) => Promise<T>): Promise<T> {
  const { endpoints, ttl, retryFor } = options
  // No command blocks its event loop while it holds anything, so none needs the renewal thread.
  const client = await connect({ endpoints, ttl, retryFor, maxStall: 0 })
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
