import { once } from 'node:events'
import { createServer, type Server } from 'node:net'
import { messageOf } from '../base/assert.js'
import { parseAddress } from '../wire/address.js'

const REASONS: Record<string, string> = {
  EADDRINUSE: 'the port is already in use',
  EADDRNOTAVAIL: 'this host has no such address',
  EACCES: 'permission denied',
}

export async function listenOn(server: Server, address: string): Promise<void> {
  try {
    await once(server.listen(parseAddress(address)), 'listening')
  } catch (error) {
    const reason = REASONS[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error)
    throw new Error(`cannot listen on ${address}: ${reason}`, { cause: error })
  }
}

/** Throws what `listenOn` would. */
export async function checkPortFree(address: string): Promise<void> {
  // A peer or client that is redialling may get in, and would keep the server from closing.
  const server = createServer((socket) => socket.destroy())
  await listenOn(server, address)
  await once(server.close(), 'close')
}
