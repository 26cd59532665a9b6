import { PetrelError } from '../../api/errors.js'
import { unlessAborted } from '../abort-listeners.js'
import type { ClientContext } from '../context.js'
import { GRACE_MS } from './request.js'

/**
 * Applies a request's `signal` and `timeout` to the checks that come before the request. Such a check may query the
 * cluster, and in an outage it would otherwise hold the caller up for all of `retryFor`.
 */
export class WaitLimits {
  /** `remainingMs` is the part of the timeout that the checks have not used up. */
  constructor(
    private readonly context: ClientContext,
    private readonly signal: AbortSignal | undefined,
    public remainingMs: number | undefined,
  ) {}

  /** Runs a check. Like the check itself, it returns undefined if there is nothing to wait for. */
  apply(check: () => Promise<void> | undefined): Promise<void> | undefined {
    const { signal } = this
    signal?.throwIfAborted()
    const pending = check()
    if (!pending) return undefined
    return signal ? unlessAborted(signal, () => this.withinTimeout(pending)) : this.withinTimeout(pending)
  }

  private async withinTimeout(pending: Promise<void>): Promise<void> {
    const { context, remainingMs } = this
    if (remainingMs === undefined) return pending
    const deadline = context.clock.now() + remainingMs
    const isSettled = await context.within(remainingMs + GRACE_MS, (done) => void pending.then(done, () => done()))
    if (!isSettled) throw new PetrelError('UNAVAILABLE', context.connection.problem)
    this.remainingMs = Math.max(0, Math.round(deadline - context.clock.now()))
    return pending
  }
}
