import { appendFile, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { eventually } from '#chaos/process/child.js'
import { ProcessCluster } from '#chaos/process/cluster.js'
import { loadConfig } from '#src/node/config.js'
import { encodeMessages } from '#src/transport/encoding.js'
import { encodeHandshake } from '#src/transport/handshake.js'
import { untilHeapsReported } from './heaps.js'
import { RawClient } from './raw-client.js'
import { rawPeer } from './raw-peer.js'
import { temporaryFolder } from './temporary.js'

/** The term in which a new cluster's nodes start. A message of an earlier term would be ignored. */
const FOUNDING_TERM = 1

/**
 * Three members, of which n1 leads, n2 follows, and the test plays n3 with n3's own key. No election timer ever runs
 * out, so a change of term cannot be put down to a busy machine.
 */
export async function fuzzedCluster(t) {
  const cluster = await ProcessCluster.found(await temporaryFolder(t), 3)
  t.teardown(() => cluster.destroy())
  for (const { configFile } of cluster.nodes) await appendFile(configFile, 'electionTimeout: 12h\n')
  const running = cluster.nodes.slice(0, 2)
  const children = await Promise.all(running.map(({ name }) => cluster.serve(name)))
  const { cluster: id, dataFolder } = await loadConfig(cluster.node('n3').configFile)
  const privateKey = await readFile(join(dataFolder, 'key'))
  const dial = await rawPeer(t, privateKey)

  async function linkAsMember(node) {
    const line = await dial(node)
    line.sendFrame(encodeHandshake({ cluster: id, id: 3 }))
    const verdict = await line.verdict()
    if (!verdict || verdict.refusal) throw new Error(`${node.name} did not admit n3: ${verdict?.refusal}`)
    return line
  }

  /** The read makes a node apply all that is committed. */
  async function stateOf({ name, endpoint }) {
    const client = await RawClient.admitted(endpoint)
    const ask = async (type) => (await client.ask([{ type: 'query', id: 0, query: { type } }], 'answer'))?.result
    const [view, status] = [await ask('members'), await ask('status')]
    client.close()
    if (!status) throw new Error(`${name} hung up`)
    return { ...view, term: status.term, stateHash: status.stateHash }
  }

  await Promise.all(children.map((child) => child.prints(/peer connected/)))
  // This also shows that what the test sends as n3 does reach Raft.
  const line = await linkAsMember(running[0])
  line.sendFrame(encodeMessages([{ type: 'timeout-now', term: FOUNDING_TERM }]))
  await eventually(() => children.every(({ stdout }) => stdout.includes('new leader')))
  line.hangUp()
  await untilHeapsReported(cluster, running.length)

  const exits = []
  for (const child of children) void child.exited.then((status) => exits.push(`${status}: ${child.stderr}`))
  return { cluster, id, running, privateKey, exits, linkAsMember, stateOf }
}
