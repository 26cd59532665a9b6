import type { OperationOf, ReplyWith } from '../../../api/commands.js'
import { PetrelError, toFailure } from '../../../api/errors.js'
import type { Charge } from '../../../api/rates.js'
import type { Verdict } from '../../../api/replies.js'
import { WORKER_RESTARTED } from '../../../api/runs.js'
import type { AttemptId } from '../../../api/workflow-operations.js'
import type { WorkflowComponents } from '../components.js'
import { revoked } from '../interpreter.js'
import { isCurrent, isProtected, type Job } from '../run.js'
import { countDoubt } from '../undo/effects.js'
import { outcomeBeforeRestart } from '../undo/former-winners.js'
import { checkGrowth, checkResult, checkRoomForResult, readValue } from '../values.js'
import { earlierOutcomeOf } from '../waiting/repeats.js'
import { type Attempt, findAttempt, hasWonClosedItem, reasonToRefuse } from './attempt.js'

type Judgement = ReplyWith<'judged'>

const verdictReply = (verdict: Verdict, reason?: string): Judgement => ({ status: 'judged', verdict, reason })

/** Turns `accepted` into `refused`, for a worker whose result has not been taken. A `rollback` verdict stays. */
const asRefusal = (reply: Judgement): Judgement =>
  reply.verdict === 'accepted' ? verdictReply('refused', reply.reason) : reply

/**
 * The shortest pause before a failed commit or rollback is delivered again. A decision is retried without end, so a
 * task's backoff of zero must not apply.
 */
const MIN_REDELIVERY_MS = 100
const FORGOTTEN = 'the cluster has no such attempt'

/**
 * Applies what workers report about their attempts: progress, results, failures, and the outcomes of commits and
 * rollbacks. A worker keeps each report in its journal until it has an answer, so any report may arrive twice, late, or
 * under a later lease than the one under which the attempt began.
 */
export class AttemptResults {
  constructor(private readonly components: WorkflowComponents) {}

  saveProgress({ attempt: id, identity, progress }: OperationOf<'save-progress'>): void {
    const attempt = findAttempt(this.components.runs, id, identity)
    if (!attempt || !isLatest(attempt)) throw new PetrelError('REVOKED', 'the task has gone on without this attempt')
    this.storeProgress(attempt, progress)
  }

  /**
   * Judges a worker's result. The first result that can be accepted wins, even if the cluster had given its attempt up.
   * Accepting such a late result is called adopting it.
   */
  done(lease: number, { attempt: id, identity, output, writes = [], charges }: OperationOf<'task-done'>): Judgement {
    const { runs, interpreter, revocation } = this.components
    const attempt = findAttempt(runs, id, identity)
    if (!attempt) return this.replyWithoutAttempt(id)
    const { run, taskPlan, task, fence, job, adoptable } = attempt
    this.noteCharges(attempt, identity, charges)
    // The worker repeats a result that has won already:
    // 1. The result is accepted, but the reply is lost.
    // 2. The worker sends the result again, and the task has an output by now.
    // 3. Without this check the result would be refused, although it is the one that the run has recorded.
    if (task.winner === fence) return this.repeatDecision(lease, job, identity)
    const earlier = !job && replyForEarlierResult(attempt)
    if (earlier) return earlier
    const refusalReason = reasonToRefuse(attempt)
    const about = { attempt: adoptable?.attempt, by: adoptable?.by }
    if (refusalReason !== undefined) {
      if (adoptable) runs.recordEvent(run, taskPlan, { type: 'refused', ...about, cause: refusalReason })
      return asRefusal(this.endLosingAttempt(lease, attempt, identity, refusalReason, false))
    }
    try {
      checkResult(run, taskPlan, output, writes)
    } catch (error) {
      // An invalid result fails the task without further attempts, because they would very likely return the same.
      return asRefusal(this.endLosingAttempt(lease, attempt, identity, toFailure(error).message, true))
    }
    checkRoomForResult(this.components.memory, run, taskPlan, output, writes)
    const isOnTime = job?.row.state === 'running' && revocation.leaseOf(job) === lease
    if (!isOnTime) runs.recordEvent(run, taskPlan, { type: 'adopted', ...about })
    interpreter.recordResult(run, taskPlan, output, writes, job)
    runs.change(run, taskPlan, { winner: fence })
    // An adoptable attempt at a transactional task always has its job. The job lasts at least until its rollback is
    // assigned to a worker, and the attempt stops being adoptable at that moment.
    if (job && taskPlan.task.transactional) {
      runs.recordEvent(run, taskPlan, { type: 'prepared', ...about })
      return this.startDecision(lease, job, 'commit')
    }
    if (job) revocation.finish(job)
    interpreter.complete(run, taskPlan, about)
    return verdictReply('accepted')
  }

