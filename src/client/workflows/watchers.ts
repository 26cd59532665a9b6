import { type PetrelError, toFailure } from '../../api/errors.js'
import type { WorkflowNotification, WatchKey } from '../../api/runs.js'
import { getOrAdd } from '../../base/collections.js'
import type { Connection } from '../connection/connection.js'

type Listener = (notification: WorkflowNotification) => void

/** The runs and worklists that a client follows, on whichever node it is. It needs no lease. */
export class WorkflowWatchers {
  private readonly bySubject = new Map<WatchKey, Set<Listener>>()

  constructor(private readonly connection: Connection) {}

  /** Returns a function that stops it. */
  add(subject: WatchKey, listener: Listener): () => void {
    const listeners = getOrAdd(this.bySubject, subject, () => new Set<Listener>()).add(listener)
    this.connection.node?.send({ type: 'follow', subject })
    return () => {
      if (!listeners.delete(listener) || listeners.size > 0 || this.bySubject.get(subject) !== listeners) return
      this.bySubject.delete(subject)
      this.connection.node?.send({ type: 'unfollow', subject })
    }
  }

  onNotification(notification: WorkflowNotification): void {
    const listeners = this.bySubject.get(notification.subject)
    // The node has stopped too.
    if (notification.result ?? notification.error) this.bySubject.delete(notification.subject)
    for (const listener of listeners ?? []) listener(notification)
  }

  onMoved(): void {
    for (const subject of this.bySubject.keys()) this.connection.node?.send({ type: 'follow', subject })
  }

  failAll(reason: PetrelError): void {
    for (const subject of this.bySubject.keys())
      this.onNotification({ type: 'bulletin', subject, error: toFailure(reason) })
  }
}
