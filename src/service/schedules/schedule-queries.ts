import type { Scope } from '../../api/admin.js'
import type { Timing } from '../../api/schedules.js'
import type { ScheduleView } from '../../api/views/schedules.js'
import type { Clock } from '../../base/clock.js'
import { getOrAdd } from '../../base/collections.js'
import type { NodeReplica } from '../state-machine.js'
import { calendarOf } from './calendar.js'
import { CalendarPace } from './pace.js'
import { planStep } from './planner.js'

/** Answers the queries about schedules that need a calendar. */
export class ScheduleQueries {
  /** The work that each caller waits for. The caller whose turn is next comes first. */
  private readonly waiting = new Map<object, (() => void)[]>()
  private readonly pace = new CalendarPace()
  private isScheduled = false

  constructor(
    private readonly replica: NodeReplica,
    private readonly clock: Clock,
    private readonly wallClock: () => number,
  ) {}

  /**
   * Runs one piece of work in each turn of the event loop, because reading a cron line can take milliseconds. Callers
   * take turns, so one with many costly lines does not hold up the others.
   */
  inTurn(caller: object, work: () => void): void {
    getOrAdd(this.waiting, caller, () => []).push(work)
    if (!this.isScheduled) this.clock.soon(() => this.runNext())
    this.isScheduled = true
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
    const [first] = this.waiting
    this.isScheduled = first !== undefined
    if (!first) return
    const [caller, [work, ...rest]] = first
    this.waiting.delete(caller)
    if (rest.length > 0) this.waiting.set(caller, rest)
    const startedAt = this.clock.now()
    try {
      work?.()
    } finally {
      const pauseMs = this.pace.pauseAfter(this.clock.now() - startedAt)
      if (pauseMs > 0) this.clock.after(pauseMs, () => this.runNext())
      else this.clock.soon(() => this.runNext())
    }
  }
}
