/// <reference lib="esnext.disposable" preserve="true" />
import type { Client } from './client.js'
import { connectOn, type ConnectOptions } from './connect.js'
import { systemPlatform } from './system-platform.js'

export * from './api.js'

/** Resolves once any node answers. The client then finds the leader, and follows it, by itself. */
export function connect(options: ConnectOptions = {}): Promise<Client> {
  return connectOn(systemPlatform, options)
}
