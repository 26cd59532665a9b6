import type { Operation, ReplyOf } from '../../api/commands.js'
import { PetrelError } from '../../api/errors.js'
import type { ClientContext } from '../context.js'

const RETRY_MS = 100
const RETRYABLE_CODES = new Set(['UNAVAILABLE', 'OUTCOME_UNKNOWN', 'LEASE_LOST', 'LIMIT'])

export const isRetryable = (error: unknown): boolean => error instanceof PetrelError && RETRYABLE_CODES.has(error.code)

/**
 * Sends a worker's operations to the cluster, retrying through any outage and under whatever lease the client then has.
 */
export class RetryingSubmitter {
  /** A worker that is stopping does not wait for an outage to end. */
  stopping = false
  private readonly sleepers = new Set<() => void>()

  constructor(readonly context: ClientContext) {}

  /** Submits an operation until it is answered, so the operation must be safe to repeat. */
  async submit<Type extends Operation['type']>(operation: Operation & { type: Type }): Promise<ReplyOf<Type>> {
    for (;;) {
      const isLastTry = this.stopping
      try {
        return await this.context.operate<Type>(operation)
      } catch (error) {
        if (isLastTry || !isRetryable(error)) throw error
      }
      await this.pause(RETRY_MS)
    }
  }

  async pause(ms: number): Promise<void> {
    let wake: () => void = () => undefined
    if (!this.stopping) await this.context.within(ms, (done) => this.sleepers.add((wake = done)))
    this.sleepers.delete(wake)
  }

  stopRetrying(): void {
    this.stopping = true
    for (const wake of this.sleepers) wake()
  }
}
