// The renewal thread. The first `connect` waits for it, so it imports little.
import type { LookupAddress } from 'node:dns'
import { type MessagePort, parentPort } from 'node:worker_threads'
import { rememberAnswer } from '../base/resolver.js'
import { setDefaultAuthorities } from './authorities.js'
import { hostClock } from './host-clock.js'
import type { Duty } from './standby-link.js'
import { Standby } from './standby.js'
import { dialWebSocket } from './websocket.js'

type Posted =
  | { duty: Duty; port: MessagePort; rejectUnauthorized: string | undefined }
  | { host: string; addresses: LookupAddress[] }
  | { authorities: string[] }

let hasWarned = false

/** The main thread emits the warning, where the program's listeners can hear it. One is enough for all leases. */
function cannotConnect(problem: string): void {
  if (!hasWarned) parentPort?.postMessage(problem)
  hasWarned = true
}

parentPort?.on('message', (posted: Posted) => {
  if ('host' in posted) return rememberAnswer(posted.host, posted.addresses)
  if ('authorities' in posted) return setDefaultAuthorities(posted.authorities)
  const { duty, port, rejectUnauthorized = '1' } = posted
  // Node reads this variable at each connection, from the environment of the thread that connects.
  process.env.NODE_TLS_REJECT_UNAUTHORIZED = rejectUnauthorized
  const standby = new Standby(duty, {
    clock: hostClock,
    dial: dialWebSocket,
    passOn: (recall) => port.postMessage(recall),
    cannotConnect,
  })
  port.on('close', () => standby.stop())
})
parentPort?.postMessage(undefined)
