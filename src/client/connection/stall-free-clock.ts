import type { Cancel, Clock } from '../../base/clock.js'

/** The owner of an `StallFreeClock` keeps a timer of at most this length running on it. */
export const TICK_MS = 100
const MAX_GAP_MS = 2 * TICK_MS

/**
 * The time for which a client has been listening, and so the measure of its patience: it stands still while the event
 * loop is stalled. After a stall its timers wait until input has been read, since their answers may have come long ago.
 */
export class StallFreeClock implements Clock {
  private tickedAt: number
  private stalledMs = 0

  constructor(private readonly real: Clock) {
    this.tickedAt = real.now()
  }

  now(): number {
    return Math.min(this.real.now(), this.tickedAt + MAX_GAP_MS) - this.stalledMs
  }

  after(ms: number, callback: () => void): Cancel {
    const due = this.now() + ms
    const { stalledMs } = this
    const check = (): void => {
      const leftMs = due - this.now()
      if (this.stalledMs === stalledMs || leftMs <= 0) callback()
      else cancel = this.afterRealTime(Math.min(leftMs, TICK_MS), check)
    }
    let cancel = this.afterRealTime(ms, check)
    return () => cancel()
  }

  /** For a limit that a stall counts towards. */
  afterRealTime(ms: number, callback: () => void): Cancel {
    let cancelled = false
    const fire = (): void => {
      this.stalledMs += this.currentStallMs()
      this.tickedAt = this.real.now()
      if (!cancelled) callback()
    }
    const cancel = this.real.after(ms, () => (this.currentStallMs() > 0 ? this.real.soon(fire) : fire()))
    return () => {
      cancelled = true
      cancel()
    }
  }

  soon(callback: () => void): void {
    this.real.soon(callback)
  }

  private currentStallMs(): number {
    return Math.max(0, this.real.now() - this.tickedAt - MAX_GAP_MS)
  }
}
