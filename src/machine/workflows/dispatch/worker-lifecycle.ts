import { checkCovered, type Scope } from '../../../api/admin.js'
import type { OperationOf, ReplyOf } from '../../../api/commands.js'
import { PetrelError } from '../../../api/errors.js'
import { inboxKeyOf } from '../../../api/messaging.js'
import { WORKER_SIZING, type WorkerTraits } from '../../memory/workflow-sizes.js'
import type { WorkflowComponents } from '../components.js'
import { revoked } from '../interpreter.js'
import { isProtected, type Job } from '../run.js'
import { attemptDueOf, countDoubt } from '../undo/effects.js'
import { type Attempt, findAttempt, reasonToRefuse } from './attempt.js'
import type { JobDispatcher } from './dispatcher.js'
import type { Worker } from './workers.js'

/**
 * Registers and removes workers, and decides what becomes of their jobs. A worker's identity comes from its journal, so
 * a worker that restarts or gets a new lease is recognized, and can resume its attempts.
 */
export class WorkerLifecycle {
  constructor(
    private readonly components: WorkflowComponents,
    private readonly dispatcher: JobDispatcher,
  ) {}

  /**
   * Registers a worker. `has` lists the attempts in the worker's journal, and the reply names those of them whose
   * results the cluster no longer wants.
   */
  join(lease: number, seq: number, scope: Scope | null, operation: OperationOf<'work'>): ReplyOf<'work'> {
    const { counters, memory, runs, jobs, workers } = this.components
    const { identity, name, workflow = null, versions, concurrency, has } = operation
    if (versions && workflow === null)
      throw new PetrelError('INVALID', 'a worker that is limited to versions must also name their workflow')
    if (workflow !== null) checkCovered(scope, workflow)
    // A registration from an older lease is refused:
    // 1. A worker sends its registration, which is delayed.
    // 2. The worker restarts, and registers under a new lease.
    // 3. The first registration arrives, and would replace the live worker that has the same identity.
    if ((workers.getByIdentity(identity)?.row.lease ?? 0) > lease)
      throw new PetrelError('REVOKED', 'a later worker has the same journal')
    const tasks = [...new Set(operation.tasks)]
    const bytesOf = (worker?: WorkerTraits): number => (worker ? WORKER_SIZING.bytesOf(worker) : 0)
    const growth = bytesOf({ name, tasks, workflow, versions, scope }) - bytesOf(workers.getByIdentity(identity)?.row)
    if (growth > 0) memory.checkConsumer('workers', growth)
    this.supersede(identity, Infinity)
    const since = counters.next('fence')
    const row = { lease, seq, identity, name, tasks, workflow, scope, concurrency, since, turn: since, stopping: false }
    const worker = workers.add(versions ? { ...row, versions } : row)
    if (operation.items) workers.acceptItems(worker)
    const unwanted = has.filter(({ attempt: id, position }) => {
      const attempt = findAttempt(runs, id, identity)
      return !attempt || !this.resume(attempt, position, worker)
    })
    // A worker writes a job to its journal before it begins the job, so a job that it has not resumed can be queued
    // again without counting as a failure.
    for (const job of jobs.lastHeldBy(identity)) if (job.row.worker !== worker.key) this.requeue(job, false)
    for (const task of tasks) jobs.dirtyTasks.add(task)
    return { status: 'working', unwanted: unwanted.map(({ position }) => position) }
  }

  /**
   * Stops the identity's worker if its lease is older than this one. A worker that uses a later lease has abandoned the
   * earlier lease, which must get no more jobs.
   */
  supersede(identity: string, lease: number): void {
    const earlier = this.components.workers.getByIdentity(identity)
    if (!earlier || earlier.row.lease >= lease) return
    this.components.workers.stop(earlier)
    this.components.recalls.add(earlier.row, revoked('a later worker has the same journal'), true)
    this.onStopped(earlier)
  }

  /** Lets a worker be given the jobs of items. */
  acceptItems(lease: number, { worker: seq }: OperationOf<'accept-items'>): void {
    const { workers, jobs } = this.components
    const worker = workers.get(inboxKeyOf(lease, { seq }))
    if (!worker) return
    workers.acceptItems(worker)
    for (const task of worker.row.tasks) jobs.dirtyTasks.add(task)
  }

