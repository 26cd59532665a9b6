import { systemClock } from '../base/clock.js'
import type { Platform } from './client.js'
import { dialWebSocket } from './websocket.js'

export const systemPlatform: Platform = { clock: systemClock, dial: dialWebSocket, newKey: () => crypto.randomUUID() }
