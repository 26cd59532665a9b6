import { getOrAdd } from '../base/collections.js'
import { SortedList } from '../base/sorted-list.js'
import type { Recall } from '../wire/commands.js'
import type { Failure } from '../wire/errors.js'
import { RECALL_SIZING } from './memory/lease-sizes.js'
import type { Store, Table } from './store.js'

type RecallRow = Recall & { lease: number }

export const requestKeyOf = ({ lease, seq }: { lease: number; seq: number }): string => `${lease}/${seq}`

const recallOf = ({ seq, error, gone, worker }: RecallRow): Recall => ({
  seq,
  error,
  ...(gone && { gone }),
  ...(worker !== undefined && { worker }),
})

/** What the cluster has taken from clients that are alive. Each is kept until its client shows that it knows. */
export class Recalls {
  /** All recalls by lease and then by number, for paged reads. */
  readonly sorted = new SortedList<RecallRow>((a, b) => a.lease - b.lease || a.seq - b.seq)
  private readonly table: Table<RecallRow>
  private readonly byLease = new Map<number, Map<number, RecallRow>>()

  constructor(
    store: Store,
    private readonly announce: (lease: number, recall: Recall) => void,
    /** Its client knows, or has lost its lease. */
    private readonly settled: (key: string) => void,
  ) {
    this.table = store.table<RecallRow>('recall', requestKeyOf, (row) => this.track(row), RECALL_SIZING)
  }

  add({ lease, seq, worker }: { lease: number; seq: number; worker?: number }, error: Failure, gone?: true): void {
    const row = { lease, ...recallOf({ lease, seq, error, gone, worker }) }
    this.track(row)
    this.table.save(row)
    this.announce(lease, recallOf(row))
  }

  /** For a revoked grant that has been ended without its holder. */
  markGone(grant: { lease: number; seq: number }): void {
    const row = this.byLease.get(grant.lease)?.get(grant.seq)
    if (row) this.add(grant, row.error, true)
  }

  of(lease: number): Recall[] | undefined {
    const rows = this.byLease.get(lease)
    return rows && [...rows.values()].map(recallOf).sort((a, b) => a.seq - b.seq)
  }

  countOf(lease: number): number {
    return this.byLease.get(lease)?.size ?? 0
  }

  reasonFor(lease: number, seq: number): Failure | undefined {
    return this.byLease.get(lease)?.get(seq)?.error
  }

  /** Returns why it was recalled, if it was. */
  confirm(lease: number, seq: number): Failure | undefined {
    const rows = this.byLease.get(lease)
    const row = rows?.get(seq)
    if (!rows || !row) return undefined
    this.table.delete(row)
    this.sorted.delete(row)
    rows.delete(seq)
    if (rows.size === 0) this.byLease.delete(lease)
    this.settled(requestKeyOf(row))
    return row.error
  }

  *endLease(lease: number): Generator<undefined, undefined> {
    for (let row; this.byLease.has(lease) && (row = this.sorted.from((one) => one.lease < lease).next().value); yield) {
      this.confirm(lease, row.seq)
    }
  }

  private track(row: RecallRow): void {
    const rows = getOrAdd(this.byLease, row.lease, () => new Map<number, RecallRow>())
    const earlier = rows.get(row.seq)
    if (earlier) this.sorted.delete(earlier)
    rows.set(row.seq, row)
    this.sorted.add(row)
  }
}
