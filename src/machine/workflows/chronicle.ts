import { LIMITS } from '../../wire/limits.js'
import type { Counters } from '../counters.js'
import type { Store, Table } from '../store.js'
import type { EventRow } from './rows.js'

export type Happening = Omit<EventRow, 'order' | 'at'>

/** The time of the step that is being applied, and the dating of events. Nothing but display depends on a date. */
export class Chronicle {
  now = 0
  /** What the node that took the current command read on its wall clock. */
  wall: number | undefined
  private readonly table: Table<{ offset: number }>
  /** Log time stands still while the whole cluster is down, so this follows the latest reading. */
  private row = { offset: 0 }

  constructor(
    store: Store,
    private readonly counters: Counters,
  ) {
    this.table = store.table<{ offset: number }>(
      'calendar',
      () => 'all',
      (row) => (this.row = row),
    )
  }

  record(row: { history: EventRow[] }, { type, attempt, by, token, cause }: Happening): EventRow {
    if (this.wall !== undefined) {
      this.row.offset = this.wall - this.now
      this.table.save(this.row)
    }
    const at = Math.round(this.now + this.row.offset)
    const order = this.counters.next('arrival')
    const event = { order, at, type, attempt, by, token, cause: cause?.slice(0, LIMITS.causeLength) }
    // A first `push` would make room for 17, and most histories of a backlog hold one.
    row.history = row.history.concat(event)
    if (row.history.length > LIMITS.taskEvents) row.history.shift()
    return event
  }
}
