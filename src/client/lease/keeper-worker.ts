// The entry point of the keeper thread. The first `connect` waits for the thread to report that it has started.
import { parentPort } from 'node:worker_threads'
import type { Posted } from './keeper-host.js'
import { leaseTiming } from './timing.js'

/** The thread loads its network code after this delay, so that a program that ends sooner does not pay for it. */
const LOAD_AFTER_MS = 1000

/** Whether the message is about a lease that may need its keeper during the delay, or soon after it. */
const isUrgent = (posted: Posted): boolean =>
  'config' in posted && leaseTiming(posted.config.ttlMs).overdueMs < 3 * LOAD_AFTER_MS

const host = new Promise<void>((load) => {
  setTimeout(load, LOAD_AFTER_MS)
  parentPort?.on('message', (posted: Posted) => isUrgent(posted) && load())
}).then(() => import('./keeper-host.js'))

parentPort?.on('message', (posted: Posted) => void host.then(({ handle }) => handle(posted)))
parentPort?.postMessage(undefined)
