// Runs one round of one system, in a process of its own so that no client's code slows another's. It prints a line of
// JSON for each figure.
import { Servers } from '../support/servers.js'
import { pauseAfter } from './pause.js'
import { drive, WORKLOADS } from './workloads.js'

const MODULES = { petrel: '../support/petrel.js', etcd: '../peers/etcd.js', zookeeper: '../peers/zookeeper.js' }

const { name, figures, seconds, strikes, warm, matchedTimeoutMs, nodeFlags } = JSON.parse(process.argv[2])
const system = (await import(MODULES[name]))[name]
const clients = Object.entries(system.clients)
const workloads = Object.entries(WORKLOADS).filter(([figure]) => figures.includes(figure))
const report = (figure, client, value, more) => console.log(JSON.stringify({ figure, client, value, ...more }))

async function placesFor(servers, { workers }) {
  const leader = { leader: [await servers.leader()] }
  return Object.entries(system.followsLeader || workers === 1 ? leader : { ...leader, spread: servers.nodes })
}

async function driveAll(servers, secondsEach, onFigures = () => undefined) {
  for (const [client, connectTo] of clients) {
    for (const [figure, workload] of workloads) {
      if (workload.waits && connectTo.cannotWait) continue
      const places = await placesFor(servers, workload)
      for (const [place, nodes] of places) {
        onFigures(figure, client, place, await drive(servers, connectTo, nodes, workload, secondsEach(places.length)))
      }
    }
  }
}

async function measureFailover(servers, figure, signal) {
  const [[client, connectTo]] = clients
  if (!figures.includes(figure)) return
  for (let count = 0; count < strikes; count++) report(figure, client, await pauseAfter(signal, servers, connectTo))
}

await Servers.run(system, { nodeFlags }, async (servers) => {
  const warmEach = (warm ?? system.warmSeconds) / clients.length / workloads.length
  await driveAll(servers, (places) => warmEach / places)
  await driveAll(
    servers,
    () => seconds,
    (figure, client, place, { perSecond, medianMs, ...cpu }) =>
      report(figure, client, figure === 'latency' ? medianMs : perSecond, { place, ...cpu }),
  )
  await measureFailover(servers, 'killed', 'SIGKILL')
  await measureFailover(servers, 'frozen', 'SIGSTOP')
  // The other systems' timeouts are matched to Petrel's default.
  if (name === 'petrel') await measureFailover(servers, 'matched', 'SIGSTOP')
  // With node flags, the nodes are stopped in good order, because a node writes its profile as it exits.
  if (nodeFlags.length === 0) return
  console.error(
    `  profiles are named by process: the client is ${process.pid}, the last leader ${(await servers.leader()).pid}`,
  )
  await Promise.all(servers.nodes.map(({ child }) => child.stop()))
})
if (name !== 'petrel' && figures.includes('matched')) {
  await Servers.run(system, { timeoutMs: matchedTimeoutMs }, (servers) =>
    measureFailover(servers, 'matched', 'SIGSTOP'),
  )
}
// The exit is forced, because a peer's client may still be dialling a node that has gone.
process.exit()
