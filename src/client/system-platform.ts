import { hostname } from 'node:os'
import { callChains, outsideCallChains } from './async-context.js'
import type { Dial } from './connection/dial.js'
import { withEnvironment } from './connection/environment.js'
import { dialWebSocket } from './connection/websocket.js'
import { hostClock } from './host-clock.js'
import { startKeeperThread } from './lease/keeper-thread.js'
import type { Platform } from './platform.js'
import { onTerminate } from './termination.js'
import { loadOpenTelemetry } from './tracing/load-api.js'
import { openLevelJournal } from './workflows/level-journal.js'

/** A host's name is cut to this length, so that the default name of a client is always short enough. */
const HOST_LENGTH = 100

const dial: Dial = (...target) => outsideCallChains(() => dialWebSocket(...target))
dial.prefetch = (endpoint) => dialWebSocket.prefetch?.(endpoint)

/** The platform for a client that runs in Node. */
export const systemPlatform: Platform = {
  clock: hostClock,
  dial,
  callChains,
  newKey: () => crypto.randomUUID(),
  defaultName: () => process.env.PETREL_CLIENT_NAME || `${hostname().slice(0, HOST_LENGTH)}:${process.pid}`,
  completeAccess: withEnvironment,
  startKeeper: startKeeperThread,
  onTerminate,
  loadOpenTelemetry,
  openJournal: openLevelJournal,
  instanceDefaults: () => ({
    name: process.env.PETREL_INSTANCE || `${hostname()}-${process.pid}`,
    site: process.env.PETREL_SITE || 'main',
  }),
}
