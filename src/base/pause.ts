import { setTimeout as sleep } from 'node:timers/promises'

/** Resolves early, to false, when `stop` aborts. */
export function pause(ms: number, stop: AbortSignal): Promise<boolean> {
  return sleep(ms, true, { signal: stop }).catch(() => false)
}
