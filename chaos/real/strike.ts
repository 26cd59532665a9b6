import { present } from '../../src/base/assert.js'
import { Dice } from '../random.js'
import type { ClientSubject } from './client-subject.js'
import type { NodeSubject } from './node-subject.js'
import type { Patience } from './patience.js'
import type { PlannedFault } from './schedule.js'
import type { Subject } from './subject.js'
import type { Testbed } from './testbed.js'

/**
 * A single injection of a fault. It makes the fault's random choices, reserves its targets, and records it in the
 * history.
 */
export class Strike {
  readonly dice: Dice
  readonly patience: Patience
  private readonly taken: Subject[] = []
  private readonly details: string[] = []

  constructor(
    readonly testbed: Testbed,
    private readonly plan: PlannedFault,
  ) {
    this.dice = new Dice(plan.seed)
    this.patience = testbed.surroundings.patience
  }

  /** Picks a number of nodes that is a minority of the cluster, but at least one. */
  minority(): number {
    return this.dice.whole(1, Math.max(1, Math.floor((this.testbed.nodes.length - 1) / 2)))
  }

  hold(leastMs: number, mostMs: number): Promise<void> {
    return this.patience.sleep(this.dice.whole(leastMs, mostMs))
  }

  /** Runs `work`, records the fault as lasting for that time, and then releases the fault's targets. */
  async lasting(detail: string, work: () => Promise<void>): Promise<void> {
    const { recorder } = this.testbed.surroundings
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
    for (const subject of this.taken.splice(0)) subject.taken = false
  }

  /** Reserves `count` random nodes. Without a count, it reserves all nodes that are members at that moment. */
  takeNodes(count?: number): Promise<NodeSubject[]> {
    return this.take(this.testbed.roster.all, () => count ?? this.testbed.nodes.length)
  }

  async takeNode(leaderShare: number): Promise<NodeSubject> {
    return this.dice.chance(leaderShare) ? this.takeLeader() : present((await this.takeNodes(1))[0], 'a node')
  }

  takeLeader(): Promise<NodeSubject> {
    return this.patience.until(() => {
      const { leader } = this.testbed
      return leader?.available ? this.reserve(leader) : undefined
    }, 'no leader was elected')
  }

  async takeClient(): Promise<ClientSubject> {
    const client = present((await this.take(this.testbed.clients, () => 1))[0], 'a client')
    if (this.dice.chance(0.8)) await client.nextGrant()
    return client
  }

  /**
   * Returns the nodes in random order, usually with the leader first. Cutting off the leader tests the most, but the
   * return of a follower has its own risks.
   */
  async nodesLeaderMostlyFirst(): Promise<NodeSubject[]> {
    const nodes = this.dice.shuffled(this.testbed.nodes)
    if (this.dice.chance(0.2)) return nodes
    const leader = await this.patience.until(() => this.testbed.leader, 'no leader was elected')
    return [leader, ...nodes.filter((node) => node !== leader)]
  }

  /** Waits until enough of the processes are ready and free of other faults, and reserves them. */
  private take<T extends Subject>(subjects: T[], count: () => number): Promise<T[]> {
    const order = this.dice.shuffled(subjects)
    return this.patience.until(() => {
      const free = order.filter(({ available }) => available).slice(0, count())
      return free.length === count() ? free.map((subject) => this.reserve(subject)) : undefined
    }, `${this.plan.name} found nothing to strike`)
  }

  private reserve<T extends Subject>(subject: T): T {
    subject.taken = true
    this.taken.push(subject)
    return subject
  }
}
