import { checkCovered, type Scope } from '../../wire/admin.js'
import type { OperationOf, Reply } from '../../wire/commands.js'
import { PetrelError } from '../../wire/errors.js'
import { inboxKeyOf } from '../../wire/mail.js'
import { WORKER_SIZING, type WorkerTraits } from '../memory/workflow-sizes.js'
import { type Attempt, findAttempt, obstacleTo } from './attempt.js'
import type { Dispatch } from './dispatch.js'
import { revoked } from './flow.js'
import type { Parts } from './parts.js'
import type { Job } from './run.js'
import type { Worker } from './workers.js'

/** Workers come, return with what they were running, stop, and vanish. */
export class Crew {
  constructor(
    private readonly parts: Parts,
    private readonly dispatch: Dispatch,
  ) {}

  join(lease: number, seq: number, scope: Scope | null, operation: OperationOf<'work'>): Reply {
    const { counters, memory, runs, jobs, workers } = this.parts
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
    for (const job of jobs.lastHeldBy(identity)) if (job.row.worker !== worker.key) this.takeBack(job, false)
    for (const task of tasks) jobs.stirred.add(task)
    return { status: 'working', unwanted: unwanted.map(({ position }) => position) }
  }

  /** A worker that speaks under a later lease has left its earlier one, which must get no more jobs. */
  supersede(identity: string, lease: number): void {
    const earlier = this.parts.workers.identified(identity)
    if (!earlier || earlier.row.lease >= lease) return
    this.parts.workers.stop(earlier)
    this.parts.recalls.add(earlier.row, revoked('a later worker has the same journal'), true)
    this.onStopped(earlier)
  }

  stop(lease: number, { worker: seq, seen }: OperationOf<'stop-work'>): void {
    const worker = this.parts.workers.get(inboxKeyOf(lease, { seq }))
    if (!worker) return
    this.parts.workers.stop(worker)
    for (const job of worker.jobs.take(Math.max(seen, worker.row.since), Infinity)) this.takeBack(job, true)
    this.onStopped(worker)
  }

  /** A worker has a bounded number of jobs, so each worker is one step. */
  *endLease(lease: number): Generator<undefined, undefined> {
    for (let worker; (worker = this.parts.workers.firstOf(lease)); yield) {
      this.parts.workers.stop(worker)
      this.parts.work.spend(worker.jobs.size)
      for (const job of [...worker.jobs]) this.lose(job, worker)
      this.onStopped(worker)
    }
  }

  /** Nothing may go to the workers of another cluster. */
  disown(): void {
    for (const worker of this.parts.workers.all()) {
      this.parts.workers.stop(worker)
      this.onStopped(worker)
    }
  }

  private onStopped(worker: Worker): void {
    this.parts.workers.removeIfDone(worker)
    for (const task of worker.row.tasks) this.dispatch.releaseUnserved(task)
  }

  private lose(job: Job, { row: { name: by } }: Worker): void {
    const { jobs, runs, holds, custody, flow, chronicle } = this.parts
    const { run, stage } = job
    const { state, duty, attempt } = job.row
    if (state === 'revoked') return custody.close(job)
    if (stage.recoverWithinMs === 0) {
      custody.close(job)
      if (duty === 'run') flow.fail(run, stage, { attempt, by, cause: "its worker's lease ended" })
      return
    }
    if (duty === 'run') holds.release(job, 'abort')
    jobs.change(job, { state: 'lost', worker: null, due: chronicle.now + stage.recoverWithinMs })
    runs.note(run, stage, { type: 'lost', attempt, by })
  }

  /** It does not count as a failure. `sure`: the word is from the lease that has the job. */
  private takeBack(job: Job, sure: boolean): void {
    const { custody, flow } = this.parts
    const { state, duty, ticket } = job.row
    if (state === 'running' && ticket !== null && !sure)
      custody.recall(job, revoked('its worker has returned without it'))
    else custody.close(job)
    if (duty === 'run' && state !== 'revoked') flow.offer(job.run, job.stage)
  }

  /** Lets an attempt go on under its worker's new lease. Returns whether its result could still be of use. */
  private resume(attempt: Attempt, position: number, worker: Worker): boolean {
    const { jobs, runs, custody, chronicle } = this.parts
    const { run, stage, task, fence, candidate } = attempt
    const { identity, name: by } = worker.row
    let { job } = attempt
    const isOwn = job?.row.identity === identity && job.row.position === position
    if (isOwn && job?.row.worker === worker.key) return true
    if (!job || !isOwn || (job.row.state !== 'running' && job.row.state !== 'lost')) {
      if (!candidate || obstacleTo(attempt) !== undefined) return false
      // The cluster has given it up. That is undone if nothing else has begun since.
      const next = run.jobOf(stage)
      const isNext = next ? next.row.fence === 0 : task.state === 'incident' && !stage.alternate
      if (!isNext || candidate.attempt !== task.attempts || stage.uses.length > 0 || job?.row.state === 'revoked')
        return true
      if (next) custody.dismiss(next, revoked('an earlier attempt has been resumed'))
      runs.change(run, stage, { state: 'active', failures: Math.max(0, task.failures - 1), incident: null })
      job ??= jobs.add(run, stage, 'paused')
      jobs.change(job, { duty: 'run', attempt: candidate.attempt, fence, position: fence, identity })
    } else if (job.row.duty === 'run' && stage.uses.length > 0) return true
    const due = stage.timeoutMs === null ? null : chronicle.now + stage.timeoutMs
    jobs.change(job, { state: 'running', worker: worker.key, due })
    runs.note(run, stage, { type: 'resumed', attempt: job.row.attempt, by })
    return true
  }
}
