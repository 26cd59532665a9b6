import type { ClientHost } from './client-host.js'
import type { ClientPool } from './client-pool.js'
import type { Moment, SimCluster } from './cluster.js'
import { DAMAGE_FAULTS } from './damage-faults.js'
import type { Repair } from './fault.js'
import { type FaultName, FAULTS, LATENT_FAULTS, NODE_FAULTS } from './faults.js'
import type { SimNode } from './node.js'
import type { SimOperator } from './operator.js'
import type { Plan } from './plan.js'
import type { Trace } from './trace.js'

const GENTLE_GAP_MS = 1000
const POLL_INTERVAL_MS = 20

/** Each of these faults keeps a node out of the majority until it is repaired. */
const LASTING_FAULTS: ((cluster: SimCluster, node: SimNode) => Repair)[] = [
  ({ network }, { id }) => network.cut(({ from }) => from === id),
  ({ network }, { id }) => network.cut(({ to }) => to === id),
  ({ network }, { id }) => network.cut(({ from, to }) => from === id || to === id),
  ({ network, nodes, prng }, { id }) => {
    const [deaf, unheard] = [prng.some(nodes), prng.some(nodes)].map((some) => some.map((node) => node.id))
    return network.cut(({ from, to }) =>
      Boolean(from === id ? deaf?.includes(to) : to === id && unheard?.includes(from)),
    )
  },
  (_cluster, { disk }) => {
    disk.hold()
    return () => disk.release()
  },
  (_cluster, { run: { process } }) => {
    process.pause()
    return () => process.resume()
  },
  (_cluster, node) => {
    node.crash()
    return () => void node.start()
  },
]

/** Injects and repairs the faults of one run. Jepsen calls this role the nemesis. */
export class Nemesis {
  readonly counts: Record<string, number> = {}
  private readonly repairs = new Set<Repair>()
  private active = true
  private repaired = { at: 0, index: 1 }

  constructor(
    private readonly cluster: SimCluster,
    private readonly clientPool: ClientPool,
    private readonly operator: SimOperator,
    private readonly plan: Plan,
    private readonly trace: Trace,
  ) {
    if (plan.cluster.drift) this.count('clock-drift')
    this.scheduleNext(plan.faults)
    if (plan.upheavals.length > 0) this.scheduleNext(plan.upheavals)
    for (const moment of plan.ambushes) cluster.on(moment, (node) => this.injectAt(moment, node))
    if (plan.faults.includes('client-partition') && !plan.gentle)
      clientPool.cutOff = (host, until) => this.cutOff(host, until)
  }

  /** Stops injecting faults, repairs all of them and starts every node. This takes no simulated time. */
  async end(): Promise<void> {
    this.active = false
    this.healAll()
    await Promise.all(this.cluster.nodes.map((node) => node.start()))
  }

  /** Gives every node outside a bare majority a lasting fault. In a gentle run, only one node gets a fault. */
  async breakMinority(): Promise<void> {
    const { cluster } = this
    const { prng, nodes } = cluster
    if (this.plan.gentle) await cluster.run(2 * GENTLE_GAP_MS)
    const { leader } = cluster
    const leaderFirst = leader && prng.chance(0.5) ? [leader] : []
    const unlucky = [...new Set([...leaderFirst, ...prng.shuffled(nodes)])].slice(
      0,
      this.plan.gentle ? 1 : (nodes.length - 1) >> 1,
    )
    if (unlucky.length > 1 && leaderFirst.length > 0 && prng.chance(0.2)) return this.stallLeadersQuorum(unlucky)
    for (const node of unlucky) {
      const fault = prng.pick(LASTING_FAULTS)
      this.trace.add(`${node.name} stays broken, in way ${LASTING_FAULTS.indexOf(fault) + 1}`)
      this.repairs.add(fault(cluster, node))
    }
  }

  healAll(): void {
    this.trace.add('every fault is repaired')
    for (const repair of this.repairs) repair()
    this.repairs.clear()
  }

