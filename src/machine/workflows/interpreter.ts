import { type Failure, quote, toFailure } from '../../api/errors.js'
import type { Writes } from '../../api/workflow-operations.js'
import type { Bindings } from '../../spec/workflow/bindings.js'
import { applyJoinRule, joinRuleOf } from '../../spec/workflow/joins.js'
import type { TaskPlan } from '../../spec/workflow/plan.js'
import type { Cleanup, Cleanups } from '../core/cleanups.js'
import type { Counters } from '../core/counters.js'
import type { Settings } from '../core/settings.js'
import type { WorkLimit } from '../core/work-limit.js'
import type { MemoryBudget } from '../memory/budget.js'
import { type EventDetails, type HistoryWriter, withReason } from './history-writer.js'
import type { JobRevocation } from './job-revocation.js'
import type { Jobs } from './jobs.js'
import { isCurrent, isFanOut, type Job, type Run, timeoutDueOf } from './run.js'
import type { Runs } from './runs.js'
import type { Delegator, FailureOptions, TaskContext, TaskOutcomes } from './task-context.js'
import type { TaskGrants } from './task-grants.js'
import { canLeaveEffect, mayFinish, STOPPED_ATTEMPT_MS } from './undo/effects.js'
import { becomeDormantIfAsleep } from './waiting/dormancy.js'
import { beginRepetition, repeatUnlessSatisfied } from './waiting/repeats.js'
import { listen } from './waiting/signals.js'
import { beginSleep } from './waiting/sleep.js'

export const revoked = (message: string): Failure => ({ code: 'REVOKED', message })

function joinStateOf(run: Run, { task, after }: TaskPlan): 'open' | 'skip' | 'wait' {
  const count = (state: string): number => after.filter((earlier) => run.stateOf(earlier) === state).length
  return applyJoinRule(joinRuleOf(task, after.length), count('done'), count('skipped'))
}

/**
 * Whether a task of a restarted run must wait for an earlier task that runs again. The join rule alone would not make
 * it wait if a task between the two has kept its output.
 */
function waitsForRerun(run: Run, { ancestors }: TaskPlan): boolean {
  if (!run.row.restarts) return false
  return ancestors.some(({ index }) => {
    const task = run.tasks[index]
    return task?.generation !== undefined && task.state !== 'done' && task.state !== 'skipped'
  })
}

const isDecidable = (run: Run, taskPlan: TaskPlan): boolean =>
  run.stateOf(taskPlan) === undefined && joinStateOf(run, taskPlan) !== 'wait' && !waitsForRerun(run, taskPlan)

/**
 * Moves runs forward. The interpreter begins or skips each task once its dependencies have settled, records the task's
 * result, and answers a failure with a retry, an alternate or an incident. README.md in this folder lists the states.
 */
export class RunInterpreter implements TaskOutcomes {
  /** The runs in which a `barred` job may now be able to lock its data. The set is empty between operations. */
  private readonly runsToCheck = new Set<Run>()
  /** The runs, by number, that have conditions which were left to later entries because of the work limit. */
  private readonly postponed: Cleanup<object>
  private readonly context: TaskContext

  constructor(
    private readonly settings: Settings,
    private readonly counters: Counters,
    private readonly historyWriter: HistoryWriter,
    private readonly runs: Runs,
    private readonly jobs: Jobs,
    private readonly taskGrants: TaskGrants,
    private readonly revocation: JobRevocation,
    private readonly delegation: Delegator,
    private readonly work: WorkLimit,
    memory: MemoryBudget,
    cleanups: Cleanups,
  ) {
    this.context = {
      settings,
      counters,
      memory,
      work,
      historyWriter,
      runs,
      jobs,
      taskGrants,
      revocation,
      interpreter: this,
    }
    this.postponed = cleanups.define('conditions', (number) => this.advancePostponed(Number(number)))
  }

  start(run: Run): void {
    this.advance(
      run,
      run.taskPlans.filter((taskPlan) => taskPlan.isNeeded && taskPlan.after.length === 0),
    )
  }

