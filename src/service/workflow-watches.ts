import { covers, coversRole, type Scope } from '../api/admin.js'
import { PetrelError, toFailure } from '../api/errors.js'
import { LIMITS } from '../api/limits.js'
import type { WatchKey, WorkflowNotification, WorklistChange } from '../api/workflow-watches.js'
import { getOrAdd } from '../base/collections.js'
import { MultiMap } from '../base/multi-map.js'
import type { ListedJob } from '../machine/change-feed.js'
import type { NodeReplica } from './state-machine.js'

/** A notification lists at most this many changes. Beyond that it lists none, and the client rereads the worklist. */
const MAX_CHANGES = 256

/**
 * `perStep` is how much one subscriber is sent before the next has its turn. `perSubject` is the fixed cost of each run
 * or worklist, beside the length of its notification.
 */
const WORK = { perStep: 64 * 1024, perSubject: 64 }

const COULD_NOT_NOTIFY = 'the node could not compute the result; its log says why'

/** A client that watches runs, by number, and worklists, by role. */
export interface WorkflowSubscriber {
  readonly scope: Scope
  readonly subjects: Set<WatchKey>
  send(bulletin: WorkflowNotification): void
}

/** The changed jobs of a worklist that a subscriber has not been told of. Subscribers share each entry's set. */
interface PendingChanges {
  /** The changed jobs, as a set for each log entry, or undefined if anything may have changed. */
  jobs: Set<ListedJob>[] | undefined
  count: number
}

/** Notifies this node's clients when a run that they watch has ended, or a worklist that they watch has changed. */
export class WorkflowWatches {
  private readonly bySubject = new MultiMap<WatchKey, WorkflowSubscriber>()
  /** The watched runs and worklists that the current entry has changed. */
  private readonly changed = new Map<WatchKey, Set<ListedJob>>()
  /** What each subscriber has yet to be sent. Every subscriber in this map has a step waiting in the read scheduler. */
  private readonly unsent = new Map<WorkflowSubscriber, Map<WatchKey, PendingChanges>>()
  /** The latest read that each subscriber has begun in order to confirm the failure of a run. */
  private readonly confirmations = new WeakMap<WorkflowSubscriber, Map<WatchKey, { isCurrent: boolean }>>()
  private isMachineReplaced = false

  constructor(private readonly replica: NodeReplica) {}

  /** Notes that the current entry has changed a run, or a job on a worklist. */
  noteChange(subject: WatchKey, job?: ListedJob): void {
    if (!this.bySubject.has(subject)) return
    const jobs = getOrAdd(this.changed, subject, () => new Set<ListedJob>())
    if (job) jobs.add(job)
  }

  machineReplaced(): void {
    this.isMachineReplaced = true
  }

  follow(subscriber: WorkflowSubscriber, subject: WatchKey): void {
    if (subscriber.subjects.size >= LIMITS.followed) {
      const error = new PetrelError('LIMIT', `a client may follow ${LIMITS.followed} runs and worklists`)
      return subscriber.send({ type: 'bulletin', subject, error: toFailure(error) })
    }
    subscriber.subjects.add(subject)
    this.bySubject.add(subject, subscriber)
    this.confirmations.get(subscriber)?.delete(subject)
    this.markChanged(subscriber, subject)
  }

  unfollow(subscriber: WorkflowSubscriber, subject: WatchKey): void {
    subscriber.subjects.delete(subject)
    this.confirmations.get(subscriber)?.delete(subject)
    this.unsent.get(subscriber)?.delete(subject)
    this.bySubject.delete(subject, subscriber)
  }

  forget(subscriber: WorkflowSubscriber): void {
    for (const subject of subscriber.subjects) this.unfollow(subscriber, subject)
  }

  /** Schedules the notifications that are due. Call it after each entry, and after a snapshot is installed. */
  publish(): void {
    if (this.isMachineReplaced) {
      this.isMachineReplaced = false
      for (const subject of this.bySubject.keys())
        for (const subscriber of this.bySubject.get(subject)) this.markChanged(subscriber, subject)
    }
    if (this.changed.size === 0) return
    for (const [subject, jobs] of this.changed)
      for (const subscriber of this.bySubject.get(subject)) this.markChanged(subscriber, subject, jobs)
    this.changed.clear()
  }