  /** Stops giving jobs to a worker. The jobs after the position `seen` never reached it, and are queued again. */
  stop(lease: number, { worker: seq, seen }: OperationOf<'stop-work'>): void {
    const worker = this.components.workers.get(inboxKeyOf(lease, { seq }))
    if (!worker) return
    this.components.workers.stop(worker)
    for (const job of worker.jobs.take(Math.max(seen, worker.row.since), Infinity)) this.requeue(job, true)
    this.onStopped(worker)
  }

  /**
   * Removes the workers of a lease that has ended. A worker has a bounded number of jobs, so each worker is one step.
   */
  *endLease(lease: number): Generator<undefined, undefined> {
    for (let worker; (worker = this.components.workers.firstOf(lease)); yield) {
      this.components.workers.stop(worker)
      this.components.work.spend(worker.jobs.size)
      for (const job of [...worker.jobs]) this.onWorkerLost(job, worker)
      this.onStopped(worker)
    }
  }

  /** Stops all workers, because they belong to the old cluster and cannot reach the new one. */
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

  /**
   * Handles a job whose worker's lease has ended. The job waits for the worker's return if its task allows time for
   * that.
   */
  private onWorkerLost(job: Job, { row: { name: by } }: Worker): void {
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
    runs.recordEvent(run, taskPlan, { type: 'lost', attempt, by })
  }

  /**
   * Takes a job from a worker that has not begun it, and gives the task a new job without counting a failure.
   * `isFromHolder` says that the report comes from the lease that has the job. Without that assurance a job with a
   * grant is recalled, because a process under the earlier lease may still be running it.
   */
  private requeue(job: Job, isFromHolder: boolean): void {
    const { revocation, interpreter } = this.components
    const { state, duty } = job.row
    if (isFromHolder && duty === 'run') countDoubt(this.components.runs, job, -1)
    if (state === 'running' && isProtected(job) && !isFromHolder)
      revocation.recall(job, revoked('its worker has returned without it'))
    else revocation.close(job)
    if (duty === 'run' && state !== 'revoked') interpreter.addJob(job.run, job.taskPlan)
  }

  /**
   * Lets an attempt continue under its worker's new lease, if that is possible. Returns whether the attempt's result
   * could still be of use. An attempt at a task with `uses` is never resumed, because a grant is not carried over to
   * a new lease, but its result can still be adopted.
   */
  private resume(attempt: Attempt, position: number, worker: Worker): boolean {
    const { jobs, runs, revocation, historyWriter } = this.components
    const { run, taskPlan, task, fence, adoptable } = attempt
    const { identity, name: by } = worker.row
    const needsGrant = taskPlan.uses.length > 0 || run.isUnderGrant
    let { job } = attempt
    const isOwn = job?.row.identity === identity && job.row.position === position
    if (isOwn && job?.row.worker === worker.key) return true
    if (!job || !isOwn || (job.row.state !== 'running' && job.row.state !== 'lost')) {
      if (!adoptable || reasonToRefuse(attempt) !== undefined) return false
      // The cluster has given the attempt up and counted a failure. That is undone if no other attempt has begun since.
      const next = run.jobOf(taskPlan)
      const isNext = next ? next.row.fence === 0 : task.state === 'incident' && !taskPlan.alternate
      if (!isNext || adoptable.attempt !== task.attempts || needsGrant || job?.row.state === 'revoked') return true
      if (next) revocation.cancel(next, revoked('an earlier attempt has been resumed'))
      runs.change(run, taskPlan, { state: 'active', failures: Math.max(0, task.failures - 1), incident: null })
      job ??= jobs.add(run, taskPlan, 'paused')
      jobs.change(job, { duty: 'run', attempt: adoptable.attempt, fence, position: fence, identity })
    } else if (job.row.duty === 'run' && needsGrant) return true
    jobs.change(job, { state: 'running', worker: worker.key, due: attemptDueOf(job, historyWriter.now) })
    runs.recordEvent(run, taskPlan, { type: 'resumed', attempt: job.row.attempt, by })
    return true
  }
}
