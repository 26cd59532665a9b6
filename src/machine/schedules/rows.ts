import type { Failure } from '../../api/errors.js'
import type { MissedTicks, OverlapPolicy, Timing } from '../../api/schedules.js'
import type { TickRange } from './handled-ticks.js'

/** One schedule. Its times are wall-clock times that a leader has proposed, apart from `activeSince`. */
export interface ScheduleRow {
  name: string
  workflow: string
  input: string
  timing: Timing
  overlap: OverlapPolicy
  catchUp: number
  /** A number that changes whenever the row does, and that no other schedule has ever had. */
  revision: number
  isPaused: boolean
  /** The log time at which the schedule was created, resumed or given another timing. Earlier ticks do not count. */
  activeSince: number
  /** The first tick that has yet to be handled. It is null while paused, and until the leader has worked it out. */
  next: number | null
  /** The leader's clock at its latest step for this schedule. */
  advancedAt: number | null
  /** Why the latest step could not start the tick `next`. */
  heldBy: 'overlap' | 'error' | null
  /** The ticks that have started a run or been skipped. They are never handled again, whatever a clock says. */
  handled: TickRange[]
  lastRun: { id: string; number: number; tick: number | null } | null
  started: number
  skipped: number
  lastSkipped: number | null
  /** The latest gap, with the count of all gaps. */
  missed: MissedTicks | null
  lastError: (Failure & { at: number }) | null
}
