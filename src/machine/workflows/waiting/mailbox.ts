import { SortedMap } from '../../../base/sorted-map.js'
import type { SignalRow } from '../rows.js'

const keyOf = (name: string, id: string): string => `${name.length}:${name}${id}`

/** The signals of one run. A run has no mailbox until its first signal. */
export class Mailbox {
  /** The signals that no task has consumed yet, oldest first. */
  readonly kept = new SortedMap<SignalRow>()
  /** The consumed signals that have an id, oldest first. */
  readonly consumed = new SortedMap<SignalRow>()
  /** The total length of the kept signals' bodies, in characters. */
  keptLength = 0
  private readonly ids = new Set<string>()

  get size(): number {
    return this.kept.size + this.consumed.size
  }

  has(name: string, id: string): boolean {
    return this.ids.has(keyOf(name, id))
  }

  oldest(name: string): SignalRow | undefined {
    return this.kept.take(-Infinity, 1, (row) => row.name === name)[0]
  }

  add(row: SignalRow): void {
    const rows = row.body === null ? this.consumed : this.kept
    rows.add(row.order, row)
    this.keptLength += row.body?.length ?? 0
    if (row.id !== null) this.ids.add(keyOf(row.name, row.id))
  }

  delete(row: SignalRow): void {
    const rows = row.body === null ? this.consumed : this.kept
    rows.delete(row.order)
    this.keptLength -= row.body?.length ?? 0
    if (row.id !== null) this.ids.delete(keyOf(row.name, row.id))
  }
}
