import type { Scope } from '../../api/admin.js'
import type { ScheduleSummary, ScheduleView } from '../../api/views/schedules.js'
import { entriesOf, keyAt, type Listing } from '../core/listing.js'
import type { ScheduleRow } from './rows.js'
import { coversSchedule, type ScheduleTable } from './schedule-table.js'

const STATE_WHEN_HELD = { overlap: 'waiting', error: 'failing' } as const

/** Answers reads of schedules. */
export class ScheduleViews {
  constructor(private readonly table: ScheduleTable) {}

  describe(row: ScheduleRow): ScheduleView {
    return { ...this.summaryOf(row), input: JSON.parse(row.input) }
  }

  list(scope: Scope, filter: { workflow?: string; after?: string }): Listing<ScheduleSummary> {
    const isListed = (row: ScheduleRow): boolean =>
      coversSchedule(scope, row) && (filter.workflow ?? row.workflow) === row.workflow
    return (after) =>
      entriesOf(
        this.table.after(keyAt(after, 0, filter.after ?? '')),
        ({ name }) => [name],
        (row) => (isListed(row) ? [this.summaryOf(row)] : []),
      )
  }

  private summaryOf(row: ScheduleRow): ScheduleSummary {
    const { name, workflow, overlap, catchUp, heldBy, lastRun, started, skipped, lastSkipped, missed, lastError } = row
    return {
      name,
      workflow,
      cron: row.timing.cron ?? null,
      timezone: row.timing.timezone ?? null,
      every: row.timing.every ?? null,
      overlap,
      catchUp,
      state: row.isPaused ? 'paused' : heldBy ? STATE_WHEN_HELD[heldBy] : 'active',
      nextTick: row.next,
      lastRun: lastRun && { id: lastRun.id, tick: lastRun.tick, status: this.table.lastRunOf(row)?.row.status ?? null },
      started,
      skipped,
      lastSkipped,
      missed: missed?.count ?? 0,
      missedIsExact: missed?.isExact ?? true,
      lastMissed: missed && { from: missed.from, until: missed.until },
      lastError,
    }
  }
}
