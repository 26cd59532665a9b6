import { hostname } from 'node:os'
import type { Platform } from './client.js'
import { withEnvironment } from './environment.js'
import { hostClock } from './host-clock.js'
import { startStandbyThread } from './standby-thread.js'
import { onTerminate } from './termination.js'
import { dialWebSocket } from './websocket.js'

export const systemPlatform: Platform = {
  clock: hostClock,
  dial: dialWebSocket,
  newKey: () => crypto.randomUUID(),
  completeAccess: withEnvironment,
  startStandby: startStandbyThread,
  onTerminate,
  instanceDefaults: () => ({
    name: process.env.PETREL_INSTANCE || `${hostname()}-${process.pid}`,
    site: process.env.PETREL_SITE || 'main',
  }),
}
