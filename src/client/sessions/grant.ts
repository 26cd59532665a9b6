import type { OperationOf, Target } from '../../api/commands.js'
import { PetrelError, quote } from '../../api/errors.js'
import { type Charge, chargeSchema } from '../../api/rates.js'
import { validate } from '../../api/validate.js'
import type { Lease } from '../lease/lease.js'
import type { Lifetime } from '../lease/lifetime.js'
import { NeverSent } from '../lease/pipeline.js'
import type { OpenSpan } from '../tracing/tracing.js'

/**
 * The cluster's permission to hold something, such as a lock, or to run an action. End it with `release` or `abort`.
 *
 * `await using` calls `release`, even if the block throws. Use `run` where finishing and aborting differ.
 */
export interface Grant extends AsyncDisposable {
  /**
   * A number that is higher than every fence issued before it. Pass it to the resource that you guard, and have the
   * resource refuse a fence lower than one that it has seen. Only the fence protects against a process that is paused.
   */
  readonly fence: number
  /** How long the request waited in the queue, in milliseconds by this client's clock. It is 0 if it never queued. */
  readonly waited: number
  /**
   * Aborts when the grant is revoked or is lost with its lease. Stop your work then, and end the grant. In a running
   * process, the signal aborts before the cluster can give the tokens to anybody else.
   */
  readonly signal: AbortSignal
  /**
   * Finishes the action, which says that the work was done, and resolves to true. If the grant had already been lost or
   * revoked, it lets the tokens go and resolves to false at once. Only the first `release` or `abort` has an effect.
   */
  release(): Promise<boolean>
  /**
   * Aborts the action, whose `onAbort` then decides what happens to its tokens. For a lock or a semaphore, this is the
   * same as `release`. Resolves to true, or to false if the grant had already been lost or revoked.
   */
  abort(): Promise<boolean>
  /**
   * Sets what the work has really cost one of the grant's rates. The figure is sent when the grant is released or
   * aborted, and replaces the request's `cost`. A lower figure refunds the difference, and a higher one is a debt that
   * later requests wait out. If you call this twice for one rate, the later figure counts.
   */
  charge(rate: string, cost: number): void
}

/** The implementation of `Grant`. Its other public members are for the library and for `petrel exec`. */
export class HeldGrant implements Grant {
  lost: PetrelError | undefined
  waited = 0
  /** For a grant that spends from a rate, a time on the client's clock before which its period had not begun. */
  spentAfter: number | undefined
  /** The span of the hold, if the program records traces. */
  span: OpenSpan | undefined
  private outlastsClient = false
  private controller: AbortController | undefined
  private ending: Promise<boolean> | undefined
  private readonly cleanUps: (() => void)[] = []
  /** Whether the cluster still has the grant and has not been asked to end it. */
  private outstanding: boolean
  private charges: Charge[] | undefined

  /** An action that is `done` finished as it started, so there is nothing to lose or to give back. */
  constructor(
    readonly fence: number,
    done: boolean,
    private readonly request: number,
    private readonly lease: Lease,
    owners: Lifetime[],
    private readonly targets: readonly Target[],
  ) {
    this.outstanding = !done
    if (done) this.ending = Promise.resolve(true)
    else {
      // A recall only aborts the signal. The tokens go back when the holder ends the grant, which shows that the work
      // has stopped.
      this.cleanUps.push(lease.watchRecall(request, (reason) => this.lose(reason)))
      for (const owner of owners) this.cleanUps.push(owner.watch((reason) => this.onOwnerEnded(reason)))
    }
  }

  /**
   * The signal is created on first use, since most callers never read it and it costs more than the rest of the grant.
   */
  get signal(): AbortSignal {
    this.lease.isAlive()
    this.controller ??= new AbortController()
    if (this.lost) this.controller.abort(this.lost)
    return this.controller.signal
  }

  // These are arrow functions, so that they still work when a caller destructures the grant.
  readonly release = (): Promise<boolean> => (this.ending ??= this.endSpanAfter(this.end('finish'), 'finished'))
  readonly abort = (): Promise<boolean> => (this.ending ??= this.endSpanAfter(this.end('abort'), 'aborted'))
  readonly charge = (rate: string, cost: number): void =>
    this.addCharge(validate(chargeSchema, { rate, cost }, 'charge'))

