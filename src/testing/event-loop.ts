import type { Cancel, Clock } from '../base/clock.js'
import { Fifo } from '../base/fifo.js'
import { Timers } from '../machine/core/timers.js'
import { setImmediate } from './real-time.js'

type Task = () => void

/**
 * Runs the events of one test cluster, each in a real `setImmediate` so that promises settle between them. The loop runs
 * by itself whenever it has an event that needs no time to pass, and holds nothing open while it is idle.
 */
export class EventLoop {
  /** The virtual time in whole milliseconds since the cluster began. Only `Timeline` moves it. */
  now = 0
  /** Called when no event is queued, before the timers that are due. It returns whether it has done anything. */
  poll: () => boolean = () => false
  private readonly ready = new Fifo<Task>()
  private readonly inputs = new Fifo<Task>()
  private readonly timers = new Timers<{ order: number; task: Task }>((a, b) => a.order - b.order)
  private timerCount = 0
  private idleWaiters: Task[] = []
  private isRunning = false
  private isStopped = false

  /** `isolate` calls an event outside the async context of whichever call has woken the loop. */
  constructor(private readonly isolate: (task: Task) => void) {}

  get isIdle(): boolean {
    return !this.isRunning
  }

  get nextTimerAt(): number {
    return this.timers.nextDue
  }

  soon(task: Task): void {
    this.ready.push(task)
    this.wake()
  }

  /**
   * Queues a frame for the node, which gets it once it has finished all earlier work. A node that is overloaded drops
   * frames, and their clients would send them again only after some time had passed.
   */
  input(task: Task): void {
    this.inputs.push(task)
    this.wake()
  }

  after(ms: number, task: Task): Cancel {
    const timer = { order: this.timerCount++, task }
    this.timers.set(timer, this.now + Math.max(0, Math.ceil(ms)))
    if (ms <= 0) this.wake()
    return () => this.timers.delete(timer)
  }

  /** Resolves once nothing more can happen at the present time. */
  whenIdle(): Promise<void> {
    return new Promise((resolve) => {
      this.idleWaiters.push(resolve)
      this.wake()
    })
  }

  /** Drops all present and later events. */
  stop(): void {
    this.isStopped = true
  }

  private wake(): void {
    if (this.isRunning) return
    this.isRunning = true
    this.isolate(() => setImmediate(this.turn))
  }

  private readonly turn = (): void => {
    let isBusy = true
    try {
      isBusy = !this.isStopped && this.runNext()
    } finally {
      // An error in a listener of the test is an uncaught exception, as with a real socket, and the cluster goes on.
      if (isBusy) setImmediate(this.turn)
    }
    if (isBusy) return
    this.isRunning = false
    for (const resolve of this.idleWaiters.splice(0)) resolve()
  }

  private runNext(): boolean {
    const task = this.ready.shift() ?? this.inputs.shift()
    if (!task && this.poll()) return true
    const next = task ?? this.timers.takeDue(this.now, 1)[0]?.task
    next?.()
    return next !== undefined
  }
}

/**
 * A clock for code that polls: each of its timers looks at the state, does what is due and sets itself again. Such a timer
 * may fire early or late, so it fires only when `fireAll` is called, and virtual time need not stop for it.
 */
export class PollClock implements Clock {
  private readonly pending = new Set<{ callback: Task }>()

  constructor(private readonly clock: Pick<Clock, 'now' | 'soon'>) {}

  now(): number {
    return this.clock.now()
  }

  soon(callback: Task): void {
    this.clock.soon(callback)
  }

  after(_ms: number, callback: Task): Cancel {
    const timer = { callback }
    this.pending.add(timer)
    return () => this.pending.delete(timer)
  }

  fireAll(): void {
    for (const timer of [...this.pending]) if (this.pending.delete(timer)) timer.callback()
  }
}
