import { readFile, writeFile } from 'node:fs/promises'
import { parseDocument } from 'yaml'
import { type ClusterStatus, PetrelError } from '../../src/client/index.js'
import type { LocalNode } from '../../src/setup/local-cluster.js'
import { ProcessCluster } from '../process/cluster.js'
import { ProxyNetwork } from '../process/proxy.js'
import { seededRandom } from '../random.js'
import { ROAMING_CLIENTS } from './client-plan.js'
import { ClientSubject } from './client-subject.js'
import { NodeSubject } from './node-subject.js'
import type { RunOptions } from './options.js'
import { PATIENCE_MS } from './patience.js'
import type { Surroundings } from './subject.js'
import { AUDITOR } from './workloads/workload.js'

/** So few that a node which was away for a second often needs a snapshot. */
const CHECKPOINT_ENTRIES = 64

/** The nodes, the clients and the proxies between them. */
export class Testbed {
  readonly network = new ProxyNetwork()
  readonly nodes: NodeSubject[] = []
  readonly clients: ClientSubject[] = []
  private cluster: ProcessCluster | undefined
  private auditor: ClientSubject | undefined

  constructor(readonly surroundings: Surroundings) {}

  async start({ nodes: size, clients, seed, workloads }: RunOptions): Promise<void> {
    const { surroundings } = this
    const { nodes, endpoints } = (this.cluster = await ProcessCluster.found(surroundings.janitor.folder, size))
    for (const node of nodes) {
      await this.configure(node, nodes)
      this.nodes.push(new NodeSubject(node.name, node.configFile, surroundings))
    }
    const random = seededRandom(seed)
    const roaming = { endpoints, discover: true, workloads, audits: false }
    for (let at = 0; at < clients; at++) {
      const name = `c${at + 1}`
      const home = at < ROAMING_CLIENTS ? undefined : nodes[(at - ROAMING_CLIENTS) % size]
      const pinned = home && { endpoints: [await this.network.route(name, home.name, home.endpoint)], discover: false }
      const plan = { ...roaming, ...pinned, seed: Math.floor(random() * 2 ** 31) }
      this.clients.push(new ClientSubject(name, plan, surroundings, home?.name))
    }
    this.auditor = new ClientSubject(AUDITOR, { ...roaming, seed, audits: true }, surroundings)
    await Promise.all([...this.nodes, ...this.clients].map((subject) => subject.start()))
  }

  /** Of the nodes that believe they lead, the one with the highest term. */
  get leader(): NodeSubject | undefined {
    const claimants = this.nodes.filter(({ leadsIn }) => leadsIn !== undefined)
    return claimants.sort((a, b) => (b.leadsIn ?? 0) - (a.leadsIn ?? 0))[0]
  }

  /** Nodes at the same index must have the same hash. Returns whether all of them are at one index. */
  async compareStates(): Promise<boolean> {
    const { recorder } = this.surroundings
    const status = await this.cluster?.status().catch((error: unknown) => {
      if (!(error instanceof PetrelError)) throw error
    })
    if (!status) return false
    const reached = status.nodes.filter(({ reachable }) => reachable)
    for (const [at, node] of reached.entries()) {
      const twin = reached.slice(0, at).find(({ applied }) => applied === node.applied)
      if (!twin) continue
      recorder.count('state hashes compared')
      if (twin.stateHash !== node.stateHash) recorder.problem('state', disagreement(twin, node))
    }
    return reached.length === this.nodes.length && new Set(reached.map(({ applied }) => applied)).size === 1
  }

  /** With the faults over: the clients stop, nothing stays held, and the nodes agree. */
  async finish(): Promise<void> {
    const { patience, recorder } = this.surroundings
    await Promise.all(this.clients.map((client) => client.stop()))
    // A longer run has more keys to go through.
    await this.auditor?.runToEnd(
      'the audit could not take every token and read every key',
      PATIENCE_MS + recorder.now() / 10,
    )
    await patience.until(() => this.compareStates(), 'the nodes did not all reach the same index')
  }

  async close(): Promise<void> {
    const { recorder, janitor } = this.surroundings
    await Promise.all([...this.nodes, ...this.clients, this.auditor].map(async (subject) => subject?.kill()))
    this.network.close()
    await janitor.close()
    const { chunksSilenced, chunksDelayed, connectionsReset } = this.network.counts
    recorder.count('TCP chunks held in silence', chunksSilenced)
    recorder.count('TCP chunks delayed', chunksDelayed)
    recorder.count('TCP connections reset', connectionsReset)
  }

  private async configure({ name, configFile }: LocalNode, nodes: LocalNode[]): Promise<void> {
    const config = parseDocument(await readFile(configFile, 'utf8'))
    config.set('checkpointEntries', CHECKPOINT_ENTRIES)
    for (const other of nodes.filter((node) => node.name !== name)) {
      config.setIn(['members', other.name, 'peer'], await this.network.route(name, other.name, other.peer))
    }
    await writeFile(configFile, config.toString())
  }
}

function disagreement(...nodes: ClusterStatus['nodes']): string {
  const hashes = nodes.map(({ id, stateHash }) => `${id} has the state hash ${stateHash}`)
  return `at index ${nodes[0]?.applied}, ${hashes.join(' and ')}`
}
