import { present } from '../../src/base/assert.js'
import { type Client, connectOn, type ConnectOptions } from '../../src/client/client.js'
import { genesis } from '../../src/replica/genesis.js'
import { DEFAULT_SETTINGS, type ReplicaSettings } from '../../src/replica/replica.js'
import { ClientHost } from './client-host.js'
import { Invariants } from './invariants.js'
import { SimNetwork } from './network.js'
import { endpointOf, SimNode } from './node.js'
import { seededRandom } from './random.js'
import { Timeline } from './time.js'

const DEFAULT_LIMIT_MS = 30_000

export interface SimOptions extends Partial<ReplicaSettings> {
  size?: number
  seed?: number
}

/** A whole cluster and its clients in one process. The same seed gives the same run. */
export class SimCluster {
  readonly nodes: SimNode[]
  readonly network: SimNetwork
  readonly random: () => number
  readonly timeline = new Timeline(() => this.check())
  diskLatencyMs: (node: number) => number = () => 0.5
  private readonly invariants = new Invariants()
  private failure: { error: unknown } | undefined
  private hosts = 0

  constructor({ size = 3, seed = 1, ...overrides }: SimOptions = {}) {
    this.random = seededRandom(seed)
    this.network = new SimNetwork(this.random)
    const ids = Array.from({ length: size }, (_, at) => at + 1)
    const state = genesis(ids.map((id) => ({ id, name: `n${id}`, key: '', peer: '', endpoint: endpointOf(id) })))
    const world = {
      timeline: this.timeline,
      network: this.network,
      random: this.random,
      settings: { ...DEFAULT_SETTINGS, ...overrides },
      diskLatencyMs: (node: number) => this.diskLatencyMs(node),
      fail: (error: unknown) => (this.failure ??= { error }),
    }
    this.nodes = ids.map((id) => new SimNode(id, state, world))
  }

  get now(): number {
    return this.timeline.now
  }

  /** The live leader of the highest term. */
  get leader(): SimNode | undefined {
    const leaders = this.nodes.filter(({ up, replica }) => up && replica.raft.role === 'leader')
    return leaders.sort((a, b) => b.replica.raft.term - a.replica.raft.term)[0]
  }

  get followers(): SimNode[] {
    return this.nodes.filter((node) => node !== this.leader)
  }

  async run(ms: number): Promise<void> {
    await this.timeline.runUntil(() => false, ms)
  }

  async until(condition: () => unknown, limitMs = DEFAULT_LIMIT_MS): Promise<void> {
    if (await this.timeline.runUntil(() => Boolean(condition()), limitMs)) return
    throw new Error(`not within ${limitMs} simulated ms: ${condition.toString()}`)
  }

  /** Runs the simulation until the promise settles, and settles like it. */
  async await<T>(promise: Promise<T>, limitMs = DEFAULT_LIMIT_MS): Promise<T> {
    let settled = false
    const note = (): boolean => (settled = true)
    promise.then(note, note)
    await this.until(() => settled, limitMs)
    return promise
  }

  /** Waits for a leader, other than `except`, that has applied all of its log. */
  async elected(except?: SimNode): Promise<SimNode> {
    await this.until(() => {
      const { leader } = this
      return leader && leader !== except && leader.replica.applied === leader.replica.raft.log.last.index
    })
    return present(this.leader, 'a leader')
  }

  /** Waits until every live node has applied the same entries. The invariants then vouch for equal states. */
  async converged(): Promise<void> {
    const { replica } = await this.elected()
    const goal = replica.applied
    await this.until(() => this.nodes.every((node) => !node.up || node.replica.applied >= goal))
  }

  newHost(): ClientHost {
    return new ClientHost(this.timeline, this.nodes, ++this.hosts)
  }

  connect(options: ConnectOptions = {}, host = this.newHost()): Promise<Client> {
    return this.await(connectOn(host, { endpoints: this.nodes.map(({ endpoint }) => endpoint), ...options }))
  }

  private check(): void {
    if (this.failure) throw this.failure.error
    for (const node of this.nodes) if (node.up) this.invariants.check(node.replica)
  }
}
