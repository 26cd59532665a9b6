import { assert, present } from '../base/assert.js'
import type { Entry, Membership, Position, Prefix } from './types.js'

/** Counted for each entry beside its data, so that empty entries also fill a window. */
const ENTRY_OVERHEAD_BYTES = 64

/** The entries since the last compaction, and how far they are committed and synced. */
export class RaftLog {
  commit: number
  /** The disk holds this log through here. */
  stable: number
  private handedToDisk: number
  private unsavedSnapshot: Prefix | undefined
  private entries: Entry[] = []
  /** `offsets[i]` is the running byte total before `entries[i]`; one more follows the last entry. */
  private offsets = [0]
  private membershipChanges: Entry[] = []

  constructor(
    public base: Prefix,
    entries: Entry[],
    commit: number,
  ) {
    for (const entry of entries) this.append(entry)
    assert(commit >= base.index && commit <= this.last.index, 'the checkpoint lies within the log')
    this.commit = commit
    this.stable = this.handedToDisk = this.last.index
  }

  get last(): Position {
    return this.entries.at(-1) ?? this.base
  }

  /** A membership takes effect when it is appended, and is undone when it is truncated. */
  get membership(): Membership {
    return this.membershipChanges.at(-1)?.membership ?? this.base.membership
  }

  get committedMembership(): Membership {
    return this.membershipCommitted ? this.membership : this.prefixAt(this.commit).membership
  }

  get membershipCommitted(): boolean {
    return (this.membershipChanges.at(-1)?.index ?? 0) <= this.commit
  }

  get hasUnsaved(): boolean {
    return this.handedToDisk < this.last.index
  }

  entry(index: number): Entry {
    return present(this.entries[index - this.base.index - 1], 'the log entry')
  }

  /** Undefined past the end, and where the entry is compacted. */
  termAt(index: number): number | undefined {
    return index === this.base.index ? this.base.term : this.entries[index - this.base.index - 1]?.term
  }

  positionAt(index: number): Position {
    return index === this.base.index ? this.base : this.entry(index)
  }

  prefixAt(index: number): Prefix {
    const { term, stamp } = this.positionAt(index)
    const change = this.membershipChanges.findLast((entry) => entry.index <= index)
    return { index, term, stamp, membership: change?.membership ?? this.base.membership }
  }

  /** The size of the entries after `after`, through `through`. */
  bytesBetween(after: number, through: number): number {
    const offsetAfter = (index: number): number => this.offsets[Math.max(0, index - this.base.index)] ?? 0
    return offsetAfter(through) - offsetAfter(after)
  }

  /** Always returns the first entry, however large. */
  slice(from: number, maxBytes: number): Entry[] {
    let through = from
    while (through < this.last.index && this.bytesBetween(from - 1, through + 1) <= maxBytes) through++
    return this.entries.slice(from - this.base.index - 1, through - this.base.index)
  }

  /** Where two logs may still agree, which lets a probe skip a whole term at a time. */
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
    // A newcomer begins with the membership that admitted it, and is then sent the entries that led up to that.
    if (entry.membership && entry.membership.revision > this.base.membership.revision)
      this.membershipChanges.push(entry)
  }

  /** Adds a leader's entries, cutting only at a true conflict: a late, shorter append must not drop what followed. */
  merge(entries: Entry[]): boolean {
    const fresh = entries.findIndex(({ index, term }) => index > this.commit && this.termAt(index) !== term)
    if (fresh === -1) return false
    const from = present(entries[fresh], 'the first fresh entry').index
    if (from <= this.last.index) this.truncateFrom(from)
    for (const entry of entries.slice(fresh)) this.append(entry)
    return true
  }

  compactThrough(index: number): void {
    assert(index <= this.commit, 'only committed entries are compacted')
    if (index <= this.base.index) return
    const dropped = index - this.base.index
    this.base = this.prefixAt(index)
    this.entries.splice(0, dropped)
    this.offsets.splice(0, dropped)
    this.membershipChanges = this.membershipChanges.filter((entry) => entry.index > index)
  }

  replaceWith(snapshot: Prefix): void {
    this.forgetSavedAfter(this.commit)
    this.base = this.unsavedSnapshot = snapshot
    this.commit = snapshot.index
    this.entries = []
    this.offsets = [0]
    this.membershipChanges = []
  }

  takeUnsaved(): { snapshot?: Prefix; entries: Entry[] } {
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

  /** Lowering `handedToDisk` keeps a write in flight from vouching for entries that have since been replaced. */
  private forgetSavedAfter(index: number): void {
    this.stable = Math.min(this.stable, index)
    this.handedToDisk = Math.min(this.handedToDisk, index)
  }
}
