// Lets any number of calls share one AbortSignal. Node warns of a leak when a signal has more than ten listeners, and it
// searches them all to add or remove one, so the library gives each signal a single listener.
import type { Cancel } from '../base/clock.js'
import { getOrAdd } from '../base/collections.js'

class AbortListeners {
  readonly all = new Set<() => void>()

  /** The signal calls this method, because this object is its listener. */
  handleEvent(): void {
    for (const listener of this.all) listener()
  }
}

const bySignal = new WeakMap<AbortSignal, AbortListeners>()

/** Calls the listener when the signal aborts, and returns a function that removes it. The listener must not throw. */
export function onAbort(signal: AbortSignal, listener: () => void): Cancel {
  const listeners = getOrAdd(bySignal, signal, () => new AbortListeners())
  if (listeners.all.size === 0) signal.addEventListener('abort', listeners)
  listeners.all.add(listener)
  return () => {
    if (listeners.all.delete(listener) && listeners.all.size === 0) signal.removeEventListener('abort', listeners)
  }
}

/** Settles as the work does, or rejects as soon as the signal aborts, so that work that hangs holds up nothing. */
export function unlessAborted<T>(signal: AbortSignal, work: () => T | Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const stopListening = onAbort(signal, () => reject(signal.reason as Error))
    void new Promise<T>((settle) => settle(work())).then(resolve, reject).finally(stopListening)
  })
}
