import type { PetrelError } from '../../api/errors.js'

/** A request or a message that has no outcome yet. */
export interface Wait {
  onAnnounced?(fence: number, done: boolean): void
  onAdmitted?(): void
  onRecalled?(reason: PetrelError): void
  onOwnerEnded(reason: PetrelError): void
  /**
   * Puts its `cancel` ahead of whatever is submitted next. It may have been granted already, and leaving or closing
   * would treat that grant as work that has begun.
   */
  withdrawNow(reason: PetrelError): void
}

/** The span of a lease or an enrolment. What depends on it watches for its end. */
export class Lifetime {
  reason: PetrelError | undefined
  readonly waits = new Set<Wait>()
  private readonly watchers = new Set<(reason: PetrelError) => void>()

  get watched(): boolean {
    return this.watchers.size > 0
  }

  /** Returns a function that stops watching. */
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
