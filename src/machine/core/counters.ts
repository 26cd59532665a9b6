import { COUNTERS_SIZING } from '../memory/sizing.js'
import type { Store, Table } from '../store.js'

interface CounterRow {
  /** The id of the latest lease. */
  lease: number
  /**
   * The latest fencing token. The same counter gives ids to messages, uploads, runs and incidents, and positions to the
   * items of queues.
   */
  fence: number
  /** The latest arrival number. These numbers order requests, participants, leases, jobs and unfinished work. */
  arrival: number
}

/**
 * The cluster-wide counters. They are stored apart from the things that they number, so no number is ever used twice.
 */
export class Counters {
  private readonly table: Table<CounterRow>
  private row: CounterRow = { lease: 0, fence: 0, arrival: 0 }

  constructor(store: Store) {
    this.table = store.table<CounterRow>(
      'counters',
      () => 'all',
      (row) => (this.row = row),
      COUNTERS_SIZING,
    )
  }

  last(counter: keyof CounterRow): number {
    return this.row[counter]
  }

  raise(counter: keyof CounterRow, atLeast: number): void {
    this.row[counter] = Math.max(this.row[counter], atLeast)
    this.table.save(this.row)
  }

  next(counter: keyof CounterRow): number {
    this.table.save(this.row)
    return ++this.row[counter]
  }
}
