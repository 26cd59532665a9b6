import type { Recall } from '../../api/commands.js'
import type { Failure } from '../../api/errors.js'
import { getOrAdd } from '../../base/collections.js'
import { SortedList } from '../../base/sorted-list.js'
import { RECALL_SIZING } from '../memory/lease-sizes.js'
import type { Store, Table } from '../store.js'

type RecallRow = Recall & { lease: number }

export const requestKeyOf = ({ lease, seq }: { lease: number; seq: number }): string => `${lease}/${seq}`

const recallOf = ({ seq, error, gone, worker }: RecallRow): Recall => ({
  seq,
  error,
  ...(gone && { gone }),
  ...(worker !== undefined && { worker }),
})

/**
 * Holds the recalls that clients have not confirmed yet. A recall tells a live client that the cluster has taken
 * something from it, such as a grant, a wait or an enrolment. The event that announces a recall can be lost, so the
 * recall is stored and repeated in the answer to each renewal, until the client confirms it or its lease ends.
 */
export class Recalls {
  /** All recalls by lease and then by sequence number, for paged reads. */
  readonly sorted = new SortedList<RecallRow>((a, b) => a.lease - b.lease || a.seq - b.seq)
  private readonly table: Table<RecallRow>
  private readonly byLease = new Map<number, Map<number, RecallRow>>()

  constructor(
    store: Store,
    private readonly announce: (lease: number, recall: Recall) => void,
    /** Called with a recall's key when its client has confirmed the recall, or has lost its lease. */
    private readonly settled: (key: string) => void,
  ) {
    this.table = store.table<RecallRow>('recall', requestKeyOf, (row) => this.track(row), RECALL_SIZING)
  }

  /** Stores a recall and announces it to the client. `gone` says that the grant has been ended or handed on already. */
  add({ lease, seq, worker }: { lease: number; seq: number; worker?: number }, error: Failure, gone?: true): void {
    const row = { lease, ...recallOf({ lease, seq, error, gone, worker }) }
    this.track(row)
    this.table.save(row)
    this.announce(lease, recallOf(row))
  }

  /** Tells the client that a revoked grant has now been ended without waiting any longer for its holder. */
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

  /**
   * Deletes a recall that its client has confirmed. Returns the reason for the recall, or undefined if there was none.
   */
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