  /** Records that a subscriber is owed a notification. Without `jobs`, anything about the subject may have changed. */
  private markChanged(subscriber: WorkflowSubscriber, subject: WatchKey, jobs?: Set<ListedJob>): void {
    const isScheduled = this.unsent.has(subscriber)
    const unsent = getOrAdd(this.unsent, subscriber, () => new Map<WatchKey, PendingChanges>())
    const pending = getOrAdd(unsent, subject, (): PendingChanges => ({ jobs: [], count: 0 }))
    if (jobs && (pending.count += jobs.size) <= MAX_CHANGES) pending.jobs?.push(jobs)
    else pending.jobs = undefined
    if (!isScheduled) this.schedule(subscriber, unsent)
  }

  private schedule(subscriber: WorkflowSubscriber, unsent: Map<WatchKey, PendingChanges>): void {
    const { readScheduler } = this.replica
    readScheduler.add(subscriber, () => {
      let work = 0
      for (const [subject, { jobs }] of unsent) {
        unsent.delete(subject)
        work += WORK.perSubject + (readScheduler.attempt(() => this.notify(subscriber, subject, jobs)) ?? 0)
        if (work >= WORK.perStep) break
      }
      if (unsent.size > 0) this.schedule(subscriber, unsent)
      else this.unsent.delete(subscriber)
      return work
    })
  }

  /** Sends one notification, if there is anything to report, and returns its length. */
  private notify(subscriber: WorkflowSubscriber, subject: WatchKey, jobs: PendingChanges['jobs']): number {
    const { scope } = subscriber
    const tell = (about: Omit<WorkflowNotification, 'type' | 'subject'>): number => {
      if (about.result ?? about.error) this.unfollow(subscriber, subject)
      subscriber.send({ type: 'bulletin', subject, ...about })
      return JSON.stringify(about).length
    }
    try {
      if (typeof subject === 'number') {
        const result = this.replica.machine.workflows.resultOf(scope, subject)
        const isConfirmed = this.confirmations.get(subscriber)?.get(subject)?.isCurrent
        if (result?.status !== 'failed' || isConfirmed || this.replica.machine.settings.version < 2)
          return result ? tell({ result }) : 0
        this.confirmFailure(subscriber, subject)
        return 0
      }
      // The token does not cover this role, so the watch ends. The client is refused when it reads the worklist.
      if (!coversRole(scope, subject)) this.unfollow(subscriber, subject)
      const changes = jobs && this.changesOf(scope, subject, jobs)
      return changes?.length === 0 ? 0 : tell({ changes })
    } catch (error) {
      if (error instanceof PetrelError) return tell({ error: toFailure(error) })
      tell({ error: { code: 'UNAVAILABLE', message: COULD_NOT_NOTIFY } })
      throw error
    }
  }

  /**
   * Looks at a failed run again after a confirmed read, because a failure is not final:
   * 1. A client restarts a failed run through another node, and then waits for the run's result through this one.
   * 2. This node has yet to apply the restart, and would report the old failure as the new result.
   */
  private confirmFailure(subscriber: WorkflowSubscriber, run: number): void {
    const reads = this.confirmations.get(subscriber) ?? new Map<WatchKey, { isCurrent: boolean }>()
    if (reads.has(run)) return
    const read = { isCurrent: false }
    this.confirmations.set(subscriber, reads.set(run, read))
    this.replica.read((isCurrent) => {
      if (reads.get(run) !== read) return
      if (isCurrent) read.isCurrent = true
      else reads.delete(run)
      this.markChanged(subscriber, run)
    })
  }

  /** Describes the jobs as they are now, which may be later than the entries that changed them. */
  private changesOf(scope: Scope, role: string, jobs: Set<ListedJob>[]): WorklistChange[] {
    const { views } = this.replica.machine.workflows
    return [...new Set(jobs.flatMap((ofEntry) => [...ofEntry]))]
      .filter(({ run }) => covers(scope, run.row.workflow))
      .map(({ row: { id, claim } }) => (views.isListed(role, id) ? { id, claimedBy: claim?.by ?? null } : { id }))
  }
}
