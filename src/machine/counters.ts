import { COUNTERS_SIZING } from './memory/sizing.js'
import type { Store, Table } from './store.js'

interface CounterRow {
  lease: number
  fence: number
  arrival: number
}

/** The cluster-wide counters. They outlive whatever they number, so no number is used twice. */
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
