import { assertDefined } from '../../src/base/assert.js'
import { Prng } from '../random.js'
import type { ClientProcess } from './client-process.js'
import type { NodeProcess } from './node-process.js'
import type { PlannedFault } from './schedule.js'
import type { TargetProcess } from './target-process.js'
import type { Testbed } from './testbed.js'
import type { Waits } from './waits.js'

/**
 * A single injection of a fault. It makes the fault's random choices, reserves its targets, and records it in the
 * history.
 */
export class FaultInstance {
  readonly prng: Prng
  readonly waits: Waits
  private readonly taken: TargetProcess[] = []
  private readonly details: string[] = []

  constructor(
    readonly testbed: Testbed,
    private readonly plan: PlannedFault,
  ) {
    this.prng = new Prng(plan.seed)
    this.waits = testbed.context.waits
  }

  /** Picks a number of nodes that is a minority of the cluster, but at least one. */
  minority(): number {
    return this.prng.whole(1, Math.max(1, Math.floor((this.testbed.nodes.length - 1) / 2)))
  }

  sleepBetween(minMs: number, maxMs: number): Promise<void> {
    return this.waits.sleep(this.prng.whole(minMs, maxMs))
  }

  /** Runs `work`, records the fault as lasting for that time, and then releases the fault's targets. */
  async recordDuring(detail: string, work: () => Promise<void>): Promise<void> {
    const { recorder } = this.testbed.context
    const at = recorder.now()
    this.note(detail)
    try {
      await work()
    } finally {
      recorder.record({ type: 'fault', at, end: recorder.now(), name: this.plan.name, detail: this.details.join('; ') })
      this.release()
    }
  }

  /** Adds a detail to the fault's description in the history. */
  note(detail: string): void {
    this.details.push(detail)
  }

  /** Releases the reserved targets, so that other faults can use them. */
  release(): void {
    for (const target of this.taken.splice(0)) target.taken = false
  }

  /** Reserves `count` random nodes. Without a count, it reserves all nodes that are members at that moment. */
  takeNodes(count?: number): Promise<NodeProcess[]> {
    return this.take(this.testbed.nodePool.all, () => count ?? this.testbed.nodes.length)
  }

  async takeNode(leaderShare: number): Promise<NodeProcess> {
    return this.prng.chance(leaderShare) ? this.takeLeader() : assertDefined((await this.takeNodes(1))[0], 'a node')
  }

  takeLeader(): Promise<NodeProcess> {
    return this.waits.until(() => {
      const { leader } = this.testbed
      return leader?.available ? this.reserve(leader) : undefined
    }, 'no leader was elected')
  }

  /** Reserves one client of each language, and mostly returns just as one of them gets a grant. */
  async takeClients(): Promise<ClientProcess[]> {
    const { javaScriptClients, pythonClients } = this.testbed
    const clients = await this.take(javaScriptClients, () => 1)
    clients.push(...(await this.take(pythonClients, () => Math.min(1, pythonClients.length))))
    if (this.prng.chance(0.8)) await this.prng.pick(clients).nextGrant()
    return clients
  }

  /**
   * Returns the nodes in random order, usually with the leader first. Cutting off the leader tests the most, but the
   * return of a follower has its own risks.
   */
  async nodesLeaderMostlyFirst(): Promise<NodeProcess[]> {
    const nodes = this.prng.shuffled(this.testbed.nodes)
    if (this.prng.chance(0.2)) return nodes
    const leader = await this.waits.until(() => this.testbed.leader, 'no leader was elected')
    return [leader, ...nodes.filter((node) => node !== leader)]
  }

  /** Waits until enough of the processes are ready and free of other faults, and reserves them. */
  private take<T extends TargetProcess>(targets: T[], count: () => number): Promise<T[]> {
    const order = this.prng.shuffled(targets)
    return this.waits.until(() => {
      const free = order.filter(({ available }) => available).slice(0, count())
      return free.length === count() ? free.map((target) => this.reserve(target)) : undefined
    }, `${this.plan.name} found nothing to strike`)
  }

  private reserve<T extends TargetProcess>(target: T): T {
    target.taken = true
    this.taken.push(target)
    return target
  }
}
