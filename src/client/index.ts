/// <reference lib="esnext.disposable" preserve="true" />
import type { Client } from './client.js'
import { connectOn, type ConnectOptions } from './connect.js'
import { systemPlatform } from './system-platform.js'

export * from './api.js'

/**
 * Connects to a cluster, and resolves once any node answers. The client then finds the leader and follows it by itself.
 * If no node answers within `retryFor`, the call rejects with `UNAVAILABLE`.
 *
 * An open client keeps the process alive, so call `client.close()` when you have finished.
 *
 * @example
 * const client = await connect({ endpoints: ['127.0.0.1:7401'] })
 * await client.lock('order-42').run(async ({ fence, signal }) => save(order, fence, signal))
 * await client.close()
 */
export function connect(options: ConnectOptions = {}): Promise<Client> {
  return connectOn(systemPlatform, options)
}
