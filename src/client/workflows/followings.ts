import { getOrAdd } from '../../base/collections.js'
import { type PetrelError, toFailure } from '../../wire/errors.js'
import type { Bulletin, Subject } from '../../wire/runs.js'
import type { Connection } from '../connection.js'

type Listener = (bulletin: Bulletin) => void

/** The runs and worklists that a client follows, on whichever node it is. It needs no lease. */
export class Followings {
  private readonly bySubject = new Map<Subject, Set<Listener>>()

  constructor(private readonly connection: Connection) {}

  /** Returns a function that stops it. */
  add(subject: Subject, listener: Listener): () => void {
    const listeners = getOrAdd(this.bySubject, subject, () => new Set<Listener>()).add(listener)
    this.connection.node?.send({ type: 'follow', subject })
    return () => {
      if (!listeners.delete(listener) || listeners.size > 0 || this.bySubject.get(subject) !== listeners) return
      this.bySubject.delete(subject)
      this.connection.node?.send({ type: 'unfollow', subject })
    }
  }

  onBulletin(bulletin: Bulletin): void {
    const listeners = this.bySubject.get(bulletin.subject)
    // The node has stopped too.
    if (bulletin.result ?? bulletin.error) this.bySubject.delete(bulletin.subject)
    for (const listener of listeners ?? []) listener(bulletin)
  }

  onMoved(): void {
    for (const subject of this.bySubject.keys()) this.connection.node?.send({ type: 'follow', subject })
  }

  failAll(reason: PetrelError): void {
    for (const subject of this.bySubject.keys())
      this.onBulletin({ type: 'bulletin', subject, error: toFailure(reason) })
  }
}
