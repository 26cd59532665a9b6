import { SortedList } from '../../../base/sorted-list.js'
import type { Job } from '../run.js'

const endOf = ({ row }: Job): number => (row.isOverdue ? 0 : (row.wakeAt ?? row.due ?? Infinity))

/** The jobs that sleep by one clock, in the order in which they wake. The id breaks ties, so that replicas agree. */
export class SleepQueue extends SortedList<Job> {
  constructor() {
    super((a, b) => endOf(a) - endOf(b) || a.row.id - b.row.id)
  }

  get nextDue(): number {
    const { first } = this
    return first ? endOf(first) : Infinity
  }
}

/**
 * Indexes the jobs that are `sleeping`. They are kept apart from the other timers of jobs, so that a crowd which wakes
 * together delays no timeout, and in lists, which take a tenth of the memory of `Timers`.
 */
export class Sleepers {
  /** The jobs that sleep for a duration, which ends at the log time `due`. */
  readonly byLogTime = new SleepQueue()
  /** The jobs that sleep until the wall-clock time `wakeAt`. */
  readonly byWallTime = new SleepQueue()

  /** The jobs whose sleep is over, and whose runs wait for the memory to wake. */
  readonly overdue = new SleepQueue()

  index(job: Job, change: 1 | -1): void {
    const { isOverdue, wakeAt } = job.row
    const queue = isOverdue ? this.overdue : wakeAt === undefined ? this.byLogTime : this.byWallTime
    queue.update(job, change)
  }
}
