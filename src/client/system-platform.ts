import { hostname } from 'node:os'
import { withEnvironment } from './connection/environment.js'
import { dialWebSocket } from './connection/websocket.js'
import { hostClock } from './host-clock.js'
import { startKeeperThread } from './lease/keeper-thread.js'
import type { Platform } from './platform.js'
import { onTerminate } from './termination.js'

/** The platform for a client that runs in Node. */
export const systemPlatform: Platform = {
  clock: hostClock,
  dial: dialWebSocket,
  newKey: () => crypto.randomUUID(),
  completeAccess: withEnvironment,
  startKeeper: startKeeperThread,
  onTerminate,
  // LevelDB is loaded only for a worker that has a journal.
  openJournal: async (folder) => (await import('./workflows/level-journal.js')).openLevelJournal(folder),
  instanceDefaults: () => ({
    name: process.env.PETREL_INSTANCE || `${hostname()}-${process.pid}`,
    site: process.env.PETREL_SITE || 'main',
  }),
}
