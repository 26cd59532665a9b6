import { getOrAdd } from '../base/collections.js'
import type { Machine } from '../machine/machine.js'
import type { Job } from '../machine/workflows/run.js'
import { covers, coversRole, type Scope } from '../wire/admin.js'
import { PetrelError, toFailure } from '../wire/errors.js'
import { LIMITS } from '../wire/limits.js'
import type { Bulletin, Subject, WorklistChange } from '../wire/runs.js'
import type { Replica } from './replica.js'

/** A notification lists at most this many changes. Beyond that it lists none, and the client rereads the worklist. */
const MOST_CHANGES = 256

/**
 * `perStep` is how much one subscriber is sent before the next has its turn. `perSubject` is the fixed cost of each run
 * or worklist, beside the length of its notification.
 */
const WORK = { perStep: 64 * 1024, perSubject: 64 }

const COULD_NOT_TELL = 'the node could not compute the result; its log says why'

/** A client that watches runs, by number, and worklists, by role. */
export interface Follower {
  readonly scope: Scope
  readonly subjects: Set<Subject>
  tell(bulletin: Bulletin): void
}

/** The changed jobs of a worklist that a subscriber has not been told of. Subscribers share each entry's set. */
interface News {
  /** One set of jobs for each log entry, or undefined if anything may have changed. */
  jobs: Set<Job>[] | undefined
  count: number
}

/** Notifies this node's clients when a run that they watch has ended, or a worklist that they watch has changed. */
export class Bulletins {
  private readonly bySubject = new Map<Subject, Set<Follower>>()
  /** The watched runs and worklists that the current entry has changed. */
  private readonly changed = new Map<Subject, Set<Job>>()
  /** What each subscriber has yet to be sent. Every subscriber in this map has a step waiting in the read scheduler. */
  private readonly untold = new Map<Follower, Map<Subject, News>>()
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
    this.note(follower, subject)
  }

  unfollow(follower: Follower, subject: Subject): void {
    follower.subjects.delete(subject)
    this.untold.get(follower)?.delete(subject)
    const followers = this.bySubject.get(subject)
    if (followers?.delete(follower) && followers.size === 0) this.bySubject.delete(subject)
  }

  forget(follower: Follower): void {
    for (const subject of follower.subjects) this.unfollow(follower, subject)
  }

  /** Schedules the notifications that are due. Call it after each entry, and after a snapshot is installed. */
  publish(): void {
    if (this.replica.machine !== this.machine) {
      this.machine = this.observe()
      for (const [subject, followers] of this.bySubject) for (const follower of followers) this.note(follower, subject)
    }
    if (this.changed.size === 0) return
    for (const [subject, jobs] of this.changed)
      for (const follower of this.bySubject.get(subject) ?? []) this.note(follower, subject, jobs)
    this.changed.clear()
  }

  /** Records that a subscriber is owed a notification. Without `jobs`, anything about the subject may have changed. */
  private note(follower: Follower, subject: Subject, jobs?: Set<Job>): void {
    const isScheduled = this.untold.has(follower)
    const untold = getOrAdd(this.untold, follower, () => new Map<Subject, News>())
    const news = getOrAdd(untold, subject, (): News => ({ jobs: [], count: 0 }))
    if (jobs && (news.count += jobs.size) <= MOST_CHANGES) news.jobs?.push(jobs)
    else news.jobs = undefined
    if (!isScheduled) this.schedule(follower, untold)
  }

  private schedule(follower: Follower, untold: Map<Subject, News>): void {
    const { readScheduler } = this.replica
    readScheduler.add(follower, () => {
      let work = 0
      for (const [subject, { jobs }] of untold) {
        untold.delete(subject)
        work += WORK.perSubject + (readScheduler.attempt(() => this.inform(follower, subject, jobs)) ?? 0)
        if (work >= WORK.perStep) break
      }
      if (untold.size > 0) this.schedule(follower, untold)
      else this.untold.delete(follower)
      return work
    })
  }

  /** Sends one notification, if there is anything to report, and returns its length. */
  private inform(follower: Follower, subject: Subject, jobs: News['jobs']): number {
    const { scope } = follower
    const tell = (about: Omit<Bulletin, 'type' | 'subject'>): number => {
      if (about.result ?? about.error) this.unfollow(follower, subject)
      follower.tell({ type: 'bulletin', subject, ...about })
      return JSON.stringify(about).length
    }
    try {
      if (typeof subject === 'number') {
        const result = this.machine.workflows.resultOf(scope, subject)
        return result ? tell({ result }) : 0
      }
      // The token does not cover this role, so the watch ends. The client is refused when it reads the worklist.
      if (!coversRole(scope, subject)) this.unfollow(follower, subject)
      const changes = jobs && this.changesOf(scope, subject, jobs)
      return changes?.length === 0 ? 0 : tell({ changes })
    } catch (error) {
      if (error instanceof PetrelError) return tell({ error: toFailure(error) })
      tell({ error: { code: 'UNAVAILABLE', message: COULD_NOT_TELL } })
      throw error
    }
  }

  /** Describes the jobs as they are now, which may be later than the entries that changed them. */
  private changesOf(scope: Scope, role: string, jobs: Set<Job>[]): WorklistChange[] {
    const worklist = this.machine.workflows.parts.jobs.worklists.get(role)
    return [...new Set(jobs.flatMap((ofEntry) => [...ofEntry]))]
      .filter(({ run }) => covers(scope, run.row.workflow))
      .map(({ row: { id, claim } }) => (worklist?.get(id) ? { id, claimedBy: claim?.by ?? null } : { id }))
  }

  private observe(): Machine {
    const { machine } = this.replica
    machine.workflows.parts.jobs.observer = (subject, job) => {
      if (!this.bySubject.has(subject)) return
      const jobs = getOrAdd(this.changed, subject, () => new Set<Job>())
      if (job) jobs.add(job)
    }
    return machine
  }
}
