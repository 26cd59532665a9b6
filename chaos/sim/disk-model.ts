import { compareText } from '../../src/base/collections.js'
import type { Entry, HardState, Membership, LogId } from '../../src/raft/types.js'
import type { DiskWrite, StateRecord, StoredState } from '../../src/replica/interfaces.js'
import { updateRows } from './rows.js'
import { check } from './violation.js'

/**
 * A reference model of the Disk interface. It holds what a disk must contain after the calls that the disk has
 * confirmed.
 */
export class DiskModel {
  /**
   * The latest membership on the disk. On a new member, the base's membership may be newer than those in the entries.
   */
  membership: Membership
  private state: Omit<StoredState, 'records'>
  private records: Map<string, string>
  private staged = new Map<string, string>()

  constructor({ records, entries, ...state }: StoredState) {
    this.state = { ...state, entries: [...entries] }
    this.records = new Map(records)
    this.membership = this.latestMembership()
  }

  get hardState(): HardState {
    return this.state.hardState
  }

  get last(): LogId {
    return this.state.entries.at(-1) ?? this.state.base
  }

  /** Returns whether the entry is in the log, or in the compacted part before it. */
  holds({ index, term }: LogId): boolean {
    const { base, entries } = this.state
    return index <= base.index || entries[index - base.index - 1]?.term === term
  }

  /** Returns the term of the stored entry that precedes this one. */
  termBefore({ index }: Entry): number {
    const { base, entries } = this.state
    return (entries[index - base.index - 2] ?? base).term
  }

  /**
   * Returns the stored state. Records come back in key order, as they do from LevelDB, and not in order of creation.
   */
  load(): StoredState {
    const records = [...this.records].sort(([a], [b]) => compareText(a, b))
    return { ...this.state, entries: [...this.state.entries], records }
  }

  write({ hardState, install, entries, checkpoint }: DiskWrite): void {
    const { state } = this
    const cuts = entries[0] !== undefined && entries[0].index <= this.last.index
    state.hardState = hardState
    if (install) {
      const { index, term, stamp, membership } = install
      const how = (): string =>
        `a snapshot at entry ${index} replaced the checkpoint at entry ${state.checkpoint.index}`
      check(index > state.checkpoint.index, 'a snapshot never takes a node back', how)
      const older = (): string => `membership ${membership.revision} replaced ${state.base.membership.revision}`
      check(membership.revision >= state.base.membership.revision, 'a snapshot never takes a node back', older)
      Object.assign(state, { checkpoint: install, base: { index, term, stamp, membership }, entries: [] })
      this.records = this.staged
      this.staged = new Map()
    }
    if (entries[0]) {
      const kept = entries[0].index - state.base.index - 1
      check(kept >= 0 && kept <= state.entries.length, 'a write leaves no gap in the stored log')
      state.entries.splice(kept, Infinity, ...entries)
    }
    if (install || cuts || entries.some(({ membership }) => membership)) this.membership = this.latestMembership()
    if (!checkpoint) return
    updateRows(checkpoint.changes, this.records)
    state.entries.splice(0, checkpoint.base.index - state.base.index)
    Object.assign(state, { checkpoint: checkpoint.at, base: checkpoint.base })
  }

  stage(records: StateRecord[], fresh: boolean): void {
    if (fresh) this.staged = new Map()
    updateRows(records, this.staged)
  }

  private latestMembership(): Membership {
    const { base, entries } = this.state
    const logged = entries.findLast(({ membership }) => membership)?.membership
    return logged && logged.revision > base.membership.revision ? logged : base.membership
  }
}
