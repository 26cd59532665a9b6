import { getOrAdd } from '../base/collections.js'
import type { Machine } from '../machine/machine.js'
import { coversRole, type Scope } from '../wire/admin.js'
import { PetrelError, toFailure } from '../wire/errors.js'
import { LIMITS } from '../wire/limits.js'
import type { Bulletin, Subject } from '../wire/runs.js'
import type { Replica } from './replica.js'

export interface Follower {
  readonly scope: Scope
  readonly subjects: Set<Subject>
  tell(bulletin: Bulletin): void
}

/** Tells this node's clients when a run has ended, and when a worklist may have changed. */
export class Bulletins {
  private readonly bySubject = new Map<Subject, Set<Follower>>()
  private readonly changed = new Set<Subject>()
  private machine: Machine

  constructor(private readonly replica: Replica) {
    this.machine = this.observe()
  }

  follow(follower: Follower, subject: Subject): void {
    if (follower.subjects.size >= LIMITS.followed) {
      const error = new PetrelError('LIMIT', `a client may follow ${LIMITS.followed} runs and worklists`)
      return follower.tell({ type: 'bulletin', subject, error: toFailure(error) })
    }
    follower.subjects.add(subject)
    getOrAdd(this.bySubject, subject, () => new Set<Follower>()).add(follower)
    this.inform(follower, subject)
  }

  unfollow(follower: Follower, subject: Subject): void {
    follower.subjects.delete(subject)
    const followers = this.bySubject.get(subject)
    if (followers?.delete(follower) && followers.size === 0) this.bySubject.delete(subject)
  }

  forget(follower: Follower): void {
    for (const subject of follower.subjects) this.unfollow(follower, subject)
  }

  /** Call after each entry, and after a snapshot. */
  publish(): void {
    if (this.replica.machine !== this.machine) {
      this.machine = this.observe()
      for (const subject of this.bySubject.keys()) this.changed.add(subject)
    }
    if (this.changed.size === 0) return
    for (const subject of this.changed) for (const one of this.bySubject.get(subject) ?? []) this.inform(one, subject)
    this.changed.clear()
  }

  private inform(follower: Follower, subject: Subject): void {
    const bulletin: Bulletin = { type: 'bulletin', subject }
    if (typeof subject === 'string') {
      if (!coversRole(follower.scope, subject)) this.unfollow(follower, subject)
      return follower.tell(bulletin)
    }
    try {
      bulletin.result = this.replica.machine.workflows.resultOf(follower.scope, subject)
      if (!bulletin.result) return
    } catch (error) {
      bulletin.error = toFailure(error)
    }
    this.unfollow(follower, subject)
    follower.tell(bulletin)
  }

  private observe(): Machine {
    const { machine } = this.replica
    machine.workflows.parts.jobs.observer = (subject) => void (this.bySubject.has(subject) && this.changed.add(subject))
    return machine
  }
}
