import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { AckPolicy, connect, RetentionPolicy, StorageType } from 'nats'
import { freePorts } from '../../dist/chaos/process/cluster.js'
import { times } from '../support/figures.js'
import { HOST } from '../support/servers.js'
import { NATS } from './programs.js'

const STREAM = 'talk'
/** This equals Petrel's default window. */
const WINDOW = 1024

const connectTo = ({ port }) => connect({ servers: `${HOST}:${port}`, reconnect: false })

export const nats = {
  async layOut(folder) {
    const first = await freePorts(3)
    const nodes = times(3, (at) => ({ name: `n${at + 1}`, port: first + at, route: `${HOST}:${first + at + 100}` }))
    const routes = nodes.map(({ route }) => `nats://${route}`)
    for (const node of nodes) {
      const { name, port, route } = node
      const jetstream = { store_dir: join(folder, name) }
      const config = {
        server_name: name,
        listen: `${HOST}:${port}`,
        jetstream,
        cluster: { name: 'bench', listen: route, routes },
      }
      const file = join(folder, `${name}.conf`)
      await writeFile(file, JSON.stringify(config, null, 2))
      node.command = [NATS, '--config', file]
    }
    return nodes
  },

  /** Returns the node's role for the stream. The first call that finds a majority creates the stream. */
  async roleOf(node) {
    const connection = await connectTo(node)
    try {
      const { streams } = await connection.jetstreamManager({ timeout: 1000 })
      const settings = { storage: StorageType.File, retention: RetentionPolicy.Interest, num_replicas: 3 }
      const { cluster } = await streams.add({ name: STREAM, subjects: [STREAM], ...settings })
      return cluster.leader && (cluster.leader === node.name ? 'leader' : 'follower')
    } finally {
      await connection.close()
    }
  },

  /**
   * All connections go to the stream's leader, and each receiver acknowledges once in a turn, both as with Petrel's
   * clients.
   */
  async openChannel(leader, receivers, onReceived) {
    const connections = await Promise.all(times(receivers + 1, () => connectTo(leader)))
    const [sender, ...others] = connections
    for (const [at, connection] of others.entries()) {
      const { consumers } = await connection.jetstreamManager()
      await consumers.add(STREAM, { durable_name: `r${at}`, ack_policy: AckPolicy.All, max_ack_pending: WINDOW })
      let last
      const callback = (message) => {
        if (!last) setImmediate(() => (last = void (connection.isClosed() || last.ack())))
        last = message
        onReceived(at)
      }
      const consumer = await connection.jetstream().consumers.get(STREAM, `r${at}`)
      await consumer.consume({ max_messages: WINDOW, callback })
    }
    const jetstream = sender.jetstream({ timeout: 30_000 })
    return {
      send: (body) => jetstream.publish(STREAM, body),
      async close() {
        const { consumers } = await sender.jetstreamManager()
        await Promise.all(others.map((one) => one.close()))
        await Promise.all(others.map((_, at) => consumers.delete(STREAM, `r${at}`)))
        await sender.close()
      },
    }
  },
}
