import { AsyncLocalStorage } from 'node:async_hooks'
import type { EventLoop } from './event-loop.js'
import { clearTimeout, realNow, setTimeout } from './real-time.js'

/** A function of the test that the library has called, and whose promise has not settled. */
interface RunningHandler {
  owner: object
  /** The handler from which this one was started, as when a task calls `lock.run`. */
  parent: RunningHandler | undefined
  /** How many calls that need time to pass are under way in this handler, or in those that it has started. */
  waits: number
  /** The real time until which virtual time waits for the handler. */
  awaitedUntil: number
}

/** All clusters share one storage, because on some versions of Node each storage slows down every promise. */
const currentHandler = new AsyncLocalStorage<RunningHandler | undefined>()

export const outsideHandlers = (work: () => void): void => currentHandler.run(undefined, work)

/**
 * Knows which of the test's handlers are doing real work, such as I/O, so that virtual time does not run away from them.
 * Nothing shows whether a promise will ever settle, so each handler is given a limited real time.
 */
export class Activity {
  private readonly handlers = new Set<RunningHandler>()
  private onChange: (() => void) | undefined

  constructor(
    private readonly loop: EventLoop,
    private readonly handlerTimeoutMs: number,
  ) {}

  runHandler<T>(owner: object, work: () => T | Promise<T>): Promise<T> {
    const parent = currentHandler.getStore()
    const handler = { owner, parent, waits: 0, awaitedUntil: realNow() + this.handlerTimeoutMs }
    const result = currentHandler.run(handler, work)
    this.handlers.add(handler)
    // The result is replaced by a promise, because the `then` of a query builder runs its query at each call.
    return Promise.resolve(result).finally(() => this.remove(handler))
  }

  /** Lets virtual time move while the calling handler, if there is one, awaits this call. */
  trackWait<T>(call: Promise<T>): Promise<T> {
    const waiting: RunningHandler[] = []
    for (let handler = currentHandler.getStore(); handler; handler = handler.parent) waiting.push(handler)
    if (waiting.length === 0) return call
    const beganAt = this.loop.now
    for (const handler of waiting) handler.waits++
    this.onChange?.()
    return call.finally(() => {
      for (const handler of waiting) {
        handler.waits--
        // A wait that took no virtual time earns no more real time, or a handler that loops would be awaited for ever.
        if (this.loop.now > beganAt) handler.awaitedUntil = realNow() + this.handlerTimeoutMs
      }
    })
  }

  /** Stops waiting for the handlers of a client that has crashed. */
  forget(owner: object): void {
    for (const handler of this.handlers) if (handler.owner === owner) this.remove(handler)
  }

  /** Resolves when a handler may have stopped working. Returns undefined if none is working now. */
  nextChange(): Promise<void> | undefined {
    let until = 0
    for (const { waits, awaitedUntil } of this.handlers) if (waits === 0) until = Math.max(until, awaitedUntil)
    const leftMs = until - realNow()
    if (leftMs <= 0) return undefined
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, leftMs)
      this.onChange = () => {
        clearTimeout(timer)
        resolve()
      }
    })
  }

  private remove(handler: RunningHandler): void {
    this.handlers.delete(handler)
    this.onChange?.()
  }
}