  /** Takes every step that is open to a run which has just got its grant, or has been restarted, resumed or migrated. */
  proceed(run: Run): void {
    this.runsToCheck.add(run)
    this.runs.passDown(run)
    if (run.item) return
    this.work.spend(run.taskPlans.length - 1)
    this.advance(
      run,
      run.taskPlans.filter(({ isNeeded }) => isNeeded),
    )
  }

  /** Makes a task active with all its attempts available, and gives it a job. */
  begin(run: Run, taskPlan: TaskPlan): void {
    const { repeat } = this.runs.change(run, taskPlan, { state: 'active', failures: 0, incident: null })
    if (taskPlan.repeat)
      this.runs.change(run, taskPlan, { repeat: beginRepetition(taskPlan.repeat, repeat, this.historyWriter.now) })
    this.addJob(run, taskPlan)
  }

  /** Gives an active task a new job, which has no backoff to wait for. */
  addJob(run: Run, taskPlan: TaskPlan): void {
    if (run.hasStopped(taskPlan)) return void this.runs.change(run, taskPlan, { state: 'stopped' })
    this.jobs.add(run, taskPlan, 'barred')
    this.runsToCheck.add(run)
  }

  endBackoff(job: Job): void {
    this.jobs.change(job, { state: 'barred', due: null })
    this.runsToCheck.add(job.run)
  }

  /**
   * Moves on the `barred` jobs whose data objects are free, oldest first. Returns whether there was any run to check.
   */
  acquireDataLocks(): boolean {
    const { size } = this.runsToCheck
    for (const run of this.runsToCheck) {
      this.runsToCheck.delete(run)
      if (run.mustWait) continue
      for (const job of run.jobs.filter(({ row }) => row.state === 'barred')) {
        if (run.conflictingTaskOf(job.taskPlan)) continue
        this.moveOn(job)
      }
      if (run.jobs[0]?.row.state === 'sleeping') becomeDormantIfAsleep(this.context, run)
    }
    return size > 0
  }

  /** Queues a worker's job whose data is free. A person's job goes on its worklist, or first requests its grant. */
  private moveOn(job: Job): void {
    const { order, kind, uses, sleep } = job.taskPlan
    const [isForWorker, isDelegated] = [kind === 'worker', kind === 'child' || isFanOut(job)]
    // Evaluating expressions may take long, so a timer that is already due brings the job back in a later entry.
    if (
      this.work.isOverrun &&
      (isDelegated || order || sleep || kind === 'signal' || (!isForWorker && job.taskPlan.hasComputedUses))
    )
      return this.jobs.change(job, { state: 'paused', due: this.historyWriter.now })
    if (isFanOut(job)) return this.delegation.begin(job)
    const cause = order && this.taskGrants.computeOrder(job, order)
    // The run's values are at fault, so another attempt would fail in the same way, and an alternate would hide it.
    if (cause !== undefined) this.abandon(job, revoked(cause), { isFinal: true, allowsAlternate: false })
    else if (isForWorker) this.jobs.change(job, { state: 'queued' })
    else if (sleep) beginSleep(this.context, job, sleep)
    else if (kind === 'signal') listen(this.context, job)
    else if (uses.length > 0) this.requestUses(job)
    else if (isDelegated) this.delegation.begin(job)
    else this.addToWorklist(job)
  }

  /** Requests the grant that a job needs. A request that is refused counts as a failure of the task. */
  requestUses(job: Job): void {
    const refusal = this.taskGrants.acquire(job)
    if (!refusal) return
    // A name or number that cannot be evaluated shows a fault in the run's values, which running an alternate would hide.
    this.abandon(job, revoked(refusal.cause), { allowsAlternate: !refusal.isNameUnknown || this.settings.version < 2 })
  }