  /** Gives back a grant under which no work has begun. The action is rolled back, whatever its `onAbort` says. */
  decline(): Promise<boolean> {
    return (this.ending ??= this.endSpanAfter(this.cancel(), 'aborted'))
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.release()
  }

  /**
   * Tells the listener until when the grant is certain, on the client's clock: once now, and again after each renewal.
   * Returns a function that stops the reports.
   */
  watchDeadline(listener: (at: number) => void): () => void {
    const report = (): void => listener(this.lease.endsAt)
    report()
    this.lease.renewalWatchers.add(report)
    return () => this.lease.renewalWatchers.delete(report)
  }

  toJSON(): { fence: number } {
    return { fence: this.fence }
  }

  /** Aborts the signal. The tokens stay until the grant is ended. */
  lose(reason: PetrelError): void {
    this.lost ??= reason
    this.span?.fail(this.lost)
    this.controller?.abort(this.lost)
  }

  /** Records the hold in the span that `begin` returns. A grant that has an owner `outlastsClient`. */
  trace(begin: () => OpenSpan | undefined, outlastsClient: boolean): void {
    if (this.ending) return
    this.span = begin()
    this.outlastsClient = outlastsClient
    if (this.lost) this.span?.fail(this.lost)
    if (!this.outstanding) this.span?.end({ 'petrel.outcome': 'lost' })
  }

  private endSpanAfter(ending: Promise<boolean>, outcome: 'finished' | 'aborted'): Promise<boolean> {
    const { span } = this
    if (!span) return ending
    const end = (error: unknown): void => {
      if (error) span.fail(error)
      span.end({ 'petrel.outcome': this.lost ? 'lost' : error ? 'unknown' : outcome })
    }
    ending.then(() => end(this.lost), end)
    return ending
  }

  private addCharge(charge: Charge): void {
    const rates = this.targets.flatMap((target) => ('recipe' in target && target.recipe === 'rate' ? target.name : []))
    if (!rates.includes(charge.rate)) {
      const spent = rates.length > 0 ? `its rates are ${rates.map((name) => quote(name)).join(', ')}` : 'it has no rate'
      throw new PetrelError('INVALID', `charge: the grant did not spend from the rate ${quote(charge.rate)}; ${spent}`)
    }
    if (this.ending) throw new PetrelError('INVALID', 'charge: the grant has ended, so charge before you release it')
    this.charges = [...(this.charges ?? []).filter(({ rate }) => rate !== charge.rate), charge]
  }

  private endOperation(as: 'finish' | 'abort'): OperationOf<'end'> {
    return { type: 'end', request: this.request, as, charges: this.charges }
  }

  private onOwnerEnded(reason: PetrelError): void {
    if (this.outlastsClient && reason.code === 'CLOSED' && !this.lost) this.span?.end({ 'petrel.outcome': 'parked' })
    this.lose(reason)
    this.abortIfOutstanding()
    // The span ends here, because a program need not release a grant that it has lost.
    this.span?.end({ 'petrel.outcome': 'lost' })
  }

  private abortIfOutstanding(): void {
    if (this.stopWatching() && !this.lease.lifetime.reason) this.lease.post(this.endOperation('abort'))
  }

  /** Removes the grant's listeners, and returns whether the grant was still outstanding. */
  private stopWatching(): boolean {
    const { outstanding } = this
    this.outstanding = false
    for (let cleanUp; (cleanUp = this.cleanUps.pop());) cleanUp()
    return outstanding
  }

  private async cancel(): Promise<boolean> {
    if (!this.lease.isAlive() || !this.stopWatching()) return false
    await this.lease.call({ type: 'cancel', request: this.request })
    return !this.lost
  }

  private async end(as: 'finish' | 'abort'): Promise<boolean> {
    if (!this.lease.isAlive() || this.lost) {
      this.abortIfOutstanding()
      return false
    }
    this.stopWatching()
    try {
      const reply = await this.lease.call(this.endOperation(as))
      if (reply.status === 'ok') return true
      this.lost = new PetrelError('CLOSED', 'the participant had left')
    } catch (error) {
      if (error instanceof NeverSent) this.lost = this.lease.lifetime.reason
      else if (error instanceof PetrelError && error.code === 'REVOKED') this.lost = error
      else throw error
    }
    return false
  }
}
