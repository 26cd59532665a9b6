import type { OperationOf, Reply } from '../../wire/commands.js'
import { PetrelError, toFailure } from '../../wire/errors.js'
import type { Verdict } from '../../wire/workflow-operations.js'
import { type Attempt, findAttempt, obstacleTo } from './attempt.js'
import { revoked } from './flow.js'
import type { Parts } from './parts.js'
import { isCurrent, type Job } from './run.js'
import { checkGrowth, checkResult, checkRoomForResult, readValue } from './values.js'

const judged = (verdict: Verdict, reason?: string): Reply => ({ status: 'judged', verdict, reason })

const asRefusal = (reply: Reply): Reply =>
  reply.status === 'judged' && reply.verdict === 'accepted' ? judged('refused', reply.reason) : reply

/** However short the task's backoff, since a decision is tried without end. */
const LEAST_REDELIVERY_MS = 100
const FORGOTTEN = 'the cluster has no such attempt'

/** What workers say of their attempts. Any of it may come twice, late, or under a later lease. */
export class Reports {
  constructor(private readonly parts: Parts) {}

  saveProgress({ attempt: id, identity, progress }: OperationOf<'save-progress'>): void {
    const attempt = findAttempt(this.parts.runs, id, identity)
    if (!attempt || !isLatest(attempt)) throw new PetrelError('REVOKED', 'the task has gone on without this attempt')
    this.keepProgress(attempt, progress)
  }

  done(lease: number, { attempt: id, identity, output, writes = [] }: OperationOf<'task-done'>): Reply {
    const { runs, flow, custody } = this.parts
    const attempt = findAttempt(runs, id, identity)
    if (!attempt) return judged('forgotten', FORGOTTEN)
    const { run, stage, task, fence, job, candidate } = attempt
    if (task.winner === fence) return this.handDecision(lease, job, identity)
    const obstacle = obstacleTo(attempt)
    const about = { attempt: candidate?.attempt, by: candidate?.by }
    if (obstacle !== undefined) {
      if (candidate) runs.note(run, stage, { type: 'refused', ...about, cause: obstacle })
      return asRefusal(this.wrapUp(lease, attempt, identity, obstacle, false))
    }
    try {
      checkResult(run, stage, output, writes)
    } catch (error) {
      // Another attempt would very likely give the same.
      return asRefusal(this.wrapUp(lease, attempt, identity, toFailure(error).message, true))
    }
    checkRoomForResult(this.parts.memory, run, stage, output, writes)
    const isOnTime = job?.row.state === 'running' && custody.leaseOf(job) === lease
    if (!isOnTime) runs.note(run, stage, { type: 'adopted', ...about })
    flow.decide(run, stage, output, writes, job)
    runs.change(run, stage, { winner: fence })
    // A transaction's candidate always has its job, which lasts until its rollback has been handed out.
    if (job && stage.task.transactional) {
      runs.note(run, stage, { type: 'prepared', ...about })
      return this.startDecision(lease, job, 'commit')
    }
    if (job) custody.finish(job)
    flow.complete(run, stage, about)
    return judged('accepted')
  }

  failed(lease: number, { attempt: id, identity, cause, final, progress }: OperationOf<'task-failed'>): Reply {
    const attempt = findAttempt(this.parts.runs, id, identity)
    if (!attempt) return judged('forgotten', FORGOTTEN)
    if (attempt.task.winner === attempt.fence) return this.handDecision(lease, attempt.job, identity)
    try {
      if (progress !== undefined && isLatest(attempt)) this.keepProgress(attempt, progress)
    } catch (error) {
      // The failure counts all the same, and the next attempt gets the progress from before.
      toFailure(error)
    }
    return this.wrapUp(lease, attempt, identity, cause, final === true)
  }

