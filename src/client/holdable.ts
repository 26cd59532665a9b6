import { present } from '../base/assert.js'
import type { Duration } from '../base/duration.js'
import type { Target } from '../wire/commands.js'
import { PetrelError } from '../wire/errors.js'
import { checkDuration, checkName, checkOptions } from './arguments.js'
import type { Grant, HeldGrant } from './grant.js'
import { request, type RequestPlan } from './request.js'

export interface AcquireOptions {
  /** How long to wait in the queue. Without it, the wait lasts as long as the lease. */
  timeout?: Duration
  /** Withdraws the request. It has no effect on a grant. */
  signal?: AbortSignal
  /** Shown beside the request to whoever looks at the session or is blocked by it. */
  label?: string
}

/** Supplies the lease under which a request is made. */
export type Asker = <T>(work: (under: Pick<RequestPlan, 'lease' | 'owner' | 'beganAt'>) => Promise<T>) => Promise<T>

/** Something that can be held: a lock, or an action of a session. Each call gets a grant of its own. */
export class Holdable {
  readonly #target: () => Target
  readonly #asker: Asker

  /** @internal */
  constructor(target: () => Target, asker: Asker) {
    this.#target = target
    this.#asker = asker
  }

  async acquire(options: AcquireOptions = {}): Promise<Grant> {
    return present(await this.ask('wait', false, options), 'the grant')
  }

  /** A grant if one is to be had now, without passing anyone who waits. */
  tryAcquire(options: Pick<AcquireOptions, 'label'> = {}): Promise<Grant | undefined> {
    return this.ask('try', false, options)
  }

  /** Finishes the action when `work` returns, and aborts it when `work` throws. Rejects if the grant was lost meanwhile. */
  async run<T>(work: (grant: Grant) => T | Promise<T>, options: AcquireOptions = {}): Promise<T> {
    if (typeof work !== 'function') throw new PetrelError('INVALID', 'run takes a function, and then its options')
    const grant = present(await this.ask('wait', false, options), 'the grant')
    let result: T
    try {
      result = await work(grant)
    } catch (error) {
      // The work's own error is the one that its caller needs. An abort that fails ends with the lease.
      await grant.abort().catch(() => undefined)
      throw error
    }
    if (!(await grant.release())) throw present(grant.lost, 'the reason for the loss')
    return result
  }

  /** @internal */
  protected async ask(mode: 'wait' | 'try', fire: boolean, options: AcquireOptions): Promise<HeldGrant | undefined> {
    checkOptions(options, ['timeout', 'signal', 'label'], 'request')
    const { timeout, signal } = options
    if (signal !== undefined && !(signal instanceof AbortSignal)) {
      throw new PetrelError('INVALID', 'signal: expected an AbortSignal')
    }
    const timeoutMs = timeout === undefined ? undefined : checkDuration(timeout, 'timeout')
    const label = options.label === undefined ? undefined : checkName(options.label, 'label')
    const operation = { type: 'request', target: this.#target(), mode, fire: fire || undefined, label } as const
    return this.#asker((under) => {
      signal?.throwIfAborted()
      return request({ operation, timeoutMs, signal, ...under })
    })
  }
}

export class Action extends Holdable {
  /** Waits its turn, then starts and finishes the action in one step. */
  async fire(options: AcquireOptions = {}): Promise<{ fence: number }> {
    return { fence: present(await this.ask('wait', true, options), 'the grant').fence }
  }
}
