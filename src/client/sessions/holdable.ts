import type { Target } from '../../api/commands.js'
import { encodeLeaderValue } from '../../api/elections.js'
import { PetrelError } from '../../api/errors.js'
import { type FairOption, fairOptionSchema, requestPrioritySchema, toFairShare } from '../../api/fair-shares.js'
import { LIMITS } from '../../api/limits.js'
import { checkNewNames } from '../../api/new-names.js'
import { validate } from '../../api/validate.js'
import { assertDefined } from '../../base/assert.js'
import type { Duration } from '../../base/duration.js'
import { checkCount, checkDuration, checkName, checkOptions, checkSignal } from '../arguments.js'
import type { ClientContext } from '../context.js'
import type { Lease } from '../lease/lease.js'
import type { Lifetime } from '../lease/lifetime.js'
import type { CallChains } from '../platform.js'
import { traceRequest } from '../tracing/request-spans.js'
import type { Grant, HeldGrant } from './grant.js'
import { SharedHold } from './reentrancy.js'
import { request } from './request.js'
import { WaitLimits } from './wait-limits.js'

/** The options of any call that may have to wait for its turn. */
export interface WaitOptions {
  /**
   * How long to wait before the call fails with `TIMEOUT`. By default, the wait lasts as long as the client's lease.
   */
  timeout?: Duration
  /**
   * Aborting this signal withdraws the request, which then rejects with the signal's reason. It has no effect once you
   * hold the grant.
   */
  signal?: AbortSignal
  /** A name for the request, which is shown to anyone who looks at the session or is blocked by the request. */
  label?: string
  /**
   * The key on whose behalf the request is made, such as a tenant's id. Keys that wait for the same thing take turns,
   * in proportion to their weights. A weight is a whole number from 1 to 1,000, and is 1 by default.
   */
  fair?: FairOption
  /** A whole number that is added to the priority of the action. Waiters with a higher priority are served first. */
  priority?: number
  /**
   * Makes this request replace an earlier one that has the same key and still waits for the same things. The earlier
   * request fails with `SUPERSEDED`. A request that has been granted is never affected.
   */
  supersede?: string
}

/** The options of `acquire`, `tryAcquire` and `run`. */
export interface AcquireOptions extends WaitOptions {
  /** How many of a semaphore's permits to take at once. Within `all`, give `count` to `semaphore` instead. */
  count?: number
  /**
   * Makes the grant stay held when this client closes or dies. To get it back, with the same fence, acquire the same
   * things under the same owner. Let only one process at a time use an owner's name.
   */
  owner?: string
  /**
   * The fence of a parked grant. Instead of waiting, the request takes over the actions that it names, under a new
   * fence.
   */
  adopt?: number
  /** What an election's `leader` and `observe` report while this request leads: plain JSON of at most 4 KiB. */
  value?: unknown
}

/** One thing that a request names. */
export interface TargetSource {
  /**
   * Builds the target, and checks the caller's arguments. The check happens here so that a bad argument rejects the
   * request's promise.
   */
  target(): Target
  /** Returns the lease and the enrolment that a participant's action depends on, and throws if either has ended. */
  enrolment?(): { lease: Lease; lifetime: Lifetime }
  /** Is set for a re-entrant lock. */
  reentrant?: { name: string; chains: CallChains }
}

const OPTIONS = ['timeout', 'signal', 'label', 'count', 'owner', 'adopt', 'fair', 'priority', 'supersede', 'value']

