export type Cancel = () => void

/** All the time that a replica or a client sees, so that a simulator can supply it. */
export interface Clock {
  /** Monotonic milliseconds from an arbitrary origin. */
  now(): number
  after(ms: number, callback: () => void): Cancel
  /** Runs once the input of this event-loop turn has been read, which is what makes batches. */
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

/** One timer for a deadline that moves. It may ring early, so its owner checks what is really due. */
export class Alarm {
  private due = Infinity
  private cancel: Cancel | undefined

  constructor(
    private readonly clock: Clock,
    private readonly ring: () => void,
  ) {}

  ringBy(due: number): void {
    if (due >= this.due) return
    this.clear()
    this.due = due
    this.cancel = this.clock.after(due - this.clock.now(), () => {
      this.due = Infinity
      this.ring()
    })
  }

  clear(): void {
    this.cancel?.()
    this.due = Infinity
  }
}
