import { checkCovered, type Scope } from '../../api/admin.js'
import type { OperationOf, Reply } from '../../api/commands.js'
import { PetrelError } from '../../api/errors.js'
import { inboxKeyOf } from '../../api/messaging.js'
import { WORKER_SIZING, type WorkerTraits } from '../memory/workflow-sizes.js'
import { type Attempt, findAttempt, reasonToRefuse } from './attempt.js'
import type { WorkflowComponents } from './components.js'
import type { JobDispatcher } from './dispatcher.js'
import { revoked } from './interpreter.js'
import type { Job } from './run.js'
import type { Worker } from './workers.js'

/** Workers come, return with what they were running, stop, and vanish. */
export class WorkerLifecycle {
  constructor(
    private readonly components: WorkflowComponents,
    private readonly dispatcher: JobDispatcher,
  ) {}

  join(lease: number, seq: number, scope: Scope | null, operation: OperationOf<'work'>): Reply {
    const { counters, memory, runs, jobs, workers } = this.components
    const { identity, name, workflow = null, concurrency, has } = operation
    if (workflow !== null) checkCovered(scope, workflow)
    // It was held up on its way, and would put out the worker that came after it.
    if ((workers.identified(identity)?.row.lease ?? 0) > lease)
      throw new PetrelError('REVOKED', 'a later worker has the same journal')
    const tasks = [...new Set(operation.tasks)]
    const bytesOf = (worker?: WorkerTraits): number => (worker ? WORKER_SIZING.bytesOf(worker) : 0)
    const growth = bytesOf({ name, tasks, workflow, scope }) - bytesOf(workers.identified(identity)?.row)
    if (growth > 0) memory.checkConsumer('workers', growth)
    this.supersede(identity, Infinity)
    const since = counters.next('fence')
    const row = { lease, seq, identity, name, tasks, workflow, scope, concurrency, since, turn: since, stopping: false }
    const worker = workers.add(row)
    const unwanted = has.filter(({ attempt: id, position }) => {
      const attempt = findAttempt(runs, id, identity)
      return !attempt || !this.resume(attempt, position, worker)
    })
    // A worker journals a job before it begins, so it never began the rest.
    for (const job of jobs.lastHeldBy(identity)) if (job.row.worker !== worker.key) this.requeue(job, false)
    for (const task of tasks) jobs.dirtyTasks.add(task)
    return { status: 'working', unwanted: unwanted.map(({ position }) => position) }
  }

  /** A worker that speaks under a later lease has left its earlier one, which must get no more jobs. */
  supersede(identity: string, lease: number): void {
    const earlier = this.components.workers.identified(identity)
    if (!earlier || earlier.row.lease >= lease) return
    this.components.workers.stop(earlier)
    this.components.recalls.add(earlier.row, revoked('a later worker has the same journal'), true)
    this.onStopped(earlier)
  }

  stop(lease: number, { worker: seq, seen }: OperationOf<'stop-work'>): void {
    const worker = this.components.workers.get(inboxKeyOf(lease, { seq }))
    if (!worker) return
    this.components.workers.stop(worker)
    for (const job of worker.jobs.take(Math.max(seen, worker.row.since), Infinity)) this.requeue(job, true)
    this.onStopped(worker)
  }

  /** A worker has a bounded number of jobs, so each worker is one step. */
  *endLease(lease: number): Generator<undefined, undefined> {
    for (let worker; (worker = this.components.workers.firstOf(lease)); yield) {
      this.components.workers.stop(worker)
      this.components.work.spend(worker.jobs.size)
      for (const job of [...worker.jobs]) this.lose(job, worker)
      this.onStopped(worker)
    }
  }

  /** Nothing may go to the workers of another cluster. */
  resetForNewCluster(): void {
    for (const worker of this.components.workers.all()) {
      this.components.workers.stop(worker)
      this.onStopped(worker)
    }
  }

  private onStopped(worker: Worker): void {
    this.components.workers.removeIfDone(worker)
    for (const task of worker.row.tasks) this.dispatcher.releaseUnserved(task)
  }

  private lose(job: Job, { row: { name: by } }: Worker): void {
    const { jobs, runs, taskGrants, revocation, interpreter, historyWriter } = this.components
    const { run, taskPlan } = job
    const { state, duty, attempt } = job.row
    if (state === 'revoked') return revocation.close(job)
    if (taskPlan.recoverWithinMs === 0) {
      revocation.close(job)
      if (duty === 'run') interpreter.fail(run, taskPlan, { attempt, by, cause: "its worker's lease ended" })
      return
    }
    if (duty === 'run') taskGrants.release(job, 'abort')
    jobs.change(job, { state: 'lost', worker: null, due: historyWriter.now + taskPlan.recoverWithinMs })
    runs.note(run, taskPlan, { type: 'lost', attempt, by })
  }

  /** It does not count as a failure. `sure`: the word is from the lease that has the job. */
  private requeue(job: Job, sure: boolean): void {
    const { revocation, interpreter } = this.components
    const { state, duty, ticket } = job.row
    if (state === 'running' && ticket !== null && !sure)
      revocation.recall(job, revoked('its worker has returned without it'))
    else revocation.close(job)
    if (duty === 'run' && state !== 'revoked') interpreter.offer(job.run, job.taskPlan)
  }

  /** Lets an attempt go on under its worker's new lease. Returns whether its result could still be of use. */
  private resume(attempt: Attempt, position: number, worker: Worker): boolean {
    const { jobs, runs, revocation, historyWriter } = this.components
    const { run, taskPlan, task, fence, adoptable } = attempt
    const { identity, name: by } = worker.row
    let { job } = attempt
    const isOwn = job?.row.identity === identity && job.row.position === position
    if (isOwn && job?.row.worker === worker.key) return true
    if (!job || !isOwn || (job.row.state !== 'running' && job.row.state !== 'lost')) {
      if (!adoptable || reasonToRefuse(attempt) !== undefined) return false
      // The cluster has given it up. That is undone if nothing else has begun since.
      const next = run.jobOf(taskPlan)
      const isNext = next ? next.row.fence === 0 : task.state === 'incident' && !taskPlan.alternate
      if (!isNext || adoptable.attempt !== task.attempts || taskPlan.uses.length > 0 || job?.row.state === 'revoked')
        return true
      if (next) revocation.cancel(next, revoked('an earlier attempt has been resumed'))
      runs.change(run, taskPlan, { state: 'active', failures: Math.max(0, task.failures - 1), incident: null })
      job ??= jobs.add(run, taskPlan, 'paused')
      jobs.change(job, { duty: 'run', attempt: adoptable.attempt, fence, position: fence, identity })
    } else if (job.row.duty === 'run' && taskPlan.uses.length > 0) return true
    const due = taskPlan.timeoutMs === null ? null : historyWriter.now + taskPlan.timeoutMs
    jobs.change(job, { state: 'running', worker: worker.key, due })
    runs.note(run, taskPlan, { type: 'resumed', attempt: job.row.attempt, by })
    return true
  }
}
