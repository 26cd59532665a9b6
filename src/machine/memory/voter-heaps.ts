import type { HeapReport } from '../../api/memory.js'
import type { Store, Table } from '../store.js'
import { SETTINGS_SIZING } from './sizing.js'

interface HeapsRow {
  /** The revision of the membership that has these voters. */
  revision: number
  /** A voter that has yet to report has null for its heap. */
  voters: { member: number; heapBytes: number | null }[]
}

const NO_REPORTS: HeapsRow = { revision: -1, voters: [] }

/**
 * Stores the heap limits that the voters have reported, of which the smallest sets the memory budget. The machine knows
 * nothing of memberships, so each report lists the voters.
 */
export class VoterHeaps {
  /** The smallest heap limit of any voter. It is Infinity until a voter has reported. */
  smallest = Infinity
  private readonly table: Table<HeapsRow>
  private row = NO_REPORTS

  constructor(store: Store) {
    this.table = store.table<HeapsRow>(
      'heaps',
      () => 'all',
      (row) => this.load(row),
      SETTINGS_SIZING,
    )
  }

  /** The number of voters that have reported. */
  get count(): number {
    return this.row.voters.filter(({ heapBytes }) => heapBytes !== null).length
  }

  /** Whether applying the report would tell the cluster anything new. */
  isNews({ member, heapBytes, revision }: HeapReport): boolean {
    const { row } = this
    return revision > row.revision || row.voters.some((one) => one.member === member && one.heapBytes !== heapBytes)
  }

  /**
   * Applies a report, which may be a duplicate or late. If an old report overwrites a voter's figure, that voter
   * reports again.
   */
  apply(report: HeapReport): void {
    const { row } = this
    const members = report.revision > row.revision ? report.voters : row.voters.map(({ member }) => member)
    const heapOf = (member: number): number | null =>
      member === report.member ? report.heapBytes : (row.voters.find((one) => one.member === member)?.heapBytes ?? null)
    this.load({
      revision: Math.max(report.revision, row.revision),
      voters: members.map((member) => ({ member, heapBytes: heapOf(member) })),
    })
    this.table.save(this.row)
  }

  /**
   * Forgets all reports, for a state that founds a new cluster. That cluster has other members, and its own revisions.
   */
  forget(): void {
    this.table.delete(this.row)
    this.load(NO_REPORTS)
  }

  private load(row: HeapsRow): void {
    this.row = row
    this.smallest = Math.min(...row.voters.map(({ heapBytes }) => heapBytes ?? Infinity))
  }
}
