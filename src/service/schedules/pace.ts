/** Work is added up until it has taken this long, because a timer cannot make a pause of a few microseconds. */
const SLICE_MS = 5
/** The pause after a slice of work, as a multiple of the time that the slice took. */
const PAUSE_FACTOR = 3
/** A slice can seem very long when the process has been suspended, and schedules must not then wait as long again. */
const MAX_PAUSE_MS = 250

/** Keeps a loop that reads cron lines to about a quarter of the node's main thread, however costly the lines are. */
export class CalendarPace {
  private busyMs = 0

  /** Counts a piece of work, and returns how long the loop must pause before the next. */
  pauseAfter(tookMs: number): number {
    const busyMs = this.busyMs + tookMs
    this.busyMs = busyMs < SLICE_MS ? busyMs : 0
    return busyMs < SLICE_MS ? 0 : Math.min(MAX_PAUSE_MS, PAUSE_FACTOR * busyMs)
  }
}
