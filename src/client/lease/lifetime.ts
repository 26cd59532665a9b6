import type { PetrelError } from '../../api/errors.js'
import type { Spending } from '../../api/grant-age.js'

/** A request or a message that is still waiting for its outcome. */
export interface Wait {
  /** The cluster has granted the request. `done` means that the action finished as it started. */
  onAnnounced?(fence: number, done: boolean, spending?: Spending): void
  /** The cluster has admitted a message that was waiting for room. */
  onAdmitted?(): void
  onRecalled?(reason: PetrelError): void
  /** The lease or the enrolment that the wait depends on has ended. */
  onOwnerEnded(reason: PetrelError): void
  /**
   * Submits the wait's `cancel` at once, ahead of a `leave` or a `close`. Otherwise:
   * 1. The cluster grants the request, and the client has not heard of it yet.
   * 2. The `leave` or `close` arrives first, and ends the grant as work that has begun.
   * 3. The action's `onAbort` finishes or parks work that never ran.
   */
  withdrawNow(reason: PetrelError): void
}

/** The lifetime of a lease, an enrolment or a group membership. Whatever depends on one watches for its end. */
export class Lifetime {
  /** Why the lifetime has ended, or undefined while it lasts. */
  reason: PetrelError | undefined
  readonly waits = new Set<Wait>()
  private readonly watchers = new Set<(reason: PetrelError) => void>()

  get watched(): boolean {
    return this.watchers.size > 0
  }

  /** Calls the watcher when the lifetime ends, or at once if it has ended. Returns a function that stops watching. */
  watch(watcher: (reason: PetrelError) => void): () => void {
    if (this.reason) watcher(this.reason)
    else this.watchers.add(watcher)
    return () => this.watchers.delete(watcher)
  }

  end(reason: PetrelError): void {
    if (this.reason) return
    this.reason = reason
    for (const watcher of this.watchers) watcher(reason)
    this.watchers.clear()
  }
}
