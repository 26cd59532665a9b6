import type { Cancel, Clock } from '../base/clock.js'

/** The owner of an `AwakeClock` keeps a timer of at most this length running on it. */
export const PULSE_MS = 100
const LONGEST_GAP_MS = 2 * PULSE_MS

/**
 * The time for which a client has been listening, and so the measure of its patience: it stands still while the event
 * loop is stalled. After a stall its timers wait until input has been read, since their answers may have come long ago.
 */
export class AwakeClock implements Clock {
  private pulsedAt: number
  private stalledMs = 0

  constructor(private readonly real: Clock) {
    this.pulsedAt = real.now()
  }

  now(): number {
    return Math.min(this.real.now(), this.pulsedAt + LONGEST_GAP_MS) - this.stalledMs
  }

  after(ms: number, callback: () => void): Cancel {
    const due = this.now() + ms
    const { stalledMs } = this
    const check = (): void => {
      const leftMs = due - this.now()
      if (this.stalledMs === stalledMs || leftMs <= 0) callback()
      else cancel = this.afterRealTime(Math.min(leftMs, PULSE_MS), check)
    }
    let cancel = this.afterRealTime(ms, check)
    return () => cancel()
  }

  /** For a limit that a stall counts towards. */
  afterRealTime(ms: number, callback: () => void): Cancel {
    let cancelled = false
    const ring = (): void => {
      this.stalledMs += this.currentStallMs()
      this.pulsedAt = this.real.now()
      if (!cancelled) callback()
    }
    const cancel = this.real.after(ms, () => (this.currentStallMs() > 0 ? this.real.soon(ring) : ring()))
    return () => {
      cancelled = true
      cancel()
    }
  }

  soon(callback: () => void): void {
    this.real.soon(callback)
  }

  private currentStallMs(): number {
    return Math.max(0, this.real.now() - this.pulsedAt - LONGEST_GAP_MS)
  }
}
