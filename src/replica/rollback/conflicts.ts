import { CorruptionError } from '../../base/corruption.js'
import type { RaftLog } from '../../raft/log.js'
import type { Raft } from '../../raft/raft.js'
import type { Append, MemberId, LogId } from '../../raft/types.js'

type EntryId = Pick<LogId, 'index' | 'term'> & { stamp?: number }

/**
 * Whether no log can hold both this entry and all that `log` has committed. Terms never fall along a log, so
 * there are three cases:
 * - The index is before the base of `log`, which has compacted it away: the entry's term is higher than the base's.
 * - The index is past the commit index: the entry's term is lower than that of the last committed entry.
 * - `log` has a committed entry at the index: the terms differ, or the stamps do. A stamp tells apart the entries of
 *   two leaders that had the same term.
 */
export function contradicts(log: RaftLog, { index, term, stamp }: EntryId): boolean {
  if (index === 0) return false
  if (index < log.base.index) return term > log.base.term
  const own = log.logIdAt(Math.min(index, log.commit))
  if (index > log.commit) return term < own.term
  return term !== own.term || (stamp ?? own.stamp) !== own.stamp
}

/**
 * Finds committed entries that conflict. Raft rules that out, unless a member has forgotten what it acknowledged and
 * helped to elect a leader that lacked a committed entry.
 */
export class CommitConflicts {
  /** For each member, an entry that it knew to be committed, and that this node's commit index has yet to reach. */
  private readonly unchecked = new Map<MemberId, LogId>()
  /**
   * The index of the checkpoint from which this node started. A restart undoes later entries, unless a later checkpoint
   * has been written.
   */
  private readonly startIndex: number

  /** `remembered` is the last entry that this node's previous incarnation knew to be committed. */
  constructor(
    private readonly raft: Raft,
    remembered: LogId | undefined,
    private readonly raiseAlarm: (member: MemberId | null, entry: EntryId) => void,
  ) {
    this.startIndex = raft.log.commit
    if (remembered) this.unchecked.set(raft.id, remembered)
  }

  /** The last entry that this node knows to be committed, from this incarnation or an earlier one. */
  get committed(): LogId {
    const { id, log } = this.raft
    const remembered = this.unchecked.get(id)
    const { index, term, stamp } = remembered && remembered.index > log.commit ? remembered : log.logIdAt(log.commit)
    return { index, term, stamp }
  }

  onReport(member: MemberId, committed: LogId): void {
    this.unchecked.set(member, committed)
  }

  advance(): void {
    const { id, log, leader } = this.raft
    for (const [member, entry] of this.unchecked) {
      const conflicts = contradicts(log, entry)
      if (conflicts) this.raiseAlarm(member === id ? leader : member, entry)
      if (conflicts || entry.index <= log.commit) this.unchecked.delete(member)
    }
  }

  /**
   * Throws if the leader's log lacks an entry that this node has committed. Raft assumes that committed entries match,
   * and would build on the wrong state. A leader of an earlier term may rightly lack such entries, and Raft ignores it.
   */
  checkAppend(leader: MemberId, { term, prevIndex, prevTerm, entries }: Append): void {
    const { log } = this.raft
    if (term < this.raft.term) return
    const previous = { index: prevIndex, term: prevTerm }
    const entry = contradicts(log, previous) ? previous : entries.find((one) => contradicts(log, one))
    if (!entry) return
    this.raiseAlarm(leader, entry)
    const problem = `the leader's entry ${entry.index} of term ${entry.term} conflicts with what this node has committed`
    if (Math.min(entry.index, log.commit) <= this.startIndex) throw new CorruptionError(problem)
    throw new Error(`${problem}; when it is started again it drops its own entries, and follows the leader`)
  }
}
