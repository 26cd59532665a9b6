import type { Command } from '../api/commands.js'
import type { Traffic } from '../api/views.js'
import type { Raft } from '../raft/raft.js'
import type { Entry } from '../raft/types.js'

/** Counts the operations that this node applies, and on the leader their commit latency, for the node's status. */
export class ApplyStats {
  readonly traffic: Traffic = { operations: 0, commits: 0, commitMs: 0 }

  noteEntry(commands: Command[], { term, stamp }: Entry, raft: Raft): void {
    const { traffic } = this
    const before = traffic.operations
    for (const command of commands) if ('operations' in command) traffic.operations += command.operations.length
    if (traffic.operations === before || raft.role !== 'leader' || term !== raft.term) return
    traffic.commits++
    traffic.commitMs += raft.logTime() - stamp
  }
}