/**
 * Something that can be held: a lock, permits of a semaphore, an action of a session, or several of these at once. Each
 * call gets a grant of its own, so two tasks that share a client exclude each other. A lock is re-entrant only if
 * you ask for that.
 */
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
        throw new PetrelError(
          'INVALID',
          'all takes a list of one or more locks, semaphores, rates or actions of this client',
        )
      }
      const sources = ours.flatMap((one) => one.#sources())
      if (sources.length <= LIMITS.targets) return sources
      throw new PetrelError('LIMIT', `one request may name at most ${LIMITS.targets} things`)
    })
  }

  /** Waits for its turn and returns a grant, which you must end with `release` or `abort`. */
  async acquire(options: AcquireOptions = {}): Promise<Grant> {
    return assertDefined(await this.sendRequest('wait', false, options), 'the grant')
  }

  /** Returns a grant, or undefined if the request would have to wait. It never overtakes a request that is waiting. */
  async tryAcquire(options: Omit<AcquireOptions, 'timeout' | 'signal'> = {}): Promise<Grant | undefined> {
    return this.sendRequest('try', false, options)
  }

  /**
   * Acquires a grant, calls `work` with it, and resolves with the result. The action is finished if `work` returns, and
   * aborted if `work` throws. The call rejects if the grant was lost while `work` ran.
   */
  async run<T>(work: (grant: Grant) => T | Promise<T>, options: AcquireOptions = {}): Promise<T> {
    if (typeof work !== 'function') throw new PetrelError('INVALID', 'run takes a function, and then its options')
    const sources = this.#sources()
    const chains = sources.find(({ reentrant }) => reentrant)?.reentrant?.chains
    const locks = chains ? sources.flatMap(({ reentrant }) => reentrant?.name ?? []) : []
    const enclosing = chains && SharedHold.enclosing(chains, this.#context, locks, sources.length)
    if (enclosing) {
      checkOptions(options, OPTIONS, 'request')
      checkSignal(options.signal)?.throwIfAborted()
      return enclosing.runNested(work)
    }
    const grant = assertDefined(await this.sendRequest('wait', false, options, sources), 'the grant')
    const hold = () => (chains ? new SharedHold(chains, this.#context, locks, grant).runOuter(work) : work(grant))
    let result: T
    try {
      result = await this.#context.runHandler(() => (grant.span ? grant.span.activate(hold) : hold()))
    } catch (error) {
      grant.span?.fail(error)
      // The caller needs the error of `work`, so a failed abort is ignored. The grant then ends with the lease.
      await grant.abort().catch(() => undefined)
      throw error
    }
    if (!(await grant.release())) throw assertDefined(grant.lost, 'the reason for the loss')
    return result
  }

  /** Waits for its turn, and then starts and finishes the action in one step. There is no grant to release. */
  async fire(options: WaitOptions = {}): Promise<{ fence: number }> {
    return { fence: assertDefined(await this.sendRequest('wait', true, options), 'the grant').fence }
  }

  /** This method throws on bad arguments. Its callers are async, which turns the error into a rejection. */
  private sendRequest(
    mode: 'wait' | 'try',
    fire: boolean,
    options: AcquireOptions,
    sources = this.#sources(),
  ): Promise<HeldGrant | undefined> {
    checkOptions(options, OPTIONS, 'request')
    const { timeout } = options
    const signal = checkSignal(options.signal)
    const timeoutMs = timeout === undefined ? undefined : checkDuration(timeout, 'timeout')
    const label = options.label === undefined ? undefined : checkName(options.label, 'label')
    const owner = options.owner === undefined ? undefined : checkName(options.owner, 'owner')
    const adopt = options.adopt === undefined ? undefined : checkCount(options.adopt, 'adopt', Number.MAX_SAFE_INTEGER)
    const order = orderOf(options)
    const targets = withCount(
      sources.map((source) => source.target()),
      options.count,
    )
    const operation = {
      type: 'request',
      targets,
      mode,
      fire: fire || undefined,
      label,
      owner,
      adopt,
      value: encodeLeaderValue(options.value),
      ...order,
    } as const
    const limits = new WaitLimits(this.#context, signal, timeoutMs)
    const send = (lease: Lease, enrolments: Lifetime[], beganAt: number): Promise<HeldGrant | undefined> => {
      signal?.throwIfAborted()
      return this.#context.trackWait(
        request({ operation, timeoutMs: limits.remainingMs, signal, lease, enrolments, beganAt }),
        'a request for a grant',
      )
    }
    const start = (): Promise<HeldGrant | undefined> => {
      if (!sources.some((source) => 'enrolment' in source))
        return this.#context.withLease((lease, beganAt) => send(lease, [], beganAt))
      // Only one lease of a client is alive at a time, so enrolments that have not ended share theirs.
      const enrolments = sources.flatMap((source) => source.enrolment?.() ?? [])
      const lifetimes = [...new Set(enrolments.map(({ lifetime }) => lifetime))]
      return send(assertDefined(enrolments[0], 'an enrolment').lease, lifetimes, this.#context.clock.now())
    }
    const checkNames = () => checkNewNames(operation, (query) => this.#context.query(query))
    const startIfSupported = () =>
      limits.apply(() => this.#context.confirmVersionFor(operation))?.then(start) ?? start()
    const checkAndStart = () => limits.apply(checkNames)?.then(startIfSupported) ?? startIfSupported()
    const client = this.#context.options
    return client.tracing.isOn ? traceRequest(client, operation, signal, checkAndStart) : checkAndStart()
  }
}

/** An action of a session. */
export type Action = Holdable

/** Checks the options that decide the request's place among the waiters. */
function orderOf({ fair, priority, supersede }: WaitOptions) {
  return {
    fair: fair === undefined ? undefined : toFairShare(validate(fairOptionSchema, fair, 'fair')),
    priority: priority === undefined ? undefined : validate(requestPrioritySchema, priority, 'priority'),
    supersede: supersede === undefined ? undefined : checkName(supersede, 'supersede'),
  }
}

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