  failed(
    lease: number,
    { attempt: id, identity, cause, final, unsure, progress, charges }: OperationOf<'task-failed'>,
  ): Judgement {
    const attempt = findAttempt(this.components.runs, id, identity)
    if (!attempt) return this.replyWithoutAttempt(id)
    this.noteCharges(attempt, identity, charges)
    if (attempt.task.winner === attempt.fence) return this.repeatDecision(lease, attempt.job, identity)
    const earlier = !attempt.job && replyForEarlierResult(attempt)
    if (earlier) return earlier
    try {
      if (progress !== undefined && isLatest(attempt)) this.storeProgress(attempt, progress)
    } catch (error) {
      // Progress that cannot be stored must not hide the failure. The next attempt gets the earlier progress.
      // `toFailure` throws again if the error is a bug and not a refusal.
      toFailure(error)
    }
    // Only a handler that has failed by itself is taken to have had no effect. An attempt that the cluster has given up,
    // or whose worker has lost its lease, may have been interrupted just after its effect.
    const { job, adoptable } = attempt
    const isUndisturbed = job?.row.state === 'running' && this.components.revocation.leaseOf(job) === lease
    if (adoptable && isUndisturbed && !unsure && cause !== WORKER_RESTARTED) countDoubt(this.components.runs, job, -1)
    return this.endLosingAttempt(lease, attempt, identity, cause, final === true)
  }

  /** Records that a worker has carried out a commit or a rollback or, if there is a `cause`, that it has failed to. */
  confirm({ attempt: id, identity, cause }: OperationOf<'confirm'>): void {
    const { runs, jobs, workers, revocation, interpreter, historyWriter } = this.components
    const job = findAttempt(runs, id, identity)?.job
    if (!job || job.row.identity !== identity || job.row.duty === 'run') return
    const { run, taskPlan } = job
    const { duty, attempt, state, failures, fence, worker } = job.row
    // While the attempt is still adoptable, its rollback has not been given to any worker, so nobody can confirm it.
    if (run.taskOf(taskPlan).candidates.some((one) => one.fence === fence)) return
    const about = { attempt, by: workers.get(worker)?.row.name }
    if (cause === undefined) {
      if (duty === 'commit') interpreter.complete(run, taskPlan, about)
      else runs.recordEvent(run, taskPlan, { type: 'rolled-back', ...about })
      return revocation.finish(job)
    }
    if (state === 'queued' || state === 'paused') return
    runs.recordEvent(run, taskPlan, { type: `${duty}-failed`, ...about, cause })
    revocation.close(job)
    const due = historyWriter.now + Math.max(MIN_REDELIVERY_MS, taskPlan.pauseAfter(failures + 1))
    jobs.change(job, { state: 'paused', failures: failures + 1, due })
  }

  /** Records that a worker has stopped a job that was recalled, so that the job's grant can be released. */
  relinquish(lease: number, { position }: OperationOf<'relinquish'>): void {
    for (const worker of this.components.workers.of(lease)) {
      const job = worker.jobs.get(position)
      if (job?.row.state === 'revoked') this.components.revocation.close(job)
    }
  }

  /** Answers a report about an attempt whose task's row is gone. */
  private replyWithoutAttempt(id: AttemptId): Judgement {
    const hasWon = hasWonClosedItem(this.components.runs, id)
    if (hasWon === undefined) return verdictReply('forgotten', FORGOTTEN)
    return hasWon ? verdictReply('accepted') : verdictReply('refused', 'the item has settled')
  }

  private noteCharges({ job }: Attempt, identity: string, charges: Charge[] | undefined): void {
    if (charges && job?.row.identity === identity) this.components.taskGrants.noteCharges(job, charges)
  }

  private storeProgress({ run, taskPlan, task }: Attempt, progress: string): void {
    readValue(progress, 'progress')
    checkGrowth(run, progress.length - (task.progress?.length ?? 0))
    this.components.memory.checkValues([progress], [task.progress])
    this.components.runs.change(run, taskPlan, { progress })
  }

