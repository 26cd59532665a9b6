export type Cancel = () => void

/** The only source of time and timers for a replica or a client, so that the simulator can replace it. */
export interface Clock {
  /** Returns monotonic milliseconds from an arbitrary origin. */
  now(): number
  after(ms: number, callback: () => void): Cancel
  /** Runs the callback after the event loop has read the input that is waiting, so that it can handle a batch. */
  soon(callback: () => void): void
}

export const systemClock: Clock = {
  now: () => performance.now(),
  after(ms, callback) {
    const timer = setTimeout(callback, Math.max(0, Math.ceil(ms)))
    return () => clearTimeout(timer)
  },
  soon: (callback) => void setImmediate(callback),
}

/** A single timer for a deadline that moves. The timer may fire early, so its owner must check what is really due. */
export class DeadlineTimer {
  private due = Infinity
  private cancel: Cancel | undefined

  constructor(
    private readonly clock: Clock,
    private readonly onFire: () => void,
  ) {}

  /** Makes the timer fire no later than `due`. An earlier deadline that is already set stays in force. */
  fireBy(due: number): void {
    if (due >= this.due) return
    this.clear()
    this.due = due
    this.cancel = this.clock.after(due - this.clock.now(), () => {
      this.due = Infinity
      this.onFire()
    })
  }

  clear(): void {
    this.cancel?.()
    this.due = Infinity
  }
}
