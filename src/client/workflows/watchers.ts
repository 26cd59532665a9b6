import { type PetrelError, toFailure } from '../../api/errors.js'
import type { WatchKey, WorkflowNotification } from '../../api/workflow-watches.js'
import { MultiMap } from '../../base/multi-map.js'
import type { Connection } from '../connection/connection.js'

type Listener = (notification: WorkflowNotification) => void

/** The runs and worklists that a client follows. Following needs no lease, and is renewed on each new connection. */
export class WorkflowWatchers {
  private readonly bySubject = new MultiMap<WatchKey, Listener>()

  constructor(private readonly connection: Connection) {}

  /** Follows a run or a worklist, and returns a function that stops following it. */
  add(subject: WatchKey, listener: Listener): () => void {
    this.bySubject.add(subject, listener)
    this.connection.node?.send({ type: 'follow', subject })
    return () => {
      if (!this.bySubject.get(subject).has(listener)) return
      this.bySubject.delete(subject, listener)
      if (!this.bySubject.has(subject)) this.connection.node?.send({ type: 'unfollow', subject })
    }
  }

  onNotification(notification: WorkflowNotification): void {
    const listeners = this.bySubject.get(notification.subject)
    // A result or an error is the last notification, and the node has already stopped following the subject.
    if (notification.result ?? notification.error) this.bySubject.deleteAll(notification.subject)
    for (const listener of listeners) listener(notification)
  }

  onMoved(): void {
    for (const subject of this.bySubject.keys()) this.connection.node?.send({ type: 'follow', subject })
  }

  failAll(reason: PetrelError): void {
    for (const subject of this.bySubject.keys())
      this.onNotification({ type: 'bulletin', subject, error: toFailure(reason) })
  }
}