  /**
   * Ends an attempt whose handler has returned, and that has failed or whose result is refused. The attempt counts as a
   * failure only if the task was still waiting for it. With `final`, the task gets no further attempts.
   */
  private endLosingAttempt(
    lease: number,
    attempt: Attempt,
    identity: string,
    cause: string,
    final: boolean,
  ): Judgement {
    const { runs, interpreter, revocation } = this.components
    const { run, taskPlan, task, job, adoptable } = attempt
    if (adoptable) runs.change(run, taskPlan, { candidates: task.candidates.filter((one) => one !== adoptable) })
    if (job?.row.identity !== identity) return verdictReply('refused', cause)
    const { duty, state } = job.row
    if (duty !== 'run') return this.repeatDecision(lease, job, identity, cause)
    const [counts, holder] = [isCurrent(job), revocation.leaseOf(job)]
    let reply = verdictReply('accepted', cause)
    if (holder === lease && taskPlan.task.transactional) reply = this.startDecision(lease, job, 'rollback', cause)
    // A report under another lease does not prove that the handler has stopped, so a job with a grant is recalled:
    // 1. A worker runs the attempt under a grant, and somebody copies the worker's journal.
    // 2. A second process starts from the copy, and reports under its own lease that the attempt has failed.
    // 3. Closing the job now would pass the grant on while the first process is still using it.
    else if (holder === undefined || holder === lease || !isProtected(job)) revocation.close(job)
    else if (state === 'running') revocation.recall(job, revoked(cause))
    if (counts)
      interpreter.fail(run, taskPlan, { attempt: job.row.attempt, by: adoptable?.by, cause }, { isFinal: final })
    return reply
  }

  /**
   * Turns a transaction's job into its commit or rollback. If the reporting lease is running the job, the reply tells
   * the worker to carry the decision out. Otherwise the decision is queued for the dispatcher.
   */
  private startDecision(lease: number, job: Job, duty: 'commit' | 'rollback', reason?: string): Judgement {
    const { jobs, taskGrants, revocation, historyWriter } = this.components
    const { timeoutMs } = job.taskPlan
    if (duty === 'rollback') taskGrants.release(job, 'abort')
    // Only a running job gets its decision in the reply. A worker may hear of a recall only after this reply, and would
    // then stop a decision that it had begun.
    if (revocation.leaseOf(job) !== lease || job.row.state !== 'running') {
      jobs.change(job, { duty })
      revocation.close(job)
      return verdictReply('accepted', reason)
    }
    jobs.change(job, { duty, due: timeoutMs === null ? null : historyWriter.now + timeoutMs })
    return verdictReply(duty, reason)
  }

  /**
   * Answers a report about an attempt that has been decided already. The reply repeats the decision only if this lease
   * is still running the job. In every other case the dispatcher delivers the decision as a job.
   */
  private repeatDecision(lease: number, job: Job | undefined, identity: string, reason?: string): Judgement {
    const { revocation } = this.components
    if (job?.row.identity !== identity || job.row.duty === 'run') return verdictReply('accepted', reason)
    const { duty, state, position, fence } = job.row
    // A job's position equals its fence until the dispatcher delivers its decision. The worker treats such a delivery
    // as a separate job, which this report says nothing about.
    const isOwn = position === fence
    if (isOwn && state === 'running' && revocation.leaseOf(job) === lease) return verdictReply(duty, reason)
    if (isOwn && (state === 'running' || state === 'lost' || state === 'revoked')) revocation.close(job)
    // A rollback that was delivered separately may have run before the attempt had prepared anything. `refused` tells
    // the worker that its attempt has lost, so that it can undo its own work.
    return verdictReply(duty === 'rollback' && !isOwn ? 'refused' : 'accepted', reason)
  }
}

/** Answers a report about an attempt that has, or may have, supplied a result that a repeat or a restart has set aside. */
function replyForEarlierResult({ task, fence }: Attempt): Judgement | undefined {
  const outcome = earlierOutcomeOf(task, fence) ?? outcomeBeforeRestart(task, fence)
  return outcome && (outcome === 'won' ? verdictReply('accepted') : verdictReply('forgotten', FORGOTTEN))
}

/** Whether the attempt is still adoptable, and no later attempt at its task has begun. */
const isLatest = ({ task, adoptable }: Attempt): boolean => adoptable?.attempt === task.attempts
