import type { Cancel, Clock } from '../../base/clock.js'

/**
 * The owner of a `StallFreeClock` must always keep a timer of at most this length running on it. A longer gap between
 * timers then shows that the event loop was blocked.
 */
export const TICK_MS = 100
const MAX_GAP_MS = 2 * TICK_MS

/**
 * A clock that stands still while the event loop is blocked. Calls time out by this clock, since otherwise:
 * 1. The client sends a call, and the program then blocks the event loop for longer than `retryFor`.
 * 2. The answer arrives meanwhile, and waits in the socket.
 * 3. The event loop runs timers before it reads input, so the call fails although it was answered.
 */
export class StallFreeClock implements Clock {
  private tickedAt: number
  private stalledMs = 0
  private readonly maxGapMs: number

  /** A virtual clock jumps on purpose, so none of its gaps is a stall. */
  constructor(
    private readonly real: Clock,
    isVirtual = false,
  ) {
    this.tickedAt = real.now()
    this.maxGapMs = isVirtual ? Infinity : MAX_GAP_MS
  }

  now(): number {
    return Math.min(this.real.now(), this.tickedAt + this.maxGapMs) - this.stalledMs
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

  /**
   * Sets a timer for which a stall does count. After a stall, the callback still waits until pending input has been
   * read.
   */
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
    return Math.max(0, this.real.now() - this.tickedAt - this.maxGapMs)
  }
}
