import type { HeapReport } from '../api/memory.js'
import type { Cancel, Clock } from '../base/clock.js'
import { isVoter } from '../raft/quorum.js'
import type { NodeReplica } from './state-machine.js'

/** How often a node compares its heap limit with the replicated state. It checks sooner while a report is pending. */
const CHECK_INTERVAL_MS = { settled: 1000, pending: 200 }

/**
 * Keeps this node's heap limit and the list of voters current in the replicated state, from which the memory budget
 * follows. It reports whenever the state differs from what this node knows. That one rule covers a first start, a
 * restart with another heap, a change of members, an upgrade, a restored cluster and a report that was lost.
 */
export class HeapReporter {
  private cancel: Cancel | undefined

  constructor(
    private readonly replica: NodeReplica,
    private readonly clock: Clock,
    private readonly heapBytes: number,
  ) {
    this.check()
  }

  stop(): void {
    this.cancel?.()
  }

  private check(): void {
    const { raft, machine } = this.replica
    const membership = raft.log.committedMembership
    const voters = membership.members.map(({ id }) => id).filter((id) => isVoter(membership, id))
    const { revision } = membership
    const report: HeapReport = { type: 'report-heap', member: raft.id, heapBytes: this.heapBytes, voters, revision }
    // A member that runs the first release would stop at a report, so none is sent before the upgrade.
    const isDue = voters.includes(raft.id) && machine.memory.needsHeapReport(report)
    if (isDue && raft.leader !== null) this.replica.submit({ ...report, client: '', version: 2 })
    this.cancel = this.clock.after(CHECK_INTERVAL_MS[isDue ? 'pending' : 'settled'], () => this.check())
  }
}
