import type { Target } from '../../api/commands.js'
import { PetrelError } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { checkNewNames } from '../../api/new-names.js'
import { assertDefined } from '../../base/assert.js'
import type { Duration } from '../../base/duration.js'
import { checkCount, checkDuration, checkName, checkOptions, checkSignal } from '../arguments.js'
import type { ClientContext } from '../context.js'
import type { Lease } from '../lease/lease.js'
import type { Lifetime } from '../lease/lifetime.js'
import type { Grant, HeldGrant } from './grant.js'
import { request } from './request.js'

export interface WaitOptions {
  /** How long to wait in the queue. Without it, the wait lasts as long as the lease. */
  timeout?: Duration
  /** Withdraws the request. It has no effect on a grant. */
  signal?: AbortSignal
  /** Shown beside the request to whoever looks at the session or is blocked by it. */
  label?: string
}

export interface AcquireOptions extends WaitOptions {
  /** How many of a semaphore's permits to take at once. */
  count?: number
  /** Makes a hold that outlives the process. Acquiring the same things again under this name takes it over. */
  owner?: string
  /** Takes over the parked grant with this fence, under a new fence, in place of waiting. */
  adopt?: number
}

/** One thing that a request names. */
export interface TargetSource {
  /** Checks the caller's arguments, so that a bad one rejects the request and does not throw before it. */
  target(): Target
  /** For a participant's action: the lease and the enrolment that it depends on. It throws once either has ended. */
  enrolment?(): { lease: Lease; lifetime: Lifetime }
}

const OPTIONS = ['timeout', 'signal', 'label', 'count', 'owner', 'adopt']

/** Something that can be held: a recipe, an action of a session, or several at once. Each call gets a grant of its own. */
export class Holdable {
  readonly #context: ClientContext
  readonly #sources: () => TargetSource[]

  /** @internal */
  constructor(context: ClientContext, sources: () => TargetSource[]) {
    this.#context = context
    this.#sources = sources
  }

  /** @internal */
  static all(context: ClientContext, holdables: readonly Holdable[]): Holdable {
    const list: unknown[] = Array.isArray(holdables) ? [...(holdables as unknown[])] : []
    return new Holdable(context, () => {
      const ours = list.filter((one) => one instanceof Holdable).filter((one) => one.#context === context)
      if (list.length === 0 || ours.length < list.length) {
        throw new PetrelError('INVALID', 'all takes a list of one or more locks, semaphores or actions of this client')
      }
      const sources = ours.flatMap((one) => one.#sources())
      if (sources.length <= LIMITS.targets) return sources
      throw new PetrelError('LIMIT', `one request may name at most ${LIMITS.targets} things`)
    })
  }

  async acquire(options: AcquireOptions = {}): Promise<Grant> {
    return assertDefined(await this.sendRequest('wait', false, options), 'the grant')
  }

  /** A grant if one is to be had now, without passing anyone who waits. */
  async tryAcquire(options: Omit<AcquireOptions, 'timeout' | 'signal'> = {}): Promise<Grant | undefined> {
    return this.sendRequest('try', false, options)
  }

  /** Finishes the action when `work` returns, and aborts it when `work` throws. Rejects if the grant was lost meanwhile. */
  async run<T>(work: (grant: Grant) => T | Promise<T>, options: AcquireOptions = {}): Promise<T> {
    if (typeof work !== 'function') throw new PetrelError('INVALID', 'run takes a function, and then its options')
    const grant = assertDefined(await this.sendRequest('wait', false, options), 'the grant')
    let result: T
    try {
      result = await work(grant)
    } catch (error) {
      // The work's own error is the one that its caller needs. An abort that fails ends with the lease.
      await grant.abort().catch(() => undefined)
      throw error
    }
    if (!(await grant.release())) throw assertDefined(grant.lost, 'the reason for the loss')
    return result
  }

  /** Waits its turn, then starts and finishes in one step. */
  async fire(options: WaitOptions = {}): Promise<{ fence: number }> {
    return { fence: assertDefined(await this.sendRequest('wait', true, options), 'the grant').fence }
  }

  /** It throws on bad arguments, so its callers are async. */
  private sendRequest(mode: 'wait' | 'try', fire: boolean, options: AcquireOptions): Promise<HeldGrant | undefined> {
    checkOptions(options, OPTIONS, 'request')
    const { timeout } = options
    const signal = checkSignal(options.signal)
    const timeoutMs = timeout === undefined ? undefined : checkDuration(timeout, 'timeout')
    const label = options.label === undefined ? undefined : checkName(options.label, 'label')
    const owner = options.owner === undefined ? undefined : checkName(options.owner, 'owner')
    const adopt = options.adopt === undefined ? undefined : checkCount(options.adopt, 'adopt', Number.MAX_SAFE_INTEGER)
    const sources = this.#sources()
    const targets = withCount(
      sources.map((source) => source.target()),
      options.count,
    )
    const operation = { type: 'request', targets, mode, fire: fire || undefined, label, owner, adopt } as const
    const send = (lease: Lease, enrolments: Lifetime[], beganAt: number): Promise<HeldGrant | undefined> => {
      signal?.throwIfAborted()
      return request({ operation, timeoutMs, signal, lease, enrolments, beganAt })
    }
    const start = (): Promise<HeldGrant | undefined> => {
      if (!sources.some((source) => 'enrolment' in source))
        return this.#context.withLease((lease, beganAt) => send(lease, [], beganAt))
      // Only one lease of a client is alive at a time, so enrolments that have not ended share theirs.
      const enrolments = sources.flatMap((source) => source.enrolment?.() ?? [])
      const lifetimes = [...new Set(enrolments.map(({ lifetime }) => lifetime))]
      return send(assertDefined(enrolments[0], 'an enrolment').lease, lifetimes, this.#context.clock.now())
    }
    return checkNewNames(operation, (query) => this.#context.query(query))?.then(start) ?? start()
  }
}

/** An action of a session. */
export type Action = Holdable

function withCount(targets: Target[], count: unknown): Target[] {
  if (count === undefined) return targets
  const [only] = targets
  if (targets.length === 1 && only && 'recipe' in only && only.recipe === 'semaphore') {
    return [{ ...only, count: checkCount(count, 'count', LIMITS.initialTokens) }]
  }
  throw new PetrelError(
    'INVALID',
    'count: only a semaphore takes one; within all, write semaphore(name, { permits, count })',
  )
}
