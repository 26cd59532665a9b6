import type { OperationOf, Reply } from '../../api/commands.js'
import { PetrelError, toFailure } from '../../api/errors.js'
import type { Verdict } from '../../api/replies.js'
import { type Attempt, findAttempt, reasonToRefuse } from './attempt.js'
import type { WorkflowComponents } from './components.js'
import { revoked } from './interpreter.js'
import { isCurrent, type Job } from './run.js'
import { checkGrowth, checkResult, checkRoomForResult, readValue } from './values.js'

const judged = (verdict: Verdict, reason?: string): Reply => ({ status: 'judged', verdict, reason })

const asRefusal = (reply: Reply): Reply =>
  reply.status === 'judged' && reply.verdict === 'accepted' ? judged('refused', reply.reason) : reply

/** However short the task's backoff, since a decision is tried without end. */
const MIN_REDELIVERY_MS = 100
const FORGOTTEN = 'the cluster has no such attempt'

/** What workers say of their attempts. Any of it may come twice, late, or under a later lease. */
export class AttemptResults {
  constructor(private readonly components: WorkflowComponents) {}

  saveProgress({ attempt: id, identity, progress }: OperationOf<'save-progress'>): void {
    const attempt = findAttempt(this.components.runs, id, identity)
    if (!attempt || !isLatest(attempt)) throw new PetrelError('REVOKED', 'the task has gone on without this attempt')
    this.keepProgress(attempt, progress)
  }

  done(lease: number, { attempt: id, identity, output, writes = [] }: OperationOf<'task-done'>): Reply {
    const { runs, interpreter, revocation } = this.components
    const attempt = findAttempt(runs, id, identity)
    if (!attempt) return judged('forgotten', FORGOTTEN)
    const { run, taskPlan, task, fence, job, adoptable } = attempt
    if (task.winner === fence) return this.handDecision(lease, job, identity)
    const refusalReason = reasonToRefuse(attempt)
    const about = { attempt: adoptable?.attempt, by: adoptable?.by }
    if (refusalReason !== undefined) {
      if (adoptable) runs.note(run, taskPlan, { type: 'refused', ...about, cause: refusalReason })
      return asRefusal(this.endLosingAttempt(lease, attempt, identity, refusalReason, false))
    }
    try {
      checkResult(run, taskPlan, output, writes)
    } catch (error) {
      // Another attempt would very likely give the same.
      return asRefusal(this.endLosingAttempt(lease, attempt, identity, toFailure(error).message, true))
    }
    checkRoomForResult(this.components.memory, run, taskPlan, output, writes)
    const isOnTime = job?.row.state === 'running' && revocation.leaseOf(job) === lease
    if (!isOnTime) runs.note(run, taskPlan, { type: 'adopted', ...about })
    interpreter.decide(run, taskPlan, output, writes, job)
    runs.change(run, taskPlan, { winner: fence })
    // A transaction's candidate always has its job, which lasts until its rollback has been handed out.
    if (job && taskPlan.task.transactional) {
      runs.note(run, taskPlan, { type: 'prepared', ...about })
      return this.startDecision(lease, job, 'commit')
    }
    if (job) revocation.finish(job)
    interpreter.complete(run, taskPlan, about)
    return judged('accepted')
  }

  failed(lease: number, { attempt: id, identity, cause, final, progress }: OperationOf<'task-failed'>): Reply {
    const attempt = findAttempt(this.components.runs, id, identity)
    if (!attempt) return judged('forgotten', FORGOTTEN)
    if (attempt.task.winner === attempt.fence) return this.handDecision(lease, attempt.job, identity)
    try {
      if (progress !== undefined && isLatest(attempt)) this.keepProgress(attempt, progress)
    } catch (error) {
      // The failure counts all the same, and the next attempt gets the progress from before.
      toFailure(error)
    }
    return this.endLosingAttempt(lease, attempt, identity, cause, final === true)
  }

