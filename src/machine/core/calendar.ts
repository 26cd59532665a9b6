import { toIsoTime } from '../../base/iso-time.js'
import { COUNTERS_SIZING } from '../memory/sizing.js'
import type { Store, Table } from '../store.js'

/** The leader corrects the calendar once it is this far from the leader's wall clock. */
const MAX_ERROR_MS = 100

interface CalendarRow {
  /** The difference between wall-clock time and log time. */
  offset: number
  /** This key is added when a leader first reports its clock, which needs cluster version 2. */
  fromLeader?: true
}

/** Writes a date as ISO 8601 text in UTC. A record that has no date gives null. */
export const isoOf = (date: number | null | undefined): string | null => (date == null ? null : toIsoTime(date))

/**
 * Converts log time to dates, which are milliseconds since 1970. Dates are only for display, and no decision depends on
 * them. Log time stands still while the whole cluster is down, so the conversion changes after an outage. A record must
 * therefore store the date of a past event, and not work it out again later.
 */
export class Calendar {
  /** The log time of the entry that is being applied. */
  logTime = 0
  private readonly table: Table<CalendarRow>
  private row: CalendarRow = { offset: 0 }

  constructor(store: Store) {
    this.table = store.table<CalendarRow>(
      'calendar',
      () => 'all',
      (row) => (this.row = row),
      COUNTERS_SIZING,
    )
  }

  /** The date of the entry that is being applied. */
  get now(): number {
    return this.dateOf(this.logTime)
  }

  /** Whether a leader has reported its clock. Until then, the dates may be nothing but log time. */
  get isSet(): boolean {
    return this.row.fromLeader === true
  }

  /** Returns the date at which a present or future log time is expected. */
  dateOf(logTime: number): number {
    return Math.round(logTime + this.row.offset)
  }

  /** Whether the leader must report its wall clock, given its present readings of both clocks. */
  needsReport(wall: number, logTime: number): boolean {
    return !this.isSet || Math.abs(this.dateOf(logTime) - wall) > MAX_ERROR_MS
  }

  setFromLeader(wall: number): void {
    this.row = { offset: wall - this.logTime, fromLeader: true }
    this.table.save(this.row)
  }

  /** Follows the clock of the node that received a command, but only until a leader has reported its own. */
  setFromCommand(wall: number | undefined): void {
    if (wall === undefined || this.row.fromLeader) return
    this.row.offset = wall - this.logTime
    this.table.save(this.row)
  }
}
