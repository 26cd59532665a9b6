import type { Traffic } from '../api/views/cluster.js'
import type { Raft } from '../raft/raft.js'
import type { Entry } from '../raft/types.js'

/** Counts the operations that this node applies, and on the leader their commit latency, for the node's status. */
export class ApplyStats {
  readonly traffic: Traffic = { operations: 0, commits: 0, commitMs: 0 }

  noteEntry(operations: number, { term, stamp }: Entry, raft: Raft): void {
    const { traffic } = this
    traffic.operations += operations
    if (operations === 0 || raft.role !== 'leader' || term !== raft.term) return
    traffic.commits++
    traffic.commitMs += raft.logTime() - stamp
  }
}
