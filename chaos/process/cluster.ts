import { randomInt } from 'node:crypto'
import { appendFile, mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { assertDefined } from '../../src/base/assert.js'
import { statusOf } from '../../src/cli/commands/status.js'
import type { ClusterStatus } from '../../src/client/index.js'
import { checkPortFree } from '../../src/node/listen.js'
import { PEER_PORT_OFFSET } from '../../src/setup/addresses.js'
import { type LocalNode, prepareLocalCluster } from '../../src/setup/local-cluster.js'
import { Child, eventually, PETREL } from './child.js'

/** Test ports are taken from below the range in which the system picks ports for outgoing connections. */
const PORTS = { from: 12_000, to: 30_000 }

/** Finds a first port for `petrel up` such that all the client and peer ports derived from it are free. */
export async function freePorts(nodes: number): Promise<number> {
  return eventually(async () => {
    const first = randomInt(PORTS.from, PORTS.to)
    const ports = Array.from({ length: nodes }, (_, at) => [first + at, first + at + PEER_PORT_OFFSET]).flat()
    const checks = await Promise.allSettled(ports.map((port) => checkPortFree(`127.0.0.1:${port}`)))
    return checks.every(({ status }) => status === 'fulfilled') ? first : undefined
  })
}

/**
 * A cluster of real nodes on loopback. Each node is a `petrel serve` process, and their temporary folder has the same
 * layout as that of `petrel up`.
 */
export class ProcessCluster {
  readonly children = new Map<string, Child>()
  readonly endpoints: string[]

  private constructor(
    readonly dir: string,
    readonly nodes: LocalNode[],
  ) {
    this.endpoints = nodes.map(({ endpoint }) => endpoint)
  }

  /** Creates the nodes' folders without starting any node. */
  static async found(dir: string, size: number): Promise<ProcessCluster> {
    return new ProcessCluster(dir, await prepareLocalCluster({ dir, nodes: size, port: await freePorts(size) }))
  }

  /** Creates and starts a cluster, and waits until it has a leader. `config` is YAML to append to each node.yaml. */
  static async start({ size = 3, config = '' } = {}): Promise<ProcessCluster> {
    const cluster = await ProcessCluster.found(await mkdtemp(join(tmpdir(), 'petrel-')), size)
    try {
      for (const { configFile } of cluster.nodes) await appendFile(configFile, config)
      await Promise.all(cluster.nodes.map(({ name }) => cluster.serve(name)))
      await cluster.settled()
      return cluster
    } catch (error) {
      await cluster.destroy()
      throw error
    }
  }

  node(name: string): LocalNode {
    return assertDefined(
      this.nodes.find((node) => node.name === name),
      `the node ${name}`,
    )
  }

  async serve(name: string): Promise<Child> {
    const child = new Child([...PETREL, 'serve', '--config', this.node(name).configFile])
    this.children.set(name, child)
    await child.prints(/"serving"/)
    return child
  }

  async kill(name: string, signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    const child = this.children.get(name)
    this.children.delete(name)
    await child?.stop(signal)
  }

  /**
   * Waits until there is a leader and every running node has applied what that leader had applied. Returns the leader's
   * name.
   */
  async settled(): Promise<string> {
    const { leader, nodes } = await eventually(async () => {
      const status = await this.status()
      return status.leader === null ? undefined : status
    })
    const goal = Math.max(1, nodes.find(({ id }) => id === leader)?.applied ?? 0)
    return eventually(async () => {
      const status = await this.status()
      return status.nodes.every(({ id, applied }) => !this.children.has(id) || (applied ?? 0) >= goal)
        ? status.leader
        : null
    })
  }

  status(): Promise<ClusterStatus> {
    return statusOf(this.endpoints)
  }

  async destroy(): Promise<void> {
    await Promise.all([...this.children.keys()].map((name) => this.kill(name)))
    await rm(this.dir, { recursive: true, force: true })
  }
}