  /** Puts a person's job on its role's worklist, which begins an attempt. */
  addToWorklist(job: Job): void {
    const { run, taskPlan } = job
    const { attempts: attempt } = this.runs.change(run, taskPlan, { attempts: run.taskOf(taskPlan).attempts + 1 })
    const due = timeoutDueOf(taskPlan, this.historyWriter.now)
    this.jobs.change(job, { state: 'listed', attempt, due })
    this.runs.recordEvent(run, taskPlan, { type: 'offered', attempt })
  }

  /** Gives up an attempt without a report from its worker, as after a timeout, and counts a failure. */
  abandon(job: Job, error: Failure, options?: FailureOptions): void {
    if (job.row.state === 'delegated') return this.stopDelegated(job, error.message, options?.isFinal === true)
    const attempt = job.row.attempt || undefined
    this.revocation.cancel(job, error)
    this.fail(job.run, job.taskPlan, { attempt, cause: error.message }, options)
  }

  /** Tells a job's items or child to stop. The job ends, with a failure for this cause, only when they have. */
  private stopDelegated(job: Job, cause: string, isFinal: boolean): void {
    if (job.row.stopping) return
    this.jobs.change(job, { stopping: { cause, isFinal }, due: null })
    this.runs.passDownFrom(job)
  }

  /**
   * Counts a failure of a task whose job has ended. The task is retried, replaced by its alternate or made an incident.
   */
  fail(run: Run, taskPlan: TaskPlan, about: EventDetails, options: FailureOptions = {}): void {
    const { isFinal = false, allowsAlternate = true, kind } = options
    const { failures } = this.runs.change(run, taskPlan, { failures: run.taskOf(taskPlan).failures + 1 })
    const { cause = '' } = this.runs.recordEvent(run, taskPlan, { type: 'failed', ...about })
    const { alternate, original } = taskPlan
    this.runsToCheck.add(run)
    const isRetried = !isFinal && failures < taskPlan.attempts
    // A late result must not revive a repetition that has ended, and that an alternate or a person has taken over.
    if (!isRetried && taskPlan.repeat) this.runs.change(run, taskPlan, { candidates: [] })
    if (run.hasStopped(taskPlan)) {
      this.runs.change(run, taskPlan, { state: 'stopped' })
    } else if (isRetried) {
      this.jobs.add(run, taskPlan, 'paused', this.historyWriter.now + taskPlan.pauseAfter(failures))
    } else if (alternate && allowsAlternate) {
      this.runs.change(run, taskPlan, { state: 'replaced' })
      this.begin(run, alternate)
    } else {
      const last = taskPlan === original ? cause : `its alternate ${quote(taskPlan.name)} failed too: ${cause}`
      const { at } = this.runs.recordEvent(run, original, { type: 'incident' })
      const incident = { id: this.counters.next('fence'), cause: last, at, ...(kind && { kind }) }
      this.runs.change(run, taskPlan, { state: 'failed' })
      this.runs.change(run, original, { state: 'incident', incident })
    }
  }

  /**
   * Records the single result of a task and its alternates, and cancels every current job but the winner's. No other
   * attempt is adoptable afterwards.
   */
  recordResult(run: Run, taskPlan: TaskPlan, output: string, writes: Writes, winner?: Job): void {
    for (const fallback of taskPlan.fallbackChain) {
      const [job, state] = [run.jobOf(fallback), run.stateOf(fallback)]
      if (job && job !== winner) this.revocation.cancel(job, revoked('the task has its result from another attempt'))
      if (state === undefined) continue
      const others = state === 'active' ? 'stopped' : state === 'incident' ? 'replaced' : state
      const changes = { candidates: [], progress: null, incident: null }
      this.runs.change(run, fallback, { ...changes, state: fallback === taskPlan ? 'committing' : others })
    }
    // All the attempts at a task have one idempotency key, so the result accounts for the effects of the others.
    if (run.tasks[taskPlan.index]?.doubts) this.runs.change(run, taskPlan, { doubts: 0 })
    this.runs.change(run, taskPlan.original, { output })
    this.runs.writeData(run, writes)
    this.runsToCheck.add(run)
  }

