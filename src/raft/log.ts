import { assert, assertDefined } from '../base/assert.js'
import type { Entry, Membership, LogId, SnapshotMeta } from './types.js'

/** Each entry counts as this many bytes beside its data, so that empty entries also fill a replication window. */
const ENTRY_OVERHEAD_BYTES = 64

/**
 * The log in memory: the entries since the last compaction, and how far they are committed and synced. `base` describes
 * the entries that compaction has discarded (Raft paper §7).
 */
export class RaftLog {
  /** The highest index that this node knows to be committed. */
  commit: number
  /** The highest index that is synced to this node's disk. */
  stable: number
  /** The highest index that is synced, or that is part of the write in flight. */
  private handedToDisk: number
  private unsavedSnapshot: SnapshotMeta | undefined
  private entries: Entry[] = []
  /** `offsets[i]` is the running total of bytes before `entries[i]`. A final element follows the last entry. */
  private offsets = [0]
  private membershipChanges: Entry[] = []

  constructor(
    public base: SnapshotMeta,
    entries: Entry[],
    commit: number,
  ) {
    for (const entry of entries) this.append(entry)
    assert(commit >= base.index && commit <= this.last.index, 'the checkpoint lies within the log')
    this.commit = commit
    this.stable = this.handedToDisk = this.last.index
  }

  get last(): LogId {
    return this.entries.at(-1) ?? this.base
  }

  /**
   * The latest membership in the log. A membership takes effect as soon as it is appended, and is undone if its entry
   * is truncated (Raft paper §6).
   */
  get membership(): Membership {
    return this.membershipChanges.at(-1)?.membership ?? this.base.membership
  }

  get committedMembership(): Membership {
    return this.membershipCommitted ? this.membership : this.snapshotMetaAt(this.commit).membership
  }

  /** The membership that an uncommitted change replaces, or else the latest one. */
  get previousMembership(): Membership {
    return this.membershipCommitted
      ? this.membership
      : (this.membershipChanges.at(-2)?.membership ?? this.base.membership)
  }

  get membershipCommitted(): boolean {
    return (this.membershipChanges.at(-1)?.index ?? 0) <= this.commit
  }

  get hasUnsaved(): boolean {
    return this.handedToDisk < this.last.index
  }

  entry(index: number): Entry {
    return assertDefined(this.entries[index - this.base.index - 1], 'the log entry')
  }

  /** Returns undefined for an index that is past the end of the log or before its base. */
  termAt(index: number): number | undefined {
    return index === this.base.index ? this.base.term : this.entries[index - this.base.index - 1]?.term
  }

  logIdAt(index: number): LogId {
    return index === this.base.index ? this.base : this.entry(index)
  }

  snapshotMetaAt(index: number): SnapshotMeta {
    const { term, stamp } = this.logIdAt(index)
    const change = this.membershipChanges.findLast((entry) => entry.index <= index)
    return { index, term, stamp, membership: change?.membership ?? this.base.membership }
  }

  /** Returns the size of the entries whose indexes are above `after` and at most `through`. */
  bytesBetween(after: number, through: number): number {
    const offsetAfter = (index: number): number => this.offsets[Math.max(0, index - this.base.index)] ?? 0
    return offsetAfter(through) - offsetAfter(after)
  }

  /** Returns the entries from `from` on that fit in `maxBytes`. The first entry is included however large it is. */
  slice(from: number, maxBytes: number): Entry[] {
    let through = from
    while (through < this.last.index && this.bytesBetween(from - 1, through + 1) <= maxBytes) through++
    return this.entries.slice(from - this.base.index - 1, through - this.base.index)
  }

  /**
   * Returns the last index, at most `from`, whose term is at most `term`. Two logs cannot agree at any later index, so
   * a leader can skip whole terms as it searches for the point where they match (Raft paper §5.3).
   */
  lastWithTermAtMost(term: number, from: number): number {
    let index = Math.min(from, this.last.index)
    while ((this.termAt(index) ?? -1) > term) index--
    return index
  }

  append(entry: Entry): void {
    const { last } = this
    assert(entry.index === last.index + 1, 'the log has no gaps')
    assert(entry.term >= last.term && entry.stamp >= last.stamp, 'terms and stamps never fall along the log')
    this.entries.push(entry)
    this.offsets.push((this.offsets.at(-1) ?? 0) + entry.data.length + ENTRY_OVERHEAD_BYTES)
    // A new member starts with the membership that added it, and is then sent the older entries. The memberships in
    // those entries must not replace the newer one.
    if (entry.membership && entry.membership.revision > this.base.membership.revision)
      this.membershipChanges.push(entry)
  }

  /**
   * Adds a leader's entries, and returns whether any was new. The log is truncated only where terms conflict (Raft
   * paper, Figure 2). Truncating after every append would lose data:
   * 1. The leader sends entry 5, and then entries 5 and 6.
   * 2. The second append arrives first, and this node acknowledges entry 6.
   * 3. The first append arrives, and would remove entry 6, which the leader may have committed.
   */
  merge(entries: Entry[]): boolean {
    const fresh = entries.findIndex(({ index, term }) => index > this.commit && this.termAt(index) !== term)
    if (fresh === -1) return false
    const from = assertDefined(entries[fresh], 'the first fresh entry').index
    if (from <= this.last.index) this.truncateFrom(from)
    for (const entry of entries.slice(fresh)) this.append(entry)
    return true
  }

  compactThrough(index: number): void {
    assert(index <= this.commit, 'only committed entries are compacted')
    if (index <= this.base.index) return
    const dropped = index - this.base.index
    this.base = this.snapshotMetaAt(index)
    this.entries.splice(0, dropped)
    this.offsets.splice(0, dropped)
    this.membershipChanges = this.membershipChanges.filter((entry) => entry.index > index)
  }

  replaceWith(snapshot: SnapshotMeta): void {
    this.forgetSavedAfter(this.commit)
    this.base = this.unsavedSnapshot = snapshot
    this.commit = snapshot.index
    this.entries = []
    this.offsets = [0]
    this.membershipChanges = []
  }

  /** Returns what the next disk write must store, and notes that it has been handed over. */
  takeUnsaved(): { snapshot?: SnapshotMeta; entries: Entry[] } {
    const snapshot = this.unsavedSnapshot
    const entries = this.entries.slice(Math.max(0, this.handedToDisk - this.base.index))
    this.unsavedSnapshot = undefined
    this.handedToDisk = this.last.index
    return { snapshot, entries }
  }

  markSaved(): void {
    this.stable = this.handedToDisk
  }

  private truncateFrom(index: number): void {
    assert(index > this.commit, 'committed entries are never cut')
    this.entries.length = index - this.base.index - 1
    this.offsets.length = this.entries.length + 1
    this.membershipChanges = this.membershipChanges.filter((entry) => entry.index < index)
    this.forgetSavedAfter(index - 1)
  }

  /**
   * Marks everything after `index` as unsaved. `handedToDisk` is lowered too, because of this race:
   * 1. A write of entry 7 begins.
   * 2. A new leader replaces entry 7.
   * 3. The write finishes, and `markSaved` would count the new entry 7 as synced.
   */
  private forgetSavedAfter(index: number): void {
    this.stable = Math.min(this.stable, index)
    this.handedToDisk = Math.min(this.handedToDisk, index)
  }
}
