import { PetrelError } from '../../src/api/errors.js'
import type { Client, ErrorCode, Grant, Holdable, WaitOptions } from '../../src/client/index.js'
import type { Prng } from '../random.js'
import type { GrantChecks } from './checks/grants.js'
import type { ClientHost } from './client-host.js'
import type { Trace } from './trace.js'
import { check, Violation } from './violation.js'

/**
 * Any call may fail with the errors in the first list. The errors in the second list are allowed only in runs with
 * outages.
 */
const EVERYDAY_ERRORS: ErrorCode[] = ['TIMEOUT', 'CLOSED']
const OUTAGE_ERRORS: ErrorCode[] = ['UNAVAILABLE', 'OUTCOME_UNKNOWN', 'LEASE_LOST']
const WITHDRAWN = new PetrelError('CLOSED', 'the caller withdrew the request')

export type Outcome<T> = { ok: true; value: T } | { ok: false; code: ErrorCode }

interface HoldOptions {
  mayWaitForEver?: boolean
  refusals?: ErrorCode[]
  forMs?: number
}

/** The parts of the run that a simulated user depends on. */
export interface SimUserContext {
  prng: Prng
  trace: Trace
  restMs: number
  ttlMs: number
  grants: GrantChecks
  /** Whether this run's faults can cause outages, which excuse a failed call. */
  outages: boolean
  /**
   * Partitions the client from every node until the condition holds. Returns false if that fault is not allowed right
   * now.
   */
  cutOff(until: () => boolean): boolean
  /** Returns whether the client is pinned to a node that is no longer a member. */
  isStranded(): boolean
  fail(error: unknown): void
}

/** A simulated program that uses one client. It offers the checked and traced calls that the workloads share. */
export class SimUser {
  readonly name: string
  readonly prng: Prng
  /** When the program started, on its own clock. */
  readonly startedAt: number
  private requests = 0

  /** A process that replaces another gets the same slot number. */
  constructor(
    readonly clientSlot: number,
    readonly host: ClientHost,
    readonly client: Client,
    private readonly context: SimUserContext,
  ) {
    this.name = `c${host.number}`
    this.prng = context.prng
    this.startedAt = host.clock.now()
  }

  get ttlMs(): number {
    return this.context.ttlMs
  }

  get running(): boolean {
    return this.host.clock.running
  }

  get isStranded(): boolean {
    return this.context.isStranded()
  }

  cutOff(until: () => boolean): boolean {
    return this.context.cutOff(until)
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.host.clock.after(ms, resolve))
  }

  /**
   * Fails the run if the error is a violation. Checks inside a handler need this, because the library catches their
   * errors.
   */
  rethrowViolation(error: unknown): void {
    if (error instanceof Violation) this.context.fail(error)
  }

  /**
   * Awaits a call, traces its outcome, and checks that any error is allowed. `refusals` lists the error codes that are
   * correct for this call even without faults.
   */
  async call<T>(what: string, pending: Promise<T>, refusals: ErrorCode[] = []): Promise<Outcome<T>> {
    const { trace, outages } = this.context
    try {
      const value = await pending
      trace.add(`${this.name} ${what}: ok`)
      return { ok: true, value }
    } catch (error) {
      if (error instanceof Violation) throw error
      const expected =
        error instanceof PetrelError && [...EVERYDAY_ERRORS, ...OUTAGE_ERRORS, ...refusals].includes(error.code)
      check(expected, 'a call fails only as documented', () => `${this.name} ${what}: ${String(error)}`)
      check(
        outages || !OUTAGE_ERRORS.includes(error.code),
        'failover fails no call',
        () => `${this.name} ${what}: ${String(error)}`,
      )
      trace.add(`${this.name} ${what}: ${error.code}`)
      return { ok: false, code: error.code }
    }
  }

  /** Works like `call` for a call that may be granted a fence, and also checks that fences rise. */
  async grantOf<T extends { fence: number } | undefined>(
    what: string,
    ask: () => Promise<T>,
    refusals?: ErrorCode[],
  ): Promise<Outcome<T>> {
    const { grants } = this.context
    const floor = grants.highestFence
    const outcome = await this.call(what, ask(), refusals)
    if (outcome.ok && outcome.value) grants.received(outcome.value.fence, floor)
    return outcome
  }

  /**
   * Picks random options for a wait. Some waits are so short that they end while the request or its grant is in flight.
   */
  waitOptions(mayWaitForEver = false): WaitOptions {
    const { prng } = this
    const label = this.nextLabel()
    if (mayWaitForEver && prng.chance(0.3)) return { label }
    const ms = Math.ceil(prng.chance(0.5) ? prng.scale(1, 500) : prng.between(500, 5000))
    if (prng.chance(0.8)) return { label, timeout: ms }
    const controller = new AbortController()
    this.host.clock.after(ms, () => controller.abort(WITHDRAWN))
    return { label, signal: controller.signal }
  }

  /** Acquires the target, holds it for a while, and releases or aborts it. Resolves to whether it was granted. */
  async hold(session: string, action: string, target: Holdable, options: HoldOptions = {}): Promise<boolean> {
    const outcome = await this.ask(session, action, target, options)
    if (!outcome.ok || !outcome.value) return false
    await this.keep(session, action, outcome.value, options.forMs)
    await this.end(session, outcome.value, this.prng.chance(0.8) ? 'release' : 'abort')
    return true
  }

  ask(
    session: string,
    action: string,
    target: Holdable,
    options: HoldOptions = {},
  ): Promise<Outcome<Grant | undefined>> {
    const ask = (): Promise<Grant | undefined> =>
      this.prng.chance(0.15)
        ? target.tryAcquire({ label: this.nextLabel() })
        : target.acquire(this.waitOptions(options.mayWaitForEver))
    return this.grantOf(`ask ${session} ${action}`, ask, options.refusals)
  }

  /**
   * Relies on the grant for a while. During that time the checks require that it is really held, unless its signal has
   * aborted.
   */
  async keep(session: string, action: string, grant: Pick<Grant, 'fence' | 'signal'>, forMs?: number): Promise<void> {
    const { prng, grants, restMs } = this.context
    const stopRelying = grants.relyOn(this, session, action, grant)
    await this.sleep(forMs ?? prng.scale(1, restMs * (prng.chance(0.2) ? 6 : 1)))
    stopRelying()
  }

  /** Releases or aborts the grant. The outcome's value is false if the grant had already been lost. */
  async end(session: string, grant: Grant, how: 'release' | 'abort'): Promise<Outcome<boolean>> {
    const outcome = await this.call(`${how} ${grant.fence}`, grant[how]())
    if (outcome.ok && outcome.value) this.context.grants.ended(this, session, grant.fence)
    return outcome
  }

  private nextLabel(): string {
    return `${this.name}.${++this.requests}`
  }
}
