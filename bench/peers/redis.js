import { mkdirSync } from 'node:fs'
import { connect } from 'node:net'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { setImmediate as nextTurn } from 'node:timers/promises'
import Bottleneck from 'bottleneck'
import { Redis } from 'ioredis'
import { RateLimiterRedis } from 'rate-limiter-flexible'
import { Mutex, Semaphore } from 'redis-semaphore'
import { freePorts } from '../../dist/chaos/process/cluster.js'
import { times } from '../support/figures.js'
import { HOST } from '../support/servers.js'
import { openChain, openQueue } from './bullmq.js'
import { REDIS } from './programs.js'

/**
 * Returns a function that waits until one replica, and so a majority of the nodes, has the connection's earlier writes.
 * The callers of one turn of the event loop share a WAIT, because each WAIT holds up the commands behind it.
 */
function majorityOf(client) {
  let next
  return () =>
    (next ??= nextTurn().then(() => {
      next = undefined
      return client.wait(1, 0)
    }))
}

const LIMITERS = {
  async bottleneck(client, name, limit) {
    const connection = new Bottleneck.IORedisConnection({ client, Redis })
    const reservoir = { reservoir: limit, reservoirRefreshAmount: limit, reservoirRefreshInterval: 1000 }
    const limiter = new Bottleneck({ id: name, connection, ...reservoir })
    await limiter.ready()
    return {
      pass: () => limiter.schedule(async () => undefined),
      async close() {
        await limiter.disconnect()
        await connection.disconnect(true)
      },
    }
  },

  async flexible(storeClient, name, points) {
    const limiter = new RateLimiterRedis({ storeClient, points, duration: 1 })
    return { pass: () => limiter.consume(name), close: () => storeClient.quit() }
  },
}

async function connectTo({ port }, replicated, { autoPipelining, retryMs, library }) {
  const client = new Redis({ host: HOST, port, enableAutoPipelining: autoPipelining })
  await client.ping()
  const majority = majorityOf(client)
  const durably = (change) => (replicated ? () => change().then(majority) : change)
  const options = { retryInterval: retryMs }
  let limiter
  return {
    lock(name) {
      const mutex = new Mutex(client, name, options)
      return { acquire: durably(() => mutex.acquire()), release: durably(() => mutex.release()) }
    },
    compound(lockName, semaphoreName, permits) {
      const mutex = new Mutex(client, lockName, options)
      const semaphore = new Semaphore(client, semaphoreName, permits, options)
      return {
        // The lock comes first, so that a job that waits for its tenant does not use up a permit.
        acquire: durably(() => mutex.acquire().then(() => semaphore.acquire())),
        release: durably(() => Promise.all([semaphore.release(), mutex.release()])),
      }
    },
    async limiter(name, perSecond) {
      limiter ??= LIMITERS[library](client, name, perSecond)
      return durably((await limiter).pass)
    },
    close: async () => (limiter ? (await limiter).close() : client.quit()),
  }
}

export const redisWith = ({ replicas }) => ({
  connect: ([node], settings) => connectTo(node, replicas > 0, settings),
  openQueue,
  openChain,

  tunings({ workload }) {
    if (workload === 'consumer' || workload === 'tasks') return [{}]
    // redis-semaphore polls for what is taken, every 10 ms by default.
    const retries = workload === 'compound' ? [{ retryMs: 10 }, { retryMs: 2 }] : [{}]
    return retries.flatMap((retry) => [true, false].map((autoPipelining) => ({ autoPipelining, ...retry })))
  },

  async layOut(folder) {
    const first = await freePorts(replicas + 1)
    return times(replicas + 1, (at) => {
      const [dir, port] = [join(folder, `n${at + 1}`), first + at]
      mkdirSync(dir)
      const settings = { bind: HOST, port, dir, appendonly: 'yes', appendfsync: 'always', save: '' }
      // By default the primary waits 5 s for more replicas before it sends the first copy.
      const role = at === 0 ? ['--repl-diskless-sync-delay', '0'] : ['--replicaof', HOST, `${first}`]
      const flags = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, `${value}`])
      return { port, command: [REDIS, ...flags, ...role] }
    })
  },

  async roleOf({ port }) {
    const socket = connect({ port, host: HOST, signal: AbortSignal.timeout(3000) })
    socket.write('INFO replication\r\nQUIT\r\n')
    const info = await text(socket)
    return info.includes('role:master') ? 'leader' : info.includes('master_link_status:up') && 'follower'
  },
})
