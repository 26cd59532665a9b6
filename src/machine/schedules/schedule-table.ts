import { checkCovered, covers, type Scope } from '../../api/admin.js'
import { PetrelError, quote } from '../../api/errors.js'
import { compareText } from '../../base/collections.js'
import { SortedList } from '../../base/sorted-list.js'
import { SCHEDULE_SIZING } from '../memory/schedule-sizes.js'
import type { Table } from '../store.js'
import type { WorkflowComponents } from '../workflows/components.js'
import type { Run } from '../workflows/run.js'
import type { ScheduleRow } from './rows.js'

export const coversSchedule = (scope: Scope, { name, workflow }: ScheduleRow): boolean =>
  covers(scope, name) && covers(scope, workflow)

/** Stores all schedules, in order of name. */
export class ScheduleTable {
  private readonly byName = new Map<string, ScheduleRow>()
  private readonly sorted = new SortedList<ScheduleRow>((a, b) => compareText(a.name, b.name))
  private readonly table: Table<ScheduleRow>

  constructor(private readonly components: WorkflowComponents) {
    this.table = components.store.table<ScheduleRow>(
      'schedule',
      ({ name }) => name,
      (row) => this.track(row),
      SCHEDULE_SIZING,
    )
  }

  get size(): number {
    return this.byName.size
  }

  get(name: string): ScheduleRow | undefined {
    return this.byName.get(name)
  }

  /** Throws unless the schedule exists, and the scope covers both its name and its workflow. */
  find(scope: Scope | null, name: string): ScheduleRow {
    checkCovered(scope, name)
    const row = this.byName.get(name)
    if (!row) throw new PetrelError('NOT_FOUND', `there is no schedule named ${quote(name)}`)
    if (scope && !coversSchedule(scope, row))
      throw new PetrelError('FORBIDDEN', `the token does not cover the workflow of the schedule ${quote(name)}`)
    return row
  }

  /** Yields the schedules whose names come after this one. */
  after(name: string): Iterable<ScheduleRow> {
    return this.sorted.from((row) => compareText(row.name, name) <= 0)
  }

  /** Returns the schedule's latest run, unless that has been removed. */
  lastRunOf({ lastRun }: ScheduleRow): Run | undefined {
    return lastRun ? this.components.runs.byNumber.get(lastRun.number) : undefined
  }

  /** Returns the run that keeps the schedule from starting another, if there is one. */
  blockingRunOf(row: ScheduleRow): Run | undefined {
    const run = row.overlap === 'allow' ? undefined : this.lastRunOf(row)
    return run?.row.status === 'running' ? run : undefined
  }

  /** Stores a new or changed row under a new revision, which cancels the steps that leaders have proposed for it. */
  save(row: ScheduleRow): void {
    if (!this.byName.has(row.name)) this.track(row)
    row.revision = this.components.counters.next('arrival')
    this.table.save(row)
  }

  delete(row: ScheduleRow): void {
    this.byName.delete(row.name)
    this.sorted.delete(row)
    this.table.delete(row)
  }

  private track(row: ScheduleRow): void {
    this.byName.set(row.name, row)
    this.sorted.add(row)
  }
}
