import { LIMITS } from '../../api/limits.js'
import { getOrAdd } from '../../base/collections.js'
import { SortedMap } from '../../base/sorted-map.js'
import type { Job } from './run.js'

/** The jobs of one task that want the same locks, semaphores and actions. */
interface Contenders {
  /** By id, those that have yet to ask. */
  queued: SortedMap<Job>
  /** How many have asked and have not begun. */
  awaitingGrant: number
}

/**
 * Chooses which job of one task asks next for what it uses. Only so many jobs wait at once for the same things. The
 * rest stay here, where they do not stand in the way of jobs that want something else.
 */
export class GrantRequestLimiter {
  /** By id: each job whose `wants` is not yet known, and the oldest job of each set of things that has room for another. */
  private readonly eligible = new SortedMap<Job>()
  private readonly byWants = new Map<string, Contenders>()

  get next(): Job | undefined {
    return this.eligible.first
  }

  /** Files a job that has yet to ask, or with a `change` of -1 takes it out again. */
  indexQueued(job: Job, change: 1 | -1): void {
    const { id, wants } = job.row
    const apply = (jobs: SortedMap<Job>): void => (change > 0 ? jobs.add(id, job) : jobs.delete(id))
    if (wants === undefined) apply(this.eligible)
    else this.update(wants, ({ queued }) => apply(queued))
  }

  /** The same for a job that has asked. One that asked under cluster version 1 has no `wants`. */
  indexAwaitingGrant({ row: { wants } }: Job, change: 1 | -1): void {
    if (wants !== undefined) this.update(wants, (contenders) => void (contenders.awaitingGrant += change))
  }

  private update(wants: string, change: (contenders: Contenders) => void): void {
    const contenders = getOrAdd(this.byWants, wants, () => ({ queued: new SortedMap<Job>(), awaitingGrant: 0 }))
    const before = contenders.queued.first
    if (before) this.eligible.delete(before.row.id)
    change(contenders)
    const head = contenders.queued.first
    if (head && contenders.awaitingGrant < LIMITS.askingTasks) this.eligible.add(head.row.id, head)
    if (!head && contenders.awaitingGrant === 0) this.byWants.delete(wants)
  }
}
