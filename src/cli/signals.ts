import { constants } from 'node:os'

/** Returns the exit status that a shell reports for a process that this signal has ended. */
export function statusAfter(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal]
}

/**
 * Returns a signal that aborts on Ctrl-C, on SIGTERM, and when the terminal closes. Its reason is the signal's name.
 */
export function stopSignal(): AbortSignal {
  const controller = new AbortController()
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => controller.abort(signal))
  return controller.signal
}
