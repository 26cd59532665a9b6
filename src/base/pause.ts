import { setTimeout as sleep } from 'node:timers/promises'

/** Sleeps for `ms` and resolves to true. If `stop` aborts first, it resolves to false at once. */
export function pause(ms: number, stop: AbortSignal): Promise<boolean> {
  return sleep(ms, true, { signal: stop }).catch(() => false)
}
