import { checkCovered, type Scope } from '../../api/admin.js'
import type { OperationOf } from '../../api/commands.js'
import { PetrelError, quote } from '../../api/errors.js'
import { checkTiming, SCHEDULE_LIMITS, type scheduleOperations, type Timing } from '../../api/schedules.js'
import type { AuthToken } from '../core/auth-tokens.js'
import type { HandlersOf } from '../core/module.js'
import { SCHEDULE_SIZING } from '../memory/schedule-sizes.js'
import type { WorkflowComponents } from '../workflows/components.js'
import { checkStartable } from '../workflows/run-starter.js'
import { isSameInput } from '../workflows/values.js'
import type { ScheduleRow } from './rows.js'
import { ScheduleTable } from './schedule-table.js'
import { recordMissed, Ticks } from './ticks.js'
import { ScheduleViews } from './views.js'

type Settings = ReturnType<typeof settingsOf>

const scopeOf = (token: AuthToken | undefined): Scope | null => token?.scope ?? null

/** Checks the settings against each other, and fills in the defaults. */
function settingsOf(operation: OperationOf<'create-schedule'>) {
  checkTiming(operation)
  const { name, workflow, input, cron, every, catchUp = 1, overlap = catchUp > 1 ? 'wait' : 'skip' } = operation
  if (catchUp > 1 && overlap === 'skip') {
    const problem = 'with overlap "skip", the first late tick would make the others be skipped'
    throw new PetrelError('INVALID', `a catchUp above 1 needs overlap "wait" or "allow": ${problem}`)
  }
  const timezone = cron === undefined ? undefined : (operation.timezone ?? 'UTC')
  return { name, workflow, input, timing: { cron, timezone, every }, overlap, catchUp }
}

const hasSameTiming = (first: Timing, second: Timing): boolean =>
  first.cron === second.cron && first.timezone === second.timezone && first.every === second.every

const newRow = (settings: Settings, now: number): ScheduleRow => ({
  ...settings,
  revision: 0,
  isPaused: false,
  activeSince: now,
  next: null,
  advancedAt: null,
  heldBy: null,
  handled: [],
  lastRun: null,
  started: 0,
  skipped: 0,
  lastSkipped: null,
  missed: null,
  lastError: null,
})

/** Schedules, as the rest of the machine sees them. They have no timers in log time, because the leader drives them. */
export class Schedules {
  readonly table: ScheduleTable
  readonly ticks: Ticks
  readonly views: ScheduleViews

  readonly handlers: HandlersOf<typeof scheduleOperations> = {
    'create-schedule': (operation, { token, now }) => this.create(settingsOf(operation), scopeOf(token), now),
    'pause-schedule': ({ name }, { token, now }) => this.setPaused(this.table.find(scopeOf(token), name), true, now),
    'resume-schedule': ({ name }, { token, now }) => this.setPaused(this.table.find(scopeOf(token), name), false, now),
    'trigger-schedule': (operation, { token }) => ({ status: 'stored', id: this.trigger(operation, token) }),
    'delete-schedule': ({ name }, { token }) => this.table.delete(this.table.find(scopeOf(token), name)),
  }

  constructor(private readonly components: WorkflowComponents) {
    this.table = new ScheduleTable(components)
    this.ticks = new Ticks(components, this.table)
    this.views = new ScheduleViews(this.table)
  }

  private create(settings: Settings, scope: Scope | null, now: number): void {
    const { name, workflow, input } = settings
    checkCovered(scope, name)
    checkCovered(scope, workflow)
    this.components.work.spendOnSteps(input.length)
    if (this.table.get(name)) return this.change(this.table.find(scope, name), settings, now)
    checkStartable(this.components, workflow, input)
    if (this.table.size >= SCHEDULE_LIMITS.schedules)
      throw new PetrelError('LIMIT', `the cluster has its ${SCHEDULE_LIMITS.schedules} schedules`)
    const row = newRow(settings, now)
    this.components.memory.checkNewWork(SCHEDULE_SIZING.bytesOf(row))
    this.table.save(row)
  }

  /** A paused schedule stays paused, so that an application which restarts does not undo an operator's pause. */
  private change(row: ScheduleRow, settings: Settings, now: number): void {
    const { memory, work } = this.components
    const { workflow, input, overlap, catchUp } = settings
    work.spendOnSteps(row.input.length)
    const isSameRun = row.workflow === workflow && isSameInput(row.input, input)
    const isSameTiming = hasSameTiming(row.timing, settings.timing)
    if (isSameRun && isSameTiming && row.overlap === overlap && row.catchUp === catchUp) return
    if (!isSameRun) checkStartable(this.components, workflow, input)
    const growth = SCHEDULE_SIZING.bytesOf({ ...row, ...settings }) - SCHEDULE_SIZING.bytesOf(row)
    if (input.length > row.input.length) memory.checkNewWork(growth)
    else memory.checkGrowth(growth)
    if (!isSameTiming) {
      this.restart(row, now)
      row.handled = []
    }
    // The new settings may let a tick start that the old ones held back, so the leader is to try it at once.
    if (row.heldBy) row.advancedAt = null
    this.table.save(Object.assign(row, settings))
  }

  private setPaused(row: ScheduleRow, isPaused: boolean, now: number): void {
    if (row.isPaused === isPaused) return
    row.isPaused = isPaused
    this.restart(row, now)
    this.table.save(row)
  }

  /** Makes the leader work out the next tick from now on. A tick that was being held back counts as missed. */
  private restart(row: ScheduleRow, now: number): void {
    const { next, heldBy, advancedAt } = row
    // Later ticks may have fallen due behind the one that was held back, and only the leader could count those.
    if (heldBy && next !== null)
      recordMissed(row, { from: next, until: Math.max(next, advancedAt ?? next) + 1, count: 1, isExact: false })
    row.activeSince = now
    row.next = row.advancedAt = row.heldBy = null
  }

  private trigger({ name, id }: OperationOf<'trigger-schedule'>, token: AuthToken | undefined): number {
    const row = this.table.find(scopeOf(token), name)
    const existing = this.components.runs.get(id)?.row
    if (existing?.schedule?.name === name && existing.workflow === row.workflow) return existing.number
    if (existing) throw new PetrelError('INVALID', `another run has the id ${quote(id)}`)
    const blocking = this.table.blockingRunOf(row)
    if (blocking) {
      const problem = `its run ${quote(blocking.row.id)} is still running`
      throw new PetrelError('INVALID', `the schedule ${quote(name)} does not allow overlap, and ${problem}`)
    }
    const number = this.ticks.start(row, id, null, token?.name)
    this.table.save(row)
    return number
  }
}
