import { PetrelError } from '../../api/errors.js'
import type { Lease } from '../lease/lease.js'
import type { Lifetime } from '../lease/lifetime.js'
import { NeverSent } from '../lease/pipeline.js'

/** The permission for one running action. */
export interface Grant extends AsyncDisposable {
  /** Above every fence issued before it. Pass it to the resource that you guard, so that it can refuse older ones. */
  readonly fence: number
  /** Aborts when the grant is lost. In a running process, that is before the cluster can hand the tokens on. */
  readonly signal: AbortSignal
  /** Finishes the action. If the grant had been lost or revoked, it resolves to false at once, and lets the tokens go. */
  release(): Promise<boolean>
  /** Ends the action as its `onAbort` says. Resolves like `release`. */
  abort(): Promise<boolean>
}

export class HeldGrant implements Grant {
  lost: PetrelError | undefined
  private controller: AbortController | undefined
  private ending: Promise<boolean> | undefined
  private readonly cleanUps: (() => void)[] = []
  /** The cluster has it, and has not been asked to end it. */
  private outstanding: boolean

  /** An action that is `done` finished as it started, so there is nothing to lose or to give back. */
  constructor(
    readonly fence: number,
    done: boolean,
    private readonly request: number,
    private readonly lease: Lease,
    owners: Lifetime[],
  ) {
    this.outstanding = !done
    if (done) this.ending = Promise.resolve(true)
    else {
      // A revoked grant goes back only when its holder ends it, which says that the work has stopped.
      this.cleanUps.push(lease.watchRecall(request, (reason) => this.lose(reason)))
      for (const owner of owners) this.cleanUps.push(owner.watch((reason) => this.onOwnerEnded(reason)))
    }
  }

  /** Made on first use: most grants are never asked for one, and it costs more than the rest of the grant. */
  get signal(): AbortSignal {
    this.lease.isAlive()
    this.controller ??= new AbortController()
    if (this.lost) this.controller.abort(this.lost)
    return this.controller.signal
  }

  // Bound, so that they still work when a caller takes them out of the grant.
  readonly release = (): Promise<boolean> => (this.ending ??= this.end('finish'))
  readonly abort = (): Promise<boolean> => (this.ending ??= this.end('abort'))

  /** For a grant under which no work has begun: all goes back to how it was, whatever `onAbort` says. */
  decline(): Promise<boolean> {
    return (this.ending ??= this.cancel())
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.release()
  }

  /** Says until when the grant is certain, on the client's clock, now and after each renewal, until the returned function is called. */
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
    this.controller?.abort(this.lost)
  }

  private onOwnerEnded(reason: PetrelError): void {
    this.lose(reason)
    this.abortIfOutstanding()
  }

  private abortIfOutstanding(): void {
    if (this.stopWatching() && !this.lease.lifetime.reason)
      this.lease.post({ type: 'end', request: this.request, as: 'abort' })
  }

  /** Returns whether it was still outstanding. */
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
      const reply = await this.lease.call({ type: 'end', request: this.request, as })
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
