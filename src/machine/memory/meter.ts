import { MEMORY_KINDS, type MemoryKind } from '../../api/memory.js'

/** A row that has been saved or deleted since it was last encoded. */
export interface DirtyRow {
  /** The row, or null if it has been deleted. */
  row: unknown
  readonly kind: MemoryKind
  readonly bytesOf: (row: never) => number
  /** The size that the totals currently include for this row. */
  bytes: number
  /** Whether the row is in the meter's list, and has not been measured since it was put there. */
  listed: boolean
}

/**
 * Sums the estimated sizes of all rows, at a cost that follows what changed.
 *
 * The machine often saves a row first and changes it afterwards, so a size taken in the middle of a log entry is
 * provisional. `finishEntry` measures each changed row again. Between entries the totals therefore depend only on
 * the rows, and a replica that has just restored them computes the same figures.
 */
export class MemoryMeter {
  /** The sum of all estimates at the last call of `update` or `finishEntry`. */
  total = 0
  readonly byKind = Object.fromEntries(MEMORY_KINDS.map((kind) => [kind, 0])) as Record<MemoryKind, number>
  private changes: DirtyRow[] = []
  private measuredCount = 0

  add(kind: MemoryKind, bytes: number): void {
    this.total += bytes
    this.byKind[kind] += bytes
  }

  note(change: DirtyRow): void {
    if (change.listed) return
    change.listed = true
    this.changes.push(change)
  }

  /** Measures the rows that were saved or deleted since the last call. */
  update(): void {
    const { changes } = this
    while (this.measuredCount < changes.length) this.measure(changes[this.measuredCount++] as DirtyRow)
  }

  finishEntry(): void {
    if (this.changes.length === 0) return
    for (const change of this.changes) this.measure(change)
    this.changes = []
    this.measuredCount = 0
  }

  private measure(change: DirtyRow): void {
    const bytes = change.row === null ? 0 : change.bytesOf(change.row as never)
    if (bytes !== change.bytes) this.add(change.kind, bytes - change.bytes)
    change.bytes = bytes
    change.listed = false
  }
}
