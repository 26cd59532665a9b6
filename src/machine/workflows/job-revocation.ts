import type { Failure } from '../../api/errors.js'
import { recallSeqOfJob } from '../../api/runs.js'
import { assertDefined } from '../../base/assert.js'
import type { Leases } from '../core/leases.js'
import type { Recalls } from '../core/recalls.js'
import type { Jobs } from './jobs.js'
import type { Job } from './run.js'
import type { TaskGrants } from './task-grants.js'
import type { Workers } from './workers.js'

/** Takes jobs away from workers. What a job holds moves only once its worker cannot believe that it has it. */
export class JobRevocation {
  constructor(
    private readonly jobs: Jobs,
    private readonly workers: Workers,
    private readonly taskGrants: TaskGrants,
    private readonly leases: Leases,
    private readonly recalls: Recalls,
  ) {}

  leaseOf({ row }: Job): number | undefined {
    return this.workers.get(row.worker)?.row.lease
  }

  /** For an attempt that its task no longer waits for, wherever it stands. */
  cancel(job: Job, error: Failure): void {
    const { state } = job.row
    if (state === 'running') return this.recall(job, error)
    if (state === 'lost') return this.close(job)
    this.taskGrants.release(job, state === 'listed' ? 'abort' : 'unused')
    this.jobs.remove(job)
  }

  /** It is closed when the worker confirms, or at the deadline that its lease has now. */
  recall(job: Job, error: Failure): void {
    const { lease, seq: worker } = assertDefined(this.workers.get(job.row.worker), "the job's worker").row
    this.jobs.change(job, {
      state: 'revoked',
      due: assertDefined(this.leases.get(lease), "the worker's lease").deadline,
    })
    this.recalls.add({ lease, seq: recallSeqOfJob(job.row.position), worker }, error)
  }

  /** For a job that no worker is running any more, and that had no result. */
  close(job: Job): void {
    const { duty, ticket } = job.row
    this.confirmRecall(job)
    // A transaction that is to commit still occupies what it uses.
    if (duty === 'run' || (ticket !== null && this.taskGrants.recallOf(ticket))) this.taskGrants.release(job, 'abort')
    if (!job.taskPlan.task.transactional) return this.jobs.remove(job)
    this.jobs.change(job, { duty: duty === 'run' ? 'rollback' : duty, state: 'queued', worker: null, due: null })
  }

  finish(job: Job): void {
    this.confirmRecall(job)
    this.taskGrants.release(job, 'finish')
    this.jobs.remove(job)
  }

  confirmRecall(job: Job): void {
    const lease = this.leaseOf(job)
    if (lease !== undefined && job.row.state === 'revoked')
      this.recalls.confirm(lease, recallSeqOfJob(job.row.position))
  }
}
