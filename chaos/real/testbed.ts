import { assertDefined } from '../../src/base/assert.js'
import { statusOf } from '../../src/cli/commands/status.js'
import { type ClusterStatus, PetrelError } from '../../src/client/index.js'
import { ProxyNetwork } from '../process/proxy.js'
import { seededRandom } from '../random.js'
import { ROAMING_CLIENTS } from './client-plan.js'
import { ClientProcess, PythonClientProcess } from './client-process.js'
import { NodePool } from './node-pool.js'
import type { NodeProcess } from './node-process.js'
import { pythonClientNames, pythonWorkloadsAmong } from './python.js'
import type { RunOptions } from './run-options.js'
import type { RunContext } from './target-process.js'
import { WAIT_LIMIT_MS } from './waits.js'
import { VERIFIER } from './workloads/workload.js'

/** Owns the nodes and clients of one run, and the proxies between them. */
export class Testbed {
  readonly network = new ProxyNetwork()
  readonly nodePool: NodePool
  readonly javaScriptClients: ClientProcess[] = []
  readonly pythonClients: ClientProcess[] = []
  private verifier: ClientProcess | undefined

  constructor(readonly context: RunContext) {
    this.nodePool = new NodePool(context, this.network)
  }

  /** The nodes that are currently members. */
  get nodes(): NodeProcess[] {
    return this.nodePool.members
  }

  get clients(): ClientProcess[] {
    return [...this.javaScriptClients, ...this.pythonClients]
  }

  async start({ nodes: size, clients, pythonClients, seed, workloads }: RunOptions): Promise<void> {
    const { context, nodePool } = this
    await nodePool.bootstrap(size)
    const endpoints = nodePool.all.map(({ place }) => place.endpoint)
    const random = seededRandom(seed)
    const roaming = { endpoints, discover: true, workloads, verifies: false }
    for (let at = 0; at < clients; at++) {
      const name = `c${at + 1}`
      const pinned = at >= ROAMING_CLIENTS
      const route = pinned && { endpoints: [await this.pin(name, at - ROAMING_CLIENTS)], discover: false }
      const plan = { ...roaming, ...route, seed: Math.floor(random() * 2 ** 31) }
      this.javaScriptClients.push(new ClientProcess(name, plan, context, pinned))
    }
    for (const [at, name] of pythonClientNames(pythonClients).entries()) {
      // A Python client has a proxy for each node, so that it can both fail over and be cut off.
      const proxies = await Promise.all(this.nodes.map((_, rank) => this.pin(name, at + rank)))
      const own = { endpoints: proxies, discover: false, workloads: pythonWorkloadsAmong(workloads) }
      const plan = { ...roaming, ...own, seed: Math.floor(random() * 2 ** 31) }
      this.pythonClients.push(new PythonClientProcess(name, plan, context, true))
    }
    this.verifier = new ClientProcess(VERIFIER, { ...roaming, seed, verifies: true }, context)
    await Promise.all([...this.nodes, ...this.clients].map((target) => target.start()))
  }

  /** The node with the highest term among the nodes that believe they are the leader. */
  get leader(): NodeProcess | undefined {
    const claimants = this.nodes.filter(({ leadsIn }) => leadsIn !== undefined)
    return claimants.sort((a, b) => (b.leadsIn ?? 0) - (a.leadsIn ?? 0))[0]
  }

  /**
   * Checks that nodes at the same applied index have the same state hash. Returns whether all nodes are at the same
   * index.
   */
  async compareStates(): Promise<boolean> {
    const { recorder } = this.context
    const status = await statusOf(this.nodePool.endpoints).catch((error: unknown) => {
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

  /** Runs the final checks after the last fault: the clients can stop, nothing stays held, and the nodes agree. */
  async finish(): Promise<void> {
    const { waits, recorder } = this.context
    await Promise.all(this.clients.map((client) => client.stop()))
    // The time limit grows with the run, because a longer run has more keys to verify.
    await this.verifier?.runToEnd(
      'the audit could not take every token and read every key',
      WAIT_LIMIT_MS + recorder.now() / 10,
    )
    await waits.until(() => this.compareStates(), 'the nodes did not all reach the same index')
    await this.nodePool.compareMembers()
  }

  async close(): Promise<void> {
    const { recorder, reaper } = this.context
    await Promise.all([...this.nodePool.all, ...this.clients, this.verifier].map(async (target) => target?.kill()))
    this.network.close()
    await this.nodePool.idle()
    await reaper.close()
    const { chunksSilenced, chunksDelayed, connectionsReset } = this.network.counts
    recorder.count('TCP chunks held in silence', chunksSilenced)
    recorder.count('TCP chunks delayed', chunksDelayed)
    recorder.count('TCP connections reset', connectionsReset)
  }

  /**
   * Creates a client's proxy to one node. Each new connection goes to whichever member is then at position `rank`, so
   * that the client can go on after its node has been removed.
   */
  private pin(client: string, rank: number): Promise<string> {
    return this.network.routeAnew(client, () => {
      const { name, place } = assertDefined(this.nodes[rank % this.nodes.length], 'a member')
      return { to: name, target: place.endpoint }
    })
  }
}

function disagreement(...nodes: ClusterStatus['nodes']): string {
  const hashes = nodes.map(({ id, stateHash }) => `${id} has the state hash ${stateHash}`)
  return `at index ${nodes[0]?.applied}, ${hashes.join(' and ')}`
}
