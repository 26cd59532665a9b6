import { present } from '../../src/base/assert.js'
import { Dice } from '../random.js'
import type { ClientSubject } from './client-subject.js'
import type { NodeSubject } from './node-subject.js'
import type { Patience } from './patience.js'
import type { PlannedFault } from './schedule.js'
import type { Subject } from './subject.js'
import type { Testbed } from './testbed.js'

/** One occurrence of a fault: its choices, its targets and its entry in the history. */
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

  /** How many nodes the cluster can spare, or fewer, but at least one. */
  minority(): number {
    return this.dice.whole(1, Math.max(1, Math.floor((this.testbed.nodes.length - 1) / 2)))
  }

  hold(leastMs: number, mostMs: number): Promise<void> {
    return this.patience.sleep(this.dice.whole(leastMs, mostMs))
  }

  /** Records the fault for as long as `work` runs, and then frees what it took. */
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

  /** Adds to what the history says of it. */
  note(detail: string): void {
    this.details.push(detail)
  }

  /** Lets other faults strike what it has taken. */
  release(): void {
    for (const subject of this.taken.splice(0)) subject.taken = false
  }

  /** Without a count, all who are members at that moment. */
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

  /** Cutting off the leader tests the most, but a follower's return has its own dangers. */
  async nodesLeaderMostlyFirst(): Promise<NodeSubject[]> {
    const nodes = this.dice.shuffled(this.testbed.nodes)
    if (this.dice.chance(0.2)) return nodes
    const leader = await this.patience.until(() => this.testbed.leader, 'no leader was elected')
    return [leader, ...nodes.filter((node) => node !== leader)]
  }

  /** Waits until so many of them are running and free of other faults. */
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
