// The renewal thread. The first `connect` waits for it, so it imports little.
import type { LookupAddress } from 'node:dns'
import { type MessagePort, parentPort } from 'node:worker_threads'
import { rememberAnswer } from '../base/resolver.js'
import { hostClock } from './host-clock.js'
import type { Duty } from './standby-link.js'
import { Standby } from './standby.js'
import { dialWebSocket } from './websocket.js'

type Posted = { duty: Duty; port: MessagePort } | { host: string; addresses: LookupAddress[] }

parentPort?.on('message', (posted: Posted) => {
  if ('host' in posted) return rememberAnswer(posted.host, posted.addresses)
  const { duty, port } = posted
  const standby = new Standby(duty, {
    clock: hostClock,
    dial: dialWebSocket,
    passOn: (recall) => port.postMessage(recall),
  })
  port.on('close', () => standby.stop())
})
parentPort?.postMessage(undefined)
