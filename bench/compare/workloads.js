// The workloads that every system runs. A connection has `writer(name)`, which returns a function that writes,
// `lock(name)` and `close()`.
import { setImmediate as nextTurn } from 'node:timers/promises'
import { times } from '../support/figures.js'
import { measureLoop } from '../support/loop.js'

const CONNECTIONS = 16

const writer = (connection, at) => connection.writer(`key-${at}`)

async function locker(connection, at) {
  const lock = await connection.lock(`lock-${at}`)
  return async () => {
    await lock.acquire()
    await lock.release()
  }
}

/** A step counts only if the lock came from another client. */
async function contender(connection, at, shared) {
  const lock = await connection.lock('contended')
  return async () => {
    await lock.acquire()
    if (shared.held) throw new Error('two clients hold one lock')
    const handedOver = shared.holder !== at
    Object.assign(shared, { held: true, holder: at })
    await nextTurn()
    shared.held = false
    await lock.release()
    return handedOver
  }
}

export const WORKLOADS = {
  writes: { step: writer, workers: 256 },
  locks: { step: locker, workers: 64 },
  handOffs: { step: contender, workers: 16, waits: true },
  latency: { step: writer, workers: 1 },
}

/** Runs a workload, with its connections spread over `nodes`. */
export async function drive(servers, connectTo, nodes, { step, workers }, seconds) {
  const connections = await Promise.all(
    times(Math.min(workers, CONNECTIONS), (at) => connectTo(nodes[at % nodes.length])),
  )
  const shared = {}
  const steps = await Promise.all(times(workers, (at) => step(connections[at % connections.length], at, shared)))
  const figures = await measureLoop(servers, steps, seconds)
  await Promise.all(connections.map((connection) => connection.close()))
  return figures
}
