import { mkdirSync, writeFileSync } from 'node:fs'
import { connect } from 'node:net'
import { hostname } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { promisify } from 'node:util'
import zk from 'node-zookeeper-client'
import { freePorts } from '../../dist/chaos/process/cluster.js'
import { times } from '../support/figures.js'
import { HOST } from '../support/servers.js'
import { placements, VALUE, ZOOKEEPER_CLASSPATH } from './programs.js'

/** A follower gives its leader up after this many ticks. */
const SYNC_LIMIT = 5
/** ZooKeeper's sample configuration has 2,000, with which a frozen leader goes unnoticed for 10 s. */
const TICK_MS = 200

function connectTo([{ port }]) {
  // By default the library waits up to a second between dials.
  const client = zk.createClient(`${HOST}:${port}`, { spinDelay: 40 })
  client.connect()
  const methods = ['create', 'remove', 'setData', 'getData', 'getChildren']
  const [create, remove, setData, getData, getChildren] = methods.map((name) => promisify(client[name]).bind(client))
  const ensure = (path) =>
    create(path).catch((error) => error.code === zk.Exception.NODE_EXISTS || Promise.reject(error))
  // The call below, unlike `exists`, leaves no watch behind if the znode is already gone.
  const removed = (path) =>
    new Promise((resolve, reject) => {
      getData(path, resolve).catch((error) => (error.code === zk.Exception.NO_NODE ? resolve() : reject(error)))
    })
  return {
    async writer(name) {
      await ensure(`/${name}`)
      return () => setData(`/${name}`, VALUE, -1)
    },
    async lock(name) {
      const folder = `/${name}`
      await ensure(folder)
      let own
      return {
        async acquire() {
          // A session's calls are served in order, so the listing need not wait for the `create` to return.
          let [ticket, line] = await Promise.all([
            create(`${folder}/n`, zk.CreateMode.EPHEMERAL_SEQUENTIAL),
            getChildren(folder),
          ])
          own = ticket
          for (let place; (place = line.sort().indexOf(own.slice(folder.length + 1))) !== 0;) {
            if (place < 0) throw new Error(`${own} has vanished`)
            await removed(`${folder}/${line[place - 1]}`)
            line = await getChildren(folder)
          }
        },
        release: () => remove(own, -1),
      }
    },
    close() {
      // If the client is closed during a handshake, the library throws from a socket's handler.
      if (client.getState() === zk.State.SYNC_CONNECTED) client.close()
      else client.once('connected', () => client.close())
    },
  }
}

export const zookeeper = {
  connect: connectTo,
  tunings: placements,

  async layOut(folder, { timeoutMs = SYNC_LIMIT * TICK_MS }) {
    const first = await freePorts(6)
    const servers = times(3, (at) => [`server.${at + 1}`, `${HOST}:${first + 100 + at}:${first + 103 + at}`])
    // A hosts file keeps the JVM from asking DNS for this machine's name.
    const hosts = join(folder, 'hosts')
    writeFileSync(hosts, `${HOST} localhost ${hostname()}\n`)
    return times(3, (at) => {
      const [dataDir, port] = [join(folder, `n${at + 1}`), first + at]
      const config = {
        tickTime: timeoutMs / SYNC_LIMIT,
        syncLimit: SYNC_LIMIT,
        initLimit: 100,
        maxSessionTimeout: 30_000,
        dataDir,
        clientPort: port,
        clientPortAddress: HOST,
        'admin.enableServer': false,
      }
      const configFile = join(dataDir, 'zoo.cfg')
      mkdirSync(dataDir)
      writeFileSync(join(dataDir, 'myid'), String(at + 1))
      writeFileSync(configFile, [...Object.entries(config), ...servers].map((pair) => pair.join('=')).join('\n'))
      const java = ['java', '-Xmx1000m', '-Djava.net.preferIPv4Stack=true', `-Djdk.net.hosts.file=${hosts}`]
      const main = 'org.apache.zookeeper.server.quorum.QuorumPeerMain'
      return { port, command: [...java, '-cp', ZOOKEEPER_CLASSPATH, main, configFile] }
    })
  },

  async roleOf({ port }) {
    const socket = connect({ port, host: HOST, signal: AbortSignal.timeout(3000) })
    socket.write('srvr')
    return /Mode: (\w+)/.exec(await text(socket))?.[1]
  },
}
