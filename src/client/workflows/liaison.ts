import type { Operation, Reply } from '../../wire/commands.js'
import { PetrelError } from '../../wire/errors.js'
import type { Core } from '../core.js'

const AGAIN_MS = 100
const PASSING = new Set(['UNAVAILABLE', 'OUTCOME_UNKNOWN', 'LEASE_LOST', 'LIMIT'])

export const mayPass = (error: unknown): boolean => error instanceof PetrelError && PASSING.has(error.code)

/** How a worker's tasks reach the cluster, through any outage and under whatever lease the client then has. */
export class Liaison {
  /** A worker that is stopping does not wait for an outage to end. */
  impatient = false
  private readonly sleepers = new Set<() => void>()

  constructor(readonly core: Core) {}

  /** For what is safe to repeat. */
  async deliver(operation: Operation): Promise<Reply> {
    for (;;) {
      const isLastTry = this.impatient
      try {
        return await this.core.operate(operation)
      } catch (error) {
        if (isLastTry || !mayPass(error)) throw error
      }
      await this.pause(AGAIN_MS)
    }
  }

  async pause(ms: number): Promise<void> {
    let wake: () => void = () => undefined
    if (!this.impatient) await this.core.within(ms, (done) => this.sleepers.add((wake = done)))
    this.sleepers.delete(wake)
  }

  losePatience(): void {
    this.impatient = true
    for (const wake of this.sleepers) wake()
  }
}
