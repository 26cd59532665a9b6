// The renewal thread. The first `connect` waits for it, so it imports little.
import { type MessagePort, parentPort } from 'node:worker_threads'
import { hostClock } from './host-clock.js'
import type { Duty } from './standby-link.js'
import { Standby } from './standby.js'
import { dialWebSocket } from './websocket.js'

parentPort?.on('message', ({ duty, port }: { duty: Duty; port: MessagePort }) => {
  const standby = new Standby(duty, {
    clock: hostClock,
    dial: dialWebSocket,
    passOn: (recall) => port.postMessage(recall),
  })
  port.on('close', () => standby.stop())
})
parentPort?.postMessage(undefined)
