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
  // Only a worker that has a journal pays for LevelDB.
  openJournal: async (folder) => (await import('./workflows/level-journal.js')).openLevelJournal(folder),
  instanceDefaults: () => ({
    name: process.env.PETREL_INSTANCE || `${hostname()}-${process.pid}`,
    site: process.env.PETREL_SITE || 'main',
  }),
}