  /**
   * Marks a task as done and begins its successors, or repeats the task if its `until` is false. Call it after
   * `recordResult`: at once or, for a transaction, when its commit has been confirmed.
   */
  complete(run: Run, taskPlan: TaskPlan, about: EventDetails): void {
    if (run.isLive && repeatUnlessSatisfied(this.context, run, taskPlan, about)) this.runsToCheck.add(run)
    else this.markDone(run, taskPlan, about)
  }

  /** Does what `complete` does, whatever the task's `until` says. */
  markDone(run: Run, taskPlan: TaskPlan, about: EventDetails): void {
    const { repeat } = run.taskOf(taskPlan)
    if (repeat) this.runs.change(run, taskPlan, { repeat: { ...repeat, previous: null } })
    this.runs.change(run, taskPlan, { state: 'done' })
    if (taskPlan !== taskPlan.original) this.runs.change(run, taskPlan.original, { state: 'done' })
    this.runs.recordEvent(run, taskPlan, { type: 'done', ...about })
    this.runsToCheck.add(run)
    if (run.isLive) this.advance(run, taskPlan.original.successors)
  }

  /** Asks a person whether a task that has not begun should run. */
  openIncident(run: Run, taskPlan: TaskPlan, kind: 'condition' | 'outcome', cause: string): void {
    this.runs.change(run, taskPlan, { state: 'incident' })
    const { at } = this.runs.recordEvent(run, taskPlan, { type: 'incident', cause })
    this.runs.change(run, taskPlan, { incident: { id: this.counters.next('fence'), cause, at, kind } })
  }

  /** Resolves the incident of a task whose condition could not be evaluated, as if the condition were false. */
  skipByHand(run: Run, taskPlan: TaskPlan, about: EventDetails): void {
    this.skip(run, taskPlan, { ...about, cause: withReason('its incident was skipped by hand', about.cause) })
    this.advance(run, taskPlan.successors)
  }

  /**
   * Stops a live run and cancels its attempts. A commit that has been decided is still carried out. The run ends at
   * once, unless it may have tasks to undo or a grant to release. Stopping a run again changes nothing.
   */
  stop(run: Run, status: 'failed' | 'cancelled', about: EventDetails): void {
    if (run.row.ending) return
    this.stopTasks(run, run.taskPlans, status === 'failed' ? 'the run has failed' : 'the run was cancelled')
    if (run.version.plan.endsInOrder) this.runs.beginUndoing(run, status, about)
    else this.end(run, status, about)
  }

  /** Cancels the attempts at some tasks, except those whose outcome the run must learn in order to undo them. */
  stopTasks(run: Run, taskPlans: TaskPlan[], reason: string): void {
    const stopped = new Set(taskPlans)
    for (const job of run.jobs.filter((one) => isCurrent(one) && one.row.duty === 'run'))
      if (!stopped.has(job.taskPlan)) continue
      else if (mayFinish(job))
        this.jobs.change(job, { due: job.row.due ?? this.historyWriter.now + STOPPED_ATTEMPT_MS })
      else if (job.row.state === 'delegated') this.stopDelegated(job, reason, true)
      else this.revocation.cancel(job, revoked(reason))
    for (const taskPlan of taskPlans) {
      const state = run.stateOf(taskPlan)
      if (state === undefined || state === 'done' || state === 'skipped') continue
      if (run.jobOf(taskPlan)?.row.duty === 'run') continue
      const ended = state === 'active' ? 'stopped' : state === 'incident' ? 'failed' : state
      // A late result tells the run that there is something to undo, so such attempts stay adoptable.
      const candidates = canLeaveEffect(taskPlan) ? run.taskOf(taskPlan).candidates : []
      this.runs.change(run, taskPlan, { state: ended, candidates, incident: null })
    }
  }

