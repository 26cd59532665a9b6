import { setImmediate as promisesSettled } from 'node:timers/promises'
import type { Cancel, Clock } from '../../src/base/clock.js'

interface Scheduled {
  at: number
  run: (() => void) | undefined
}

/** Simulated time. Events run in order of time, and those of one instant in the order they were scheduled. */
export class Timeline {
  now = 0
  /** Latest first. */
  private readonly events: Scheduled[] = []

  /** `afterEvent` checks invariants, and throws to stop the run. */
  constructor(private readonly afterEvent: () => void) {}

  schedule(delayMs: number, run: () => void): Cancel {
    const event: Scheduled = { at: this.now + Math.max(0, delayMs), run }
    this.events.splice(this.events.findLastIndex(({ at }) => at > event.at) + 1, 0, event)
    return () => (event.run = undefined)
  }

  /** Runs until the condition holds, and returns false if `limitMs` passes first. */
  async runUntil(condition: () => boolean, limitMs: number): Promise<boolean> {
    const end = this.now + limitMs
    for (await promisesSettled(); !condition();) {
      const event = this.events.at(-1)
      if (!event || event.at > end) {
        this.now = end
        return false
      }
      this.events.pop()
      if (!event.run) continue
      this.now = event.at
      event.run()
      await promisesSettled()
      this.afterEvent()
    }
    return true
  }
}

/** One run of one process. While it is paused its events wait, and once it is dead they are dropped. */
export class SimProcess implements Clock {
  alive = true
  private backlog: (() => void)[] | undefined
  private readonly startedAt: number

  constructor(private readonly timeline: Timeline) {
    this.startedAt = timeline.now
  }

  now(): number {
    return this.timeline.now - this.startedAt
  }

  after(ms: number, callback: () => void): Cancel {
    return this.input(Math.max(1, Math.ceil(ms)), callback)
  }

  soon(callback: () => void): void {
    this.input(0, callback)
  }

  /** Something from outside the process: a packet, or a disk's answer. */
  input(delayMs: number, callback: () => void): Cancel {
    let cancelled = false
    const run = (): void => {
      if (cancelled || !this.alive) return
      if (this.backlog) this.backlog.push(run)
      else callback()
    }
    const cancel = this.timeline.schedule(delayMs, run)
    return () => {
      cancelled = true
      cancel()
    }
  }

  pause(): void {
    this.backlog ??= []
  }

  resume(): void {
    const backlog = this.backlog ?? []
    this.backlog = undefined
    for (const run of backlog) this.timeline.schedule(0, run)
  }
}
