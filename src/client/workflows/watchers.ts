import { type PetrelError, toFailure } from '../../api/errors.js'
import type { WatchKey, WorkflowNotification } from '../../api/workflow-watches.js'
import { getOrAdd } from '../../base/collections.js'
import type { Connection } from '../connection/connection.js'

type Listener = (notification: WorkflowNotification) => void

/** The runs and worklists that a client follows. Following needs no lease, and is renewed on each new connection. */
export class WorkflowWatchers {
  private readonly bySubject = new Map<WatchKey, Set<Listener>>()

  constructor(private readonly connection: Connection) {}

  /** Follows a run or a worklist, and returns a function that stops following it. */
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
    // A result or an error is the last notification, and the node has already stopped following the subject.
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