  /** Ends a run that has finished undoing, with the cause for which it was stopped. */
  endStopped(run: Run): void {
    const { by, token, cause, given } = run.row.history.findLast(({ type }) => type === 'undoing') ?? {}
    const { givenCause } = this.historyWriter
    this.historyWriter.givenCause = given && cause
    this.end(run, run.row.ending ?? 'failed', { by, token, cause })
    this.historyWriter.givenCause = givenCause
  }

  private end(run: Run, status: 'done' | 'failed' | 'cancelled', about?: EventDetails): void {
    this.runs.end(run, status, about)
    this.jobs.feed.runChanged(run.row.number)
  }

  private skip(run: Run, taskPlan: TaskPlan, about: EventDetails): void {
    this.runs.change(run, taskPlan, { state: 'skipped', incident: null })
    this.runs.recordEvent(run, taskPlan, { type: 'skipped', ...about })
  }

  /**
   * Begins a task if its condition is true, and skips it if the condition is false. A condition that cannot be
   * evaluated opens an incident, so that a person decides.
   */
  private beginIfConditionHolds(run: Run, taskPlan: TaskPlan, bindings: Bindings): void {
    let holds: boolean
    try {
      holds = taskPlan.when?.(bindings) ?? true
    } catch (error) {
      const { message: cause } = toFailure(error)
      // Cluster version 1 takes such a condition for false.
      if (this.settings.version < 2) return this.skip(run, taskPlan, { cause })
      return this.openIncident(run, taskPlan, 'condition', cause)
    } finally {
      this.work.spendOnSteps(bindings.takeSteps())
    }
    if (holds) this.begin(run, taskPlan)
    else this.skip(run, taskPlan, { cause: 'its condition is false' })
  }

  /** Begins or skips each of the tasks whose dependencies have settled, and then the successors of those it skipped. */
  private advance(run: Run, first: TaskPlan[]): void {
    if (run.item || !run.isGoingForward || run.mustWait) return
    // In a restarted run, a task may be waiting for one that is further back than those in its `after`.
    const taskPlans = run.row.restarts ? run.taskPlans.filter(({ isNeeded }) => isNeeded) : [...first]
    const bindings = run.bindings(this.settings.version)
    for (const taskPlan of taskPlans) {
      if (!isDecidable(run, taskPlan)) continue
      if (taskPlan.when && this.postponesConditions(run)) continue
      this.beginOrSkip(run, taskPlan, bindings)
      if (run.stateOf(taskPlan) === 'skipped') taskPlans.push(...taskPlan.successors)
    }
    this.endIfSettled(run)
  }

  /**
   * Leaves the run's conditions to later entries if this entry has overrun its work limit, and returns whether they
   * are left. A new condition waits behind postponed ones, because it may ask whether one of their tasks was skipped.
   */
  private postponesConditions(run: Run): boolean {
    const subject = String(run.row.number)
    if (this.postponed.pending(subject)) return true
    if (this.work.isOverrun) this.postponed.postpone(subject, {})
    return this.work.isOverrun
  }

  /** Decides the tasks that `advance` left, in the order of the plan. The run may have ended or been removed since. */
  private *advancePostponed(number: number): Generator<undefined, undefined> {
    const run = this.runs.byNumber.get(number)
    if (!run?.isGoingForward || run.mustWait) return
    const bindings = run.bindings(this.settings.version)
    for (const taskPlan of run.taskPlans) {
      if (!taskPlan.isNeeded || !isDecidable(run, taskPlan)) continue
      this.beginOrSkip(run, taskPlan, bindings)
      this.endIfSettled(run)
      yield
    }
  }

  private beginOrSkip(run: Run, taskPlan: TaskPlan, bindings: Bindings): void {
    if (joinStateOf(run, taskPlan) === 'open') this.beginIfConditionHolds(run, taskPlan, bindings)
    else this.skip(run, taskPlan, { cause: 'it depends on a task that was skipped' })
  }

  private endIfSettled(run: Run): void {
    if (run.settled >= run.version.plan.needed) this.end(run, 'done')
  }
}
