import { setTimeout as sleep } from 'node:timers/promises'
import { PetrelError } from '../../src/wire/errors.js'
import type { Recorder } from './recorder.js'

/** Far beyond what a healthy cluster needs on a loaded machine. */
export const PATIENCE_MS = 60_000
const POLL_MS = 20

/** The waits of a run. All of them reject once the run is stopped. */
export class Patience {
  constructor(
    private readonly recorder: Recorder,
    readonly signal: AbortSignal,
  ) {}

  sleep(ms: number): Promise<void> {
    return sleep(ms, undefined, { signal: this.signal })
  }

  /**
   * Polls until the probe returns something truthy. If it never does, that is a violation, which stops the run.
   * It counts polls and not time, so a machine that was suspended is not taken for a cluster that hangs.
   */
  async until<T>(
    probe: () => T | Promise<T>,
    failure: string,
    limitMs = PATIENCE_MS,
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

  /** The same for a probe that calls the cluster, which may refuse while a fault lasts. */
  insist<T>(attempt: () => Promise<T>, failure: string): Promise<NonNullable<T>> {
    let cause = ''
    const probe = (): Promise<T | undefined> =>
      attempt().catch((error: unknown) => {
        if (!(error instanceof PetrelError)) throw error
        cause = `; the last refusal was ${error.code}: ${error.message}`
        return undefined
      })
    return this.until(probe, failure, PATIENCE_MS, () => cause)
  }

  /** Records a violation, which stops the run. */
  fail(check: string, message: string): never {
    this.recorder.problem(check, message)
    throw new Error(message)
  }
}
