// For tests of large reads. The simulator's clock stands still while a node works, so they count output and not time.
import { SimCluster } from '#chaos/sim/cluster.js'
import { PAGE_LIMITS } from '#src/api/lists.js'
import { READS_PER_TURN } from '#src/replica/read-scheduler.js'
import { helloOf } from './raw-client.js'

export const MIB = 1024 * 1024
/** A turn's allowance, and the step that crosses it. */
export const MAX_PER_TURN = READS_PER_TURN.work + PAGE_LIMITS.length + 64 * 1024

export const times = (length, make) => Array.from({ length }, (_, at) => make(at))
export const ignoreRejection = (promise) => void promise.catch(() => undefined)

export async function setUpReads(options) {
  const cluster = new SimCluster({ size: 1, restores: 0, hashes: 0, ...options })
  await cluster.elected()
  const client = await cluster.connect({ ttl: '1h' })
  const call = (promise) => cluster.await(promise)
  return { cluster, client, call, all: (length, make) => call(Promise.all(times(length, make))) }
}

/** Connections that speak the protocol themselves, as the first release of the library does. */
export async function rawClients(cluster, count, node = cluster.leader) {
  const clients = times(count, (at) => {
    const client = { heard: [], unsent: 0, of: (wanted) => client.heard.filter(({ type }) => type === wanted) }
    const socket = { address: '127.0.0.1', close() {}, unsentBytes: () => client.unsent }
    client.handler = node.run.gateway.accept({ ...socket, send: (frame) => client.heard.push(...JSON.parse(frame)) })
    client.send = (...messages) => client.handler.frame(JSON.stringify(messages))
    client.ask = async (query) => {
      client.heard = []
      client.send({ type: 'query', id: 0, query })
      await cluster.until(() => client.heard.length > 0)
      return client.heard[0].result ?? client.heard[0].error
    }
    client.send(helloOf(`raw-${cluster.now}-${at}`))
    return client
  })
  await cluster.run(50)
  return clients
}

/** Records how much a node encodes for the clients that it has now, in all and within one event of the simulator. */
export function meter(cluster, node = cluster.leader) {
  const { gateway } = node.run
  const figures = { total: 0, mostAtOnce: 0, answers: 0 }
  let atOnce = 0
  for (const { outbox } of gateway.connections.main.values()) {
    const send = outbox.send.bind(outbox)
    outbox.send = (encoded) => {
      if (atOnce === 0) queueMicrotask(() => (atOnce = 0))
      figures.total += encoded.length
      figures.mostAtOnce = Math.max(figures.mostAtOnce, (atOnce += encoded.length))
      if (JSON.parse(encoded).type === 'answer') figures.answers++
      send(encoded)
    }
  }
  return figures
}
