import type { Failure } from '../../api/errors.js'
import { recallSeqOfJob } from '../../api/runs.js'
import { assertDefined } from '../../base/assert.js'
import type { Leases } from '../core/leases.js'
import type { Recalls } from '../core/recalls.js'
import type { Workers } from './dispatch/workers.js'
import type { Jobs } from './jobs.js'
import type { Job } from './run.js'
import type { TaskGrants } from './task-grants.js'

/**
 * Ends jobs and takes them away from workers. A job's grant is released only once its worker can no longer believe that
 * it holds the grant.
 */
export class JobRevocation {
  constructor(
    private readonly jobs: Jobs,
    private readonly workers: Workers,
    private readonly taskGrants: TaskGrants,
    private readonly leases: Leases,
    private readonly recalls: Recalls,
  ) {}

  /** Returns the lease of the worker that has the job now, if any worker has it. */
  leaseOf({ row }: Job): number | undefined {
    return this.workers.get(row.worker)?.row.lease
  }

  /** Ends an attempt that its task no longer waits for, in the way that the job's state requires. */
  cancel(job: Job, error: Failure): void {
    const { state } = job.row
    // A running job is only recalled, and keeps its grant for now. Otherwise:
    // 1. An attempt that holds a lock times out, but its handler is still working.
    // 2. The lock is released, and is granted to somebody else.
    // 3. Both work under the same lock.
    if (state === 'running') return this.recall(job, error)
    if (state === 'lost') return this.close(job)
    this.taskGrants.release(job, state === 'listed' ? 'abort' : 'unused')
    this.jobs.remove(job)
  }

  /**
   * Tells the job's worker to stop. The job is closed when the worker confirms, or else at the current deadline of the
   * worker's lease. A worker cannot renew its lease without hearing of the recall, so it knows by then.
   */
  recall(job: Job, error: Failure): void {
    const { lease, seq: worker } = assertDefined(this.workers.get(job.row.worker), "the job's worker").row
    this.jobs.change(job, {
      state: 'revoked',
      due: assertDefined(this.leases.get(lease), "the worker's lease").deadline,
    })
    this.recalls.add({ lease, seq: recallSeqOfJob(job.row.position), worker }, error)
  }

  /**
   * Ends a job that no worker is running any more. An ordinary job is removed. A transaction's job is queued again, to
   * deliver the decision that it has or, if it has none, a rollback.
   */
  close(job: Job): void {
    const { duty, ticket } = job.row
    this.confirmRecall(job)
    // A transaction that is to commit keeps its grant until the commit is confirmed, unless the grant has been revoked.
    if (duty === 'run' || (ticket !== null && this.taskGrants.recallOf(ticket))) this.taskGrants.release(job, 'abort')
    if (!job.taskPlan.task.transactional) return this.jobs.remove(job)
    this.jobs.change(job, { duty: duty === 'run' ? 'rollback' : duty, state: 'queued', worker: null, due: null })
  }

  /** Removes a job whose work is complete, and finishes the actions of its grant. */
  finish(job: Job): void {
    this.confirmRecall(job)
    this.taskGrants.release(job, 'finish')
    this.jobs.remove(job)
  }

  /** Deletes the recall of a revoked job, so that the cluster stops repeating it to the worker. */
  confirmRecall(job: Job): void {
    const lease = this.leaseOf(job)
    if (lease !== undefined && job.row.state === 'revoked')
      this.recalls.confirm(lease, recallSeqOfJob(job.row.position))
  }
}
