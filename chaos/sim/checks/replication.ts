import type { Command } from '../../../src/api/commands.js'
import { assertDefined } from '../../../src/base/assert.js'
import { Machine, type ClientEvent } from '../../../src/machine/machine.js'
import type { Entry } from '../../../src/raft/types.js'
import type { RecordChange, StoredState } from '../../../src/replica/interfaces.js'
import type { NodeReplica } from '../../../src/service/state-machine.js'
import type { Prng } from '../../random.js'
import type { SimNode } from '../node.js'
import { updateRows } from '../rows.js'
import { check } from '../violation.js'

export interface ReplicationOptions {
  /**
   * The probability, after each entry, that a new machine is restored from the stored records and then compared with
   * the reference on the following entries.
   */
  restores: number
  /**
   * The probability that a node's state hash is checked after an entry. Hashing after every entry would hide bugs in
   * work that otherwise only a checkpoint does.
   */
  hashes: number
}

function run(machine: Machine, { stamp, data }: Entry): string {
  return JSON.stringify(machine.apply(stamp, data === '' ? [] : (JSON.parse(data) as Command[])))
}

/** Serializes what can be observed of a machine without changing it. */
function viewOf(machine: Machine): string {
  return JSON.stringify([
    machine.nextDue,
    machine.memory.view(),
    machine.views.list().map(({ name }) => machine.views.describe(name)),
  ])
}

/**
 * Checks that the state machine is deterministic. Every node, and a machine that is restored at random points, is
 * compared with a reference machine that applies each entry once and never restarts.
 */
export class ReplicationChecks {
  /** The reference machine has applied every entry that any node has applied. */
  readonly reference: Machine
  private readonly outcomes: { entry: Entry; notices: string; hash: string }[] = []
  private readonly records: Map<string, string>
  private readonly appliedBy = new WeakMap<NodeReplica, number>()
  private restored: { machine: Machine; index: number } | undefined

  constructor(
    private readonly prng: Prng,
    private readonly options: ReplicationOptions,
    { records, checkpoint }: StoredState,
  ) {
    this.reference = new Machine(records)
    this.records = new Map(records)
    // The records with which a cluster is bootstrapped count as the outcome of its first entry.
    if (checkpoint.index > 0)
      this.outcomes.push({ entry: { ...checkpoint, data: '' }, notices: '', hash: checkpoint.hash })
  }

  get committed(): number {
    return this.outcomes.length
  }

  /** Applies the next entry to the reference machine, and returns the records that changed. */
  commit(entry: Entry): RecordChange[] {
    check(entry.index === this.committed + 1, 'no entry is skipped', () => `entry ${this.committed + 1}`)
    const notices = run(this.reference, entry)
    const { changes, hash } = this.reference.store.takeChanges()
    this.outcomes.push({ entry, notices, hash })
    updateRows(changes, this.records)
    if (this.restored) {
      const { machine } = this.restored
      this.checkRestored(run(machine, entry) === notices && machine.store.takeChanges().hash === hash)
    }
    if (this.prng.chance(this.options.restores)) {
      this.restored = { machine: new Machine(this.prng.shuffled(this.records)), index: entry.index }
      this.restored.machine.time = entry.stamp
      this.checkRestored(viewOf(this.restored.machine) === viewOf(this.reference))
    }
    return changes
  }

  applied(node: SimNode, { index, term, stamp, data }: Entry, notices: ClientEvent[]): void {
    const { replica } = node
    const where = (): string => `${node.name} at entry ${index}`
    check(index > (this.appliedBy.get(replica) ?? 0), 'the applied index never falls', where)
    this.appliedBy.set(replica, index)
    const expected = assertDefined(this.outcomes[index - 1], 'the committed entry')
    const { entry } = expected
    check(entry.term === term && entry.stamp === stamp && entry.data === data, 'nodes apply the same entries', where)
    check(JSON.stringify(notices) === expected.notices, 'nodes give the same results', where)
    if (this.prng.chance(this.options.hashes)) this.hashed(node, index, replica.machine.store.hash())
  }

  hashed(node: SimNode, index: number, hash: string): void {
    const equal = node.hasDiverged || hash === this.outcomes[index - 1]?.hash
    check(equal, 'state hashes are equal at equal indexes', () => `${node.name} at entry ${index}`)
  }

  private checkRestored(same: boolean): void {
    const where = (): string => `restored at entry ${this.restored?.index}, it differs at ${this.committed}`
    check(same, 'a restored machine gives the same results', where)
  }
}