  confirm({ attempt: id, identity, cause }: OperationOf<'confirm'>): void {
    const { runs, jobs, workers, revocation, interpreter, historyWriter } = this.components
    const job = findAttempt(runs, id, identity)?.job
    if (!job || job.row.identity !== identity || job.row.duty === 'run') return
    const { run, taskPlan } = job
    const { duty, attempt, state, failures, fence, worker } = job.row
    // A rollback that has only been queued was given to nobody.
    if (run.taskOf(taskPlan).candidates.some((one) => one.fence === fence)) return
    const about = { attempt, by: workers.get(worker)?.row.name }
    if (cause === undefined) {
      if (duty === 'commit') interpreter.complete(run, taskPlan, about)
      else runs.note(run, taskPlan, { type: 'rolled-back', ...about })
      return revocation.finish(job)
    }
    if (state === 'queued' || state === 'paused') return
    runs.note(run, taskPlan, { type: `${duty}-failed`, ...about, cause })
    revocation.close(job)
    const due = historyWriter.now + Math.max(MIN_REDELIVERY_MS, taskPlan.pauseAfter(failures + 1))
    jobs.change(job, { state: 'paused', failures: failures + 1, due })
  }

  relinquish(lease: number, { position }: OperationOf<'relinquish'>): void {
    for (const worker of this.components.workers.of(lease)) {
      const job = worker.jobs.get(position)
      if (job?.row.state === 'revoked') this.components.revocation.close(job)
    }
  }

  private keepProgress({ run, taskPlan, task }: Attempt, progress: string): void {
    readValue(progress, 'progress')
    checkGrowth(run, progress.length - (task.progress?.length ?? 0))
    this.components.memory.checkValues([progress], [task.progress])
    this.components.runs.change(run, taskPlan, { progress })
  }

  /** For an attempt whose handler has returned, and that is not to win. */
  private endLosingAttempt(lease: number, attempt: Attempt, identity: string, cause: string, final: boolean): Reply {
    const { runs, interpreter, revocation } = this.components
    const { run, taskPlan, task, job, adoptable } = attempt
    if (adoptable) runs.change(run, taskPlan, { candidates: task.candidates.filter((one) => one !== adoptable) })
    if (job?.row.identity !== identity) return judged('refused', cause)
    const { duty, state } = job.row
    if (duty !== 'run') return this.handDecision(lease, job, identity, cause)
    const [counts, holder] = [isCurrent(job), revocation.leaseOf(job)]
    let reply = judged('accepted', cause)
    if (holder === lease && taskPlan.task.transactional) reply = this.startDecision(lease, job, 'rollback', cause)
    // A copy of the journal would speak under another lease too, while the handler still ran.
    else if (holder === undefined || holder === lease || job.row.ticket === null) revocation.close(job)
    else if (state === 'running') revocation.recall(job, revoked(cause))
    if (counts)
      interpreter.fail(run, taskPlan, { attempt: job.row.attempt, by: adoptable?.by, cause }, { isFinal: final })
    return reply
  }

  private startDecision(lease: number, job: Job, duty: 'commit' | 'rollback', reason?: string): Reply {
    const { jobs, taskGrants, revocation, historyWriter } = this.components
    const { timeoutMs } = job.taskPlan
    if (duty === 'rollback') taskGrants.release(job, 'abort')
    // A worker that has been told to stop this job may hear of it only after the verdict.
    if (revocation.leaseOf(job) !== lease || job.row.state !== 'running') {
      jobs.change(job, { duty })
      revocation.close(job)
      return judged('accepted', reason)
    }
    jobs.change(job, { duty, due: timeoutMs === null ? null : historyWriter.now + timeoutMs })
    return judged(duty, reason)
  }

  /** For a report that has been heard before. Unless this lease has the decision, it goes by the usual way. */
  private handDecision(lease: number, job: Job | undefined, identity: string, reason?: string): Reply {
    const { revocation } = this.components
    if (job?.row.identity !== identity || job.row.duty === 'run') return judged('accepted', reason)
    const { duty, state, position, fence } = job.row
    // One that was delivered anew has a manager of its own at the worker.
    const isOwn = position === fence
    if (isOwn && state === 'running' && revocation.leaseOf(job) === lease) return judged(duty, reason)
    if (isOwn && (state === 'running' || state === 'lost' || state === 'revoked')) revocation.close(job)
    // That delivery may have come before the attempt had prepared anything.
    return judged(duty === 'rollback' && !isOwn ? 'refused' : 'accepted', reason)
  }
}

const isLatest = ({ task, adoptable }: Attempt): boolean => adoptable?.attempt === task.attempts