  /** Partitions the leader so that it reaches a majority only by counting nodes whose disks have stalled. */
  private stallLeadersQuorum([leader, ...stalled]: SimNode[]): void {
    const { nodes, network, prng } = this.cluster
    const healthy = prng.shuffled(nodes.filter((node) => node !== leader && !stalled.includes(node)))
    const unreached = healthy.slice((nodes.length >> 1) - stalled.length).map(({ id }) => id)
    const isCut = (a: number, b: number): boolean => a === leader?.id && unreached.includes(b)
    this.trace.add(
      `${leader?.name} stays half cut off, and the disks of ${stalled.map(({ name }) => name).join()} stop`,
    )
    this.repairs.add(network.cut(({ from, to }) => isCut(from, to) || isCut(to, from)))
    for (const { disk } of stalled) {
      disk.hold()
      this.repairs.add(() => disk.release())
    }
  }

  private get recovered(): boolean {
    const { cluster, repaired } = this
    const caughtUp = cluster.nodes.every((node) => node.up && node.replica.applied >= repaired.index)
    const whole = this.repairs.size === 0 && this.operator.unsettled.length === 0
    return whole && caughtUp && cluster.now > repaired.at + GENTLE_GAP_MS
  }

  private scheduleNext(faults: FaultName[]): void {
    const { cluster, plan } = this
    const { prng } = cluster
    cluster.eventLoop.schedule(prng.next() * 2 * plan.faultEveryMs, () => {
      if (!this.active) return
      const node = (prng.chance(0.5) && cluster.leader) || prng.pick(cluster.nodes)
      if (!plan.gentle || this.recovered) this.inject(prng.pick(faults), node, plan.longestFaultMs)
      this.scheduleNext(faults)
    })
  }

  /**
   * Sometimes injects a fault right at a critical point. A fault at a random time seldom falls between a vote and its
   * count, or inside a sync.
   */
  private injectAt(moment: Moment, node: SimNode): void {
    const { prng, eventLoop } = this.cluster
    const faults = this.plan.faults.filter((name) => name in NODE_FAULTS)
    const odds = { syncing: 0.005, snapshot: 0.05, voted: 0.25, elected: 0.5, changing: 0.25 }[moment]
    if (!this.active || faults.length === 0 || !prng.chance(odds)) return
    const maxMs = prng.pick([20, this.plan.longestFaultMs])
    eventLoop.schedule(prng.chance(0.5) ? 0 : prng.scale(0.1, 10), () => this.inject(prng.pick(faults), node, maxMs))
  }

  /** Partitions a client from all nodes until the condition holds, for a workload that knows its own worst moments. */
  private cutOff(host: ClientHost, until: () => boolean): boolean {
    if (!this.active) return false
    const repair = host.block(() => true)
    this.repairs.add(repair)
    this.count('client-partition')
    this.trace.add(`fault: client-partition of c${host.number}`)
    const look = (): void => {
      if (!this.repairs.has(repair)) return
      if (!until()) return void this.cluster.eventLoop.schedule(POLL_INTERVAL_MS, look)
      this.trace.add(`repaired: client-partition of c${host.number}`)
      this.repairs.delete(repair)
      repair()
    }
    look()
    return true
  }

  private inject(name: FaultName, node: SimNode, maxMs: number): void {
    const {
      cluster,
      clientPool,
      operator,
      plan: { gentle },
      trace,
    } = this
    const { prng } = cluster
    if (!this.active || node.verdict) return
    const clientSlot = prng.pick(clientPool.clientSlots)
    const victim =
      name in NODE_FAULTS || name in DAMAGE_FAULTS
        ? ` of ${node.name}`
        : name.startsWith('client')
          ? ` of c${clientSlot.host.number}`
          : ''
    let isCounted = false
    const tookEffect = (): void => {
      if (!isCounted) this.count(name)
      isCounted = true
    }
    const undo = FAULTS[name]({
      cluster,
      clientPool,
      operator,
      gentle,
      prng,
      node,
      clientSlot,
      tookEffect,
      count: (effect) => this.count(effect),
    })
    if (!undo) return
    if (!LATENT_FAULTS.includes(name)) tookEffect()
    trace.add(`fault: ${name}${victim}`)
    const repair = (): void => undo()
    this.repairs.add(repair)
    cluster.eventLoop.schedule(prng.chance(0.5) ? prng.scale(1, maxMs) : prng.next() * maxMs, () => {
      if (!this.repairs.delete(repair)) return
      trace.add(`repaired: ${name}${victim}`)
      repair()
      this.repaired = { at: cluster.now, index: cluster.committed + 1 }
    })
  }

  private count(kind: string): void {
    this.counts[kind] = (this.counts[kind] ?? 0) + 1
  }
}
