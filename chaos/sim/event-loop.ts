import type { Cancel, Clock } from '../../src/base/clock.js'

interface Scheduled {
  at: number
  order: number
  run: (() => void) | undefined
}

const isBefore = (a: Scheduled, b: Scheduled): boolean => a.at < b.at || (a.at === b.at && a.order < b.order)
const SETTLED = Promise.resolve()

/**
 * The discrete-event scheduler that provides simulated time. Events run in order of time, and events of the same
 * instant run in the order in which they were scheduled.
 */
export class EventLoop {
  now = 0
  scheduled = 0
  private readonly heap: Scheduled[] = []
  private failure: Error | undefined

  schedule(delayMs: number, run: () => void): Cancel {
    const event: Scheduled = { at: this.now + Math.max(0, delayMs), order: this.scheduled++, run }
    const { heap } = this
    let slot = heap.length
    for (let parent; slot > 0 && (parent = heap[(slot - 1) >> 1]) && isBefore(event, parent); slot = (slot - 1) >> 1) {
      heap[slot] = parent
    }
    heap[slot] = event
    return () => (event.run = undefined)
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.schedule(ms, resolve))
  }

  /**
   * Stops the simulation. The current call of `runUntil`, and every later one, rejects with the first error given here.
   */
  fail(error: unknown): void {
    this.failure ??= error instanceof Error ? error : new Error(String(error))
  }

  /** Runs events until the condition holds. Resolves to false if `limitMs` of simulated time passes first. */
  runUntil(condition: () => boolean, limitMs: number): Promise<boolean> {
    const end = this.now + limitMs
    return new Promise((resolve, reject) => {
      // Each event must wait until all promise jobs of the previous event have run. A `nextTick` callback that is
      // requested from a promise job runs exactly then, and costs no turn of the real event loop.
      const afterPromises = (): void => process.nextTick(step)
      const step = (): void => {
        if (this.failure) return reject(this.failure)
        try {
          if (condition()) return resolve(true)
          if (!this.runNext(end)) return resolve(false)
        } catch (error) {
          this.fail(error)
        }
        void SETTLED.then(afterPromises)
      }
      void SETTLED.then(afterPromises)
    })
  }

  private runNext(end: number): boolean {
    for (let event = this.heap[0]; event && event.at <= end; event = this.heap[0]) {
      this.dropFirst()
      if (!event.run) continue
      this.now = event.at
      event.run()
      return true
    }
    this.now = end
    return false
  }

  private dropFirst(): void {
    const { heap } = this
    const last = heap.pop()
    if (!last || heap.length === 0) return
    let slot = 0
    for (;;) {
      const left = heap[2 * slot + 1]
      const right = heap[2 * slot + 2]
      const child = left && right && isBefore(right, left) ? right : left
      if (!child || isBefore(last, child)) break
      heap[slot] = child
      slot = 2 * slot + (child === left ? 1 : 2)
    }
    heap[slot] = last
  }
}

/**
 * A simulated process from its start to its death. While it is paused its events wait, and once it is dead they are
 * dropped.
 */
export class SimProcess implements Clock {
  alive = true
  private backlog: (() => void)[] | undefined
  private resumedAt = -Infinity
  private readonly startedAt: number

  /** The process's clock advances by `rate` milliseconds for each simulated millisecond. */
  constructor(
    private readonly eventLoop: EventLoop,
    private readonly rate = 1,
  ) {
    this.startedAt = eventLoop.now
  }

  /** Whether the process is alive and not paused, and has run every timer that came due during its last pause. */
  get running(): boolean {
    return this.alive && !this.backlog && this.eventLoop.now > this.resumedAt
  }

  now(): number {
    return (this.eventLoop.now - this.startedAt) * this.rate
  }

  after(ms: number, callback: () => void): Cancel {
    return this.input(Math.max(1, Math.ceil(ms)) / this.rate, callback)
  }

  soon(callback: () => void): void {
    this.input(0, callback)
  }

  /** Schedules an event that comes from outside the process, such as a packet or the completion of a disk call. */
  input(delayMs: number, callback: () => void): Cancel {
    let cancelled = false
    const run = (): void => {
      if (cancelled || !this.alive) return
      if (this.backlog) this.backlog.push(run)
      else callback()
    }
    this.eventLoop.schedule(delayMs, run)
    return () => (cancelled = true)
  }

  pause(): void {
    this.backlog ??= []
  }

  resume(): void {
    if (!this.backlog) return
    for (const run of this.backlog) this.eventLoop.schedule(0, run)
    this.backlog = undefined
    this.resumedAt = this.eventLoop.now
  }
}
