import type { Scope } from '../../api/admin.js'
import type { Timing } from '../../api/schedules.js'
import type { ScheduleView } from '../../api/views/schedules.js'
import type { Clock } from '../../base/clock.js'
import type { NodeReplica } from '../state-machine.js'
import { calendarOf } from './calendar.js'
import { planStep } from './planner.js'

/** Answers the queries about schedules that need a calendar. */
export class ScheduleQueries {
  private readonly waiting: (() => void)[] = []

  constructor(
    private readonly replica: NodeReplica,
    private readonly clock: Clock,
    private readonly wallClock: () => number,
  ) {}

  /** Runs one piece of work in each turn of the event loop, because reading a cron line can take milliseconds. */
  inTurn(work: () => void): void {
    if (this.waiting.push(work) === 1) this.clock.soon(() => this.runNext())
  }

  nextTick(timing: Timing): number {
    return calendarOf(timing).after(this.wallClock())
  }

  /** A schedule that has just been created or resumed shows the tick that the leader is about to work out. */
  describe(scope: Scope, name: string): ScheduleView {
    const { table, views } = this.replica.machine.schedules
    const row = table.find(scope, name)
    const view = views.describe(row)
    if (view.state === 'active') view.nextTick ??= planStep(row, this.wallClock(), 0).next
    return view
  }

  private runNext(): void {
    const work = this.waiting.shift()
    if (this.waiting.length > 0) this.clock.soon(() => this.runNext())
    work?.()
  }
}
