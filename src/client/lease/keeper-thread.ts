// The main thread's side of the keeper thread, whose entry point is keeper-worker.ts.
import { MessageChannel, receiveMessageOnPort, Worker } from 'node:worker_threads'
import type { Recall } from '../../api/commands.js'
import { messageOf } from '../../base/assert.js'
import { shareAnswers } from '../../base/resolver.js'
import { defaultAuthorities } from '../authorities.js'
import { KEEPER_ENTRY } from './keeper-entry.js'
import type { KeeperThread } from './keeper-link.js'

let shared: KeeperThread | undefined

/** Starts the keeper thread at the first call. All clients of a program share that thread. */
export function startKeeperThread(): KeeperThread {
  if (shared) return shared
  const worker = startWorker()
  // The thread is given the answers of the main thread's DNS lookups. It dials only when a lease is about to run out,
  // which leaves no time for a slow lookup.
  shareAnswers((host, addresses) => worker?.postMessage({ host, addresses }))
  const started = new Promise<void>((resolve) => {
    // Adding a listener for messages makes a worker keep the process alive, so `unref` comes last.
    if (worker)
      worker
        .on('message', (problem?: string) => (problem === undefined ? resolve() : warn(problem)))
        .once('exit', () => resolve())
        .unref()
    else resolve()
  })
  let hasSentAuthorities = false
  return (shared = {
    started,
    post(config) {
      // A port without a listener keeps its messages until they are taken, and does not keep the process alive.
      const { port1: near, port2: far } = new MessageChannel()
      if (config.access.tls && config.access.tls.ca === undefined && !hasSentAuthorities) {
        worker?.postMessage({ authorities: defaultAuthorities() })
        hasSentAuthorities = true
      }
      worker?.postMessage({ config, port: far, rejectUnauthorized: process.env.NODE_TLS_REJECT_UNAUTHORIZED }, [far])
      return { takeRecall: () => receiveMessageOnPort(near)?.message as Recall | undefined, close: () => near.close() }
    },
  })
}

function startWorker(): Worker | undefined {
  try {
    // The thread gets none of the program's flags. They would run its preloads again, and some, such as --input-type,
    // make a worker fail.
    const worker = new Worker(KEEPER_ENTRY, { eval: typeof KEEPER_ENTRY === 'string', execArgv: [], env: {} })
    return worker.on('error', warn)
  } catch (error) {
    warn(error)
    return undefined
  }
}

function warn(error: unknown): void {
  const effect = 'so an event loop that is blocked for most of a TTL loses its grants'
  process.emitWarning(`the renewal thread failed, ${effect}: ${messageOf(error)}`, 'PetrelWarning')
}
