import { LIMITS } from '../../../api/limits.js'
import { getOrAdd } from '../../../base/collections.js'
import { SortedMap } from '../../../base/sorted-map.js'
import type { Job } from '../run.js'

/** A grant that spends is given back if no worker is free, so a long queue of such requests would be wasted work. */
const ASKING_WITH_RATE = 16
/**
 * A fair key may have requests waiting for this many of its turns. The number of requests is proportional to the
 * weight, so the shares hold even when all the waiting requests are granted at once.
 */
const TURNS_ASKED_AHEAD = 2

/** Returns how many jobs that want the same things as this one may wait for their grants at once. */
function askingLimitOf({ row: { fair }, taskPlan }: Job): number {
  if (fair) return TURNS_ASKED_AHEAD * fair.weight
  return taskPlan.usesRate ? ASKING_WITH_RATE : LIMITS.askingTasks
}

/** The jobs of one task that want the same locks, semaphores and actions. */
interface Contenders {
  /** The jobs that have yet to request their grant, by id. */
  queued: SortedMap<Job>
  /** The number of jobs that have requested their grant and have not begun. */
  awaitingGrant: number
}

/**
 * Chooses which job of one task queue requests its grant next. Only a limited number of jobs may wait for the same
 * things at once. The other jobs stay here, where they do not delay jobs that want something else, such as another
 * tenant's lock.
 */
export class GrantRequestLimiter {
  /**
   * The jobs that may go next, by id: every job whose `wants` is not known yet, and the oldest queued job of each set
   * of contenders that is below the limit.
   */
  private readonly eligible = new SortedMap<Job>()
  private readonly byWants = new Map<string, Contenders>()

  get next(): Job | undefined {
    return this.eligible.first
  }

  /** Adds a job that has yet to request its grant or, with a `change` of -1, removes it. */
  indexQueued(job: Job, change: 1 | -1): void {
    const { id, wants } = job.row
    const apply = (jobs: SortedMap<Job>): void => (change > 0 ? jobs.add(id, job) : jobs.delete(id))
    if (wants === undefined) apply(this.eligible)
    else this.update(wants, ({ queued }) => apply(queued))
  }

  /**
   * Counts a job that has requested its grant. A job that did so under cluster version 1 has no `wants`, and is not
   * counted.
   */
  indexAwaitingGrant({ row: { wants } }: Job, change: 1 | -1): void {
    if (wants !== undefined) this.update(wants, (contenders) => void (contenders.awaitingGrant += change))
  }

  private update(wants: string, change: (contenders: Contenders) => void): void {
    const contenders = getOrAdd(this.byWants, wants, () => ({ queued: new SortedMap<Job>(), awaitingGrant: 0 }))
    const before = contenders.queued.first
    if (before) this.eligible.delete(before.row.id)
    change(contenders)
    const head = contenders.queued.first
    if (head && contenders.awaitingGrant < askingLimitOf(head)) this.eligible.add(head.row.id, head)
    if (!head && contenders.awaitingGrant === 0) this.byWants.delete(wants)
  }
}