  confirm({ attempt: id, identity, cause }: OperationOf<'confirm'>): void {
    const { runs, jobs, workers, custody, flow, chronicle } = this.parts
    const job = findAttempt(runs, id, identity)?.job
    if (!job || job.row.identity !== identity || job.row.duty === 'run') return
    const { run, stage } = job
    const { duty, attempt, state, failures, fence, worker } = job.row
    // A rollback that has only been queued was given to nobody.
    if (run.taskOf(stage).candidates.some((one) => one.fence === fence)) return
    const about = { attempt, by: workers.get(worker)?.row.name }
    if (cause === undefined) {
      if (duty === 'commit') flow.complete(run, stage, about)
      else runs.note(run, stage, { type: 'rolled-back', ...about })
      return custody.finish(job)
    }
    if (state === 'queued' || state === 'paused') return
    runs.note(run, stage, { type: `${duty}-failed`, ...about, cause })
    custody.close(job)
    const due = chronicle.now + Math.max(LEAST_REDELIVERY_MS, stage.pauseAfter(failures + 1))
    jobs.change(job, { state: 'paused', failures: failures + 1, due })
  }

  relinquish(lease: number, { position }: OperationOf<'relinquish'>): void {
    for (const worker of this.parts.workers.of(lease)) {
      const job = worker.jobs.get(position)
      if (job?.row.state === 'revoked') this.parts.custody.close(job)
    }
  }

  private keepProgress({ run, stage, task }: Attempt, progress: string): void {
    readValue(progress, 'progress')
    checkGrowth(run, progress.length - (task.progress?.length ?? 0))
    this.parts.memory.checkValues([progress], [task.progress])
    this.parts.runs.change(run, stage, { progress })
  }

  /** For an attempt whose handler has returned, and that is not to win. */
  private wrapUp(lease: number, attempt: Attempt, identity: string, cause: string, final: boolean): Reply {
    const { runs, flow, custody } = this.parts
    const { run, stage, task, job, candidate } = attempt
    if (candidate) runs.change(run, stage, { candidates: task.candidates.filter((one) => one !== candidate) })
    if (job?.row.identity !== identity) return judged('refused', cause)
    const { duty, state } = job.row
    if (duty !== 'run') return this.handDecision(lease, job, identity, cause)
    const [counts, holder] = [isCurrent(job), custody.leaseOf(job)]
    let reply = judged('accepted', cause)
    if (holder === lease && stage.task.transactional) reply = this.startDecision(lease, job, 'rollback', cause)
    // A copy of the journal would speak under another lease too, while the handler still ran.
    else if (holder === undefined || holder === lease || job.row.ticket === null) custody.close(job)
    else if (state === 'running') custody.recall(job, revoked(cause))
    if (counts) flow.fail(run, stage, { attempt: job.row.attempt, by: candidate?.by, cause }, final)
    return reply
  }

  private startDecision(lease: number, job: Job, duty: 'commit' | 'rollback', reason?: string): Reply {
    const { jobs, holds, custody, chronicle } = this.parts
    const { timeoutMs } = job.stage
    if (duty === 'rollback') holds.release(job, 'abort')
    // A worker that has been told to stop this job may hear of it only after the verdict.
    if (custody.leaseOf(job) !== lease || job.row.state !== 'running') {
      jobs.change(job, { duty })
      custody.close(job)
      return judged('accepted', reason)
    }
    jobs.change(job, { duty, due: timeoutMs === null ? null : chronicle.now + timeoutMs })
    return judged(duty, reason)
  }

  /** For a report that has been heard before. Unless this lease has the decision, it goes by the usual way. */
  private handDecision(lease: number, job: Job | undefined, identity: string, reason?: string): Reply {
    const { custody } = this.parts
    if (job?.row.identity !== identity || job.row.duty === 'run') return judged('accepted', reason)
    const { duty, state, position, fence } = job.row
    // One that was delivered anew has a manager of its own at the worker.
    const isOwn = position === fence
    if (isOwn && state === 'running' && custody.leaseOf(job) === lease) return judged(duty, reason)
    if (isOwn && (state === 'running' || state === 'lost' || state === 'revoked')) custody.close(job)
    // That delivery may have come before the attempt had prepared anything.
    return judged(duty === 'rollback' && !isOwn ? 'refused' : 'accepted', reason)
  }
}

const isLatest = ({ task, candidate }: Attempt): boolean => candidate?.attempt === task.attempts
