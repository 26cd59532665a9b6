// The work of the keeper thread: it runs a `LeaseKeeper` for each lease that the main thread posts.
import type { LookupAddress } from 'node:dns'
import { type MessagePort, parentPort } from 'node:worker_threads'
import { rememberAnswer } from '../../base/resolver.js'
import { setDefaultAuthorities } from '../authorities.js'
import { dialWebSocket } from '../connection/websocket.js'
import { hostClock } from '../host-clock.js'
import { LeaseKeeper } from './keeper.js'
import type { KeepAliveConfig } from './keeper-link.js'

/** A message from the main thread. */
export type Posted =
  | { config: KeepAliveConfig; port: MessagePort; rejectUnauthorized: string | undefined }
  | { host: string; addresses: LookupAddress[] }
  | { authorities: string[] }

let hasWarned = false

/**
 * Asks the main thread to emit a warning, so that the program's listeners get it. One warning is enough for all leases.
 */
function cannotConnect(problem: string): void {
  if (!hasWarned) parentPort?.postMessage(problem)
  hasWarned = true
}

export function handle(posted: Posted): void {
  if ('host' in posted) return rememberAnswer(posted.host, posted.addresses)
  if ('authorities' in posted) return setDefaultAuthorities(posted.authorities)
  const { config, port, rejectUnauthorized = '1' } = posted
  // Node reads this variable at each connection, from the environment of the thread that connects.
  process.env.NODE_TLS_REJECT_UNAUTHORIZED = rejectUnauthorized
  const keeper = new LeaseKeeper(config, {
    clock: hostClock,
    dial: dialWebSocket,
    forwardRecall: (recall) => port.postMessage(recall),
    cannotConnect,
  })
  // The port may have closed while this module was loading. The keeper then finds that its lease has ended, and stops.
  port.on('close', () => keeper.stop())
}
