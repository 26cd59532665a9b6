import { setTimeout as sleep } from 'node:timers/promises'
import { PetrelError } from '../../src/api/errors.js'
import type { Recorder } from './recorder.js'

/** The default limit for a wait is far more than a healthy cluster needs, even on a loaded machine. */
export const WAIT_LIMIT_MS = 60_000
const POLL_MS = 20

/** Provides the sleeps and polling loops of a run. Every wait rejects once the run is stopped. */
export class Waits {
  constructor(
    private readonly recorder: Recorder,
    readonly signal: AbortSignal,
  ) {}

  sleep(ms: number): Promise<void> {
    return sleep(ms, undefined, { signal: this.signal })
  }

  /**
   * Polls until the probe returns a truthy value. Reaching the time limit is a violation, which stops the run. Each
   * poll counts as at most two seconds, so that a suspended machine is not mistaken for a hung cluster.
   */
  async until<T>(
    probe: () => T | Promise<T>,
    failure: string,
    limitMs = WAIT_LIMIT_MS,
    cause = (): string => '',
  ): Promise<NonNullable<T>> {
    for (let waitedMs = 0; ;) {
      this.signal.throwIfAborted()
      const began = performance.now()
      const result = await probe()
      if (result) return result
      await this.sleep(POLL_MS)
      waitedMs += Math.min(performance.now() - began, 2000)
      if (waitedMs <= limitMs) continue
      this.recorder.problem('progress', `${failure} within ${Math.round(limitMs / 1000)} s${cause()}`)
    }
  }

  /**
   * Works like `until` for a probe that calls the cluster. A PetrelError is retried, since calls may fail during a
   * fault.
   */
  retryUntil<T>(attempt: () => Promise<T>, failure: string): Promise<NonNullable<T>> {
    let cause = ''
    const probe = (): Promise<T | undefined> =>
      attempt().catch((error: unknown) => {
        if (!(error instanceof PetrelError)) throw error
        cause = `; the last refusal was ${error.code}: ${error.message}`
        return undefined
      })
    return this.until(probe, failure, WAIT_LIMIT_MS, () => cause)
  }

  /** Records a violation, which stops the run. */
  fail(check: string, message: string): never {
    this.recorder.problem(check, message)
    throw new Error(message)
  }
}
