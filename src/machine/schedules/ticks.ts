// Applies the steps that the leader has worked out. The machine reads no clock and no cron line, because nodes differ in
// their clocks and in their data about time zones.
import { type Failure, toFailure } from '../../api/errors.js'
import type { AdvanceSchedules, MissedTicks, ScheduleStep } from '../../api/schedules.js'
import type { WorkflowComponents } from '../workflows/components.js'
import { startRun } from '../workflows/run-starter.js'
import { withRange } from './handled-ticks.js'
import type { ScheduleRow } from './rows.js'
import type { ScheduleTable } from './schedule-table.js'

const MAX_ERROR_LENGTH = 400

export function recordMissed(row: ScheduleRow, { from, until, count, isExact }: MissedTicks): void {
  const before = row.missed ?? { count: 0, isExact: true }
  row.missed = { from, until, count: before.count + count, isExact: before.isExact && isExact }
}

export class Ticks {
  constructor(
    private readonly components: WorkflowComponents,
    private readonly table: ScheduleTable,
  ) {}

  /** Applies the first step, and as many more as the entry has time for. The leader proposes the others again. */
  advance({ steps, wall }: AdvanceSchedules): void {
    const { work, memory } = this.components
    for (const step of steps) {
      const row = this.table.get(step.name)
      // The revision is what makes each tick happen once:
      // 1. A leader proposes a tick, and loses its office before the entry is committed.
      // 2. The next leader has yet to apply that entry, and proposes the same tick.
      // 3. Both entries are committed. The first changes the revision, so the second is ignored.
      if (row?.revision !== step.revision) continue
      memory.update()
      work.spend()
      this.apply(row, step, wall)
      this.table.save(row)
      if (work.isSpent) return
    }
  }

  /** Starts a run of the schedule, for a tick or by hand, and returns the run's number. A refusal changes nothing. */
  start(row: ScheduleRow, id: string, tick: number | null, startedBy?: string): number {
    const { name, workflow, input } = row
    const number = startRun(this.components, { workflow, id, input, startedBy, schedule: { name, tick } })
    row.lastRun = { id, number, tick }
    return number
  }

  private apply(row: ScheduleRow, { next, missed, due, error }: ScheduleStep, wall: number): void {
    row.advancedAt = wall
    row.next = next
    row.heldBy = null
    if (missed) recordMissed(row, missed)
    if (error) return this.fail(row, error, wall)
    if (!due || next === null) return
    if (!this.table.blockingRunOf(row)) {
      try {
        this.start(row, due.runId, next)
      } catch (refusal) {
        return this.fail(row, toFailure(refusal), wall)
      }
      row.started++
    } else if (row.overlap === 'skip') {
      row.skipped++
      row.lastSkipped = next
    } else {
      row.heldBy = 'overlap'
      return
    }
    row.handled = withRange(row.handled, [next, due.following])
    row.next = due.following
  }

  /** The tick stays the next one, so the leader tries it again. */
  private fail(row: ScheduleRow, { code, message }: Failure, at: number): void {
    row.heldBy = 'error'
    row.lastError = { code, message: message.slice(0, MAX_ERROR_LENGTH), at }
  }
}
