import { readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { parseDocument } from 'yaml'
import type { Admin } from '../../src/client/admin.js'
import { connect } from '../../src/client/index.js'
import { localNodeAddresses } from '../../src/setup/addresses.js'
import { configFileOf } from '../../src/setup/layout.js'
import { prepareLocalCluster } from '../../src/setup/local-cluster.js'
import { freePorts } from '../process/cluster.js'
import type { ProxyNetwork } from '../process/proxy.js'
import { NodeProcess } from './node-process.js'
import type { RunContext } from './target-process.js'

/** Checkpoints are so frequent that a node which was away for a second often needs a snapshot. */
const CHECKPOINT_ENTRIES = 64
/** The cluster may grow by this many nodes beyond its initial size. */
const SPARE_NODES = 2
const RETRY_FOR_MS = 3000

/** Holds every node that the run may use, and tracks which of them should currently be members of the cluster. */
export class NodePool {
  readonly all: NodeProcess[] = []
  /**
   * The cluster never shrinks below its initial size, so a fault that had enough nodes at the start always has enough.
   */
  initialSize = 0
  private readonly joined = new Set<NodeProcess>()
  /** For each node, the addresses of the proxies through which it reaches the other nodes. */
  private readonly routes = new Map<NodeProcess, Map<string, string>>()
  private changes: Promise<unknown> = Promise.resolve()

  constructor(
    private readonly context: RunContext,
    private readonly network: ProxyNetwork,
  ) {}

  get members(): NodeProcess[] {
    return this.all.filter((node) => this.joined.has(node))
  }

  get spares(): NodeProcess[] {
    return this.all.filter((node) => !this.joined.has(node))
  }

  get endpoints(): string[] {
    return this.members.map(({ place }) => place.endpoint)
  }

  /**
   * Creates the initial cluster. The spare nodes get their ports and proxies now as well, because a node reads its
   * config only when it starts.
   */
  async bootstrap(size: number): Promise<void> {
    const dir = this.context.reaper.folder
    const port = await freePorts(size + SPARE_NODES)
    await prepareLocalCluster({ dir, nodes: size, port })
    this.initialSize = size
    for (const place of localNodeAddresses(size + SPARE_NODES, port)) {
      const files = { folder: join(dir, place.name), configFile: configFileOf(dir, place.name) }
      this.all.push(new NodeProcess({ ...place, ...files }, this.context))
    }
    for (const node of this.all) {
      const routes = new Map<string, string>()
      for (const { name, place } of this.all.filter((other) => other !== node)) {
        routes.set(name, await this.network.route(node.name, name, place.peer))
      }
      this.routes.set(node, routes)
    }
    for (const node of this.all.slice(0, size)) await this.enter(node)
  }

  /** Routes a newly created node's peer traffic through its proxies, and counts the node as a member. */
  async enter(node: NodeProcess): Promise<void> {
    const { configFile, endpoint, peer } = node.place
    const config = parseDocument(await readFile(configFile, 'utf8'))
    config.set('checkpointEntries', CHECKPOINT_ENTRIES)
    // A new member's config starts with the addresses that another node uses. Those addresses are the other node's
    // proxies, so they are replaced.
    config.set('members', config.createNode({ [node.name]: { endpoint, peer } }))
    for (const [name, proxy] of this.routes.get(node) ?? []) config.setIn(['members', name, 'peer'], proxy)
    await writeFile(configFile, config.toString())
    node.adoptDataFolder()
    this.joined.add(node)
  }

  leave(node: NodeProcess): void {
    this.joined.delete(node)
  }

  /**
   * Runs faults that change the members or destroy data one at a time, so that two nodes never lack their data at once.
   */
  exclusively(fault: () => Promise<void>): Promise<void> {
    const done = this.changes.then(fault)
    this.changes = done
    return done
  }

  /** Resolves once no queued fault can still write to the nodes' folders. */
  async idle(): Promise<void> {
    await this.changes.catch(() => undefined)
  }

  /**
   * Repeats `work` with an admin client until it returns a truthy value. The client bypasses the proxies, so no network
   * fault affects it.
   */
  operate<T>(work: (admin: Admin) => Promise<T>, failure: string, through?: NodeProcess): Promise<NonNullable<T>> {
    return this.context.waits.retryUntil(async () => {
      const endpoints = through ? [through.place.endpoint] : this.endpoints
      const client = await connect({ endpoints, discover: !through, retryFor: RETRY_FOR_MS, maxStall: 0 })
      return work(client.admin).finally(() => client.close())
    }, failure)
  }

  async untilVoter({ name, memberId }: NodeProcess): Promise<void> {
    await this.operate(async (admin) => {
      const { members } = await admin.members()
      return members.some((member) => member.memberId === memberId && member.state === 'voter')
    }, `${name} did not catch up and get its vote`)
  }

  /** Checks that every node lists exactly the expected members, each as a voter and under its current member id. */
  async compareMembers(): Promise<void> {
    const { recorder } = this.context
    const listOf = (members: string[]): string => members.sort().join(', ')
    const expected = listOf(this.members.map(({ name, memberId }) => `${name} as voter ${memberId}`))
    for (const node of this.members) {
      const { members } = await this.operate((admin) => admin.members(), `${node.name} did not list the members`, node)
      const listed = listOf(members.map(({ id, state, memberId }) => `${id} as ${state} ${memberId}`))
      recorder.count('lists of members compared')
      if (listed !== expected) recorder.problem('members', `${node.name} lists ${listed}, and not ${expected}`)
    }
  }
}
