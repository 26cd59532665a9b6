import type { Facts } from '../../spec/workflow/facts.js'
import type { Stage } from '../../spec/workflow/plan.js'
import { type Failure, quote, toFailure } from '../../wire/errors.js'
import type { Writes } from '../../wire/workflow-operations.js'
import type { Counters } from '../counters.js'
import type { Settings } from '../settings.js'
import type { Chronicle, Happening } from './chronicle.js'
import type { Custody } from './custody.js'
import type { Holds } from './holds.js'
import type { Jobs } from './jobs.js'
import { isCurrent, type Job, type Run } from './run.js'
import type { Runs } from './runs.js'

export type Particulars = Omit<Happening, 'type'>

export const revoked = (message: string): Failure => ({ code: 'REVOKED', message })

/** What a task's dependencies say of it. The net of a workflow has the same gates. */
function gateOf(run: Run, { task: { join = 'all' }, after }: Stage): 'open' | 'skip' | 'wait' {
  const count = (state: string): number => after.filter((earlier) => run.stateOf(earlier) === state).length
  const [done, skipped] = [count('done'), count('skipped')]
  if (join === 'settled') return done + skipped === after.length ? 'open' : 'wait'
  if (done >= (join === 'any' ? 1 : after.length)) return 'open'
  return skipped >= (join === 'any' ? after.length : 1) ? 'skip' : 'wait'
}

/** Moves a run along its graph, and a failing task down its ladder. */
export class Flow {
  /** Runs in which a job may be able to take its data. Empty between steps. */
  private readonly unsettled = new Set<Run>()

  constructor(
    private readonly settings: Settings,
    private readonly counters: Counters,
    private readonly chronicle: Chronicle,
    private readonly runs: Runs,
    private readonly jobs: Jobs,
    private readonly holds: Holds,
    private readonly custody: Custody,
  ) {}

  start(run: Run): void {
    this.advance(
      run,
      run.stages.filter((stage) => stage.original === stage && stage.after.length === 0),
    )
  }

  /** With all its attempts ahead of it. */
  begin(run: Run, stage: Stage): void {
    this.runs.change(run, stage, { state: 'active', failures: 0, incident: null })
    this.offer(run, stage)
  }

  /** Gives an active task its next job. */
  offer(run: Run, stage: Stage): void {
    this.jobs.add(run, stage, 'barred')
    this.unsettled.add(run)
  }

  wake(job: Job): void {
    this.jobs.change(job, { state: 'barred', due: null })
    this.unsettled.add(job.run)
  }

  /** Lets through the jobs whose data is free, oldest first. Returns whether there was anything to look at. */
  unbar(): boolean {
    const { size } = this.unsettled
    for (const run of this.unsettled) {
      this.unsettled.delete(run)
      for (const job of run.jobs.filter(({ row }) => row.state === 'barred')) {
        if (run.rivalOf(job.stage)) continue
        if (job.stage.task.user === undefined) this.jobs.change(job, { state: 'queued' })
        else if (job.stage.uses.length === 0) this.list(job)
        else this.askForUses(job)
      }
    }
    return size > 0
  }

  askForUses(job: Job): void {
    const refusal = this.holds.ask(job)
    if (!refusal) return
    // A name that cannot be evaluated is a fault in the run's values. An alternate would hide it, and pass over the task.
    this.abandon(job, revoked(refusal.cause), !refusal.isNameUnknown || this.settings.version < 2)
  }

  /** Puts it on its role's worklist. */
  list(job: Job): void {
    const { run, stage } = job
    const { attempts: attempt } = this.runs.change(run, stage, { attempts: run.taskOf(stage).attempts + 1 })
    const due = stage.timeoutMs === null ? null : this.chronicle.now + stage.timeoutMs
    this.jobs.change(job, { state: 'listed', attempt, due })
    this.runs.note(run, stage, { type: 'offered', attempt })
  }

  /** Ends an attempt from the cluster's side, as a failure. */
  abandon(job: Job, error: Failure, mayHandOver = true): void {
    const attempt = job.row.attempt || undefined
    this.custody.dismiss(job, error)
    this.fail(job.run, job.stage, { attempt, cause: error.message }, false, mayHandOver)
  }

  /** For a task whose job has ended. `final` spends the attempts that it has left. `mayHandOver` lets its alternate run. */
  fail(run: Run, stage: Stage, about: Particulars, final = false, mayHandOver = true): void {
    const { failures } = this.runs.change(run, stage, { failures: run.taskOf(stage).failures + 1 })
    const { cause = '' } = this.runs.note(run, stage, { type: 'failed', ...about })
    const { alternate, original } = stage
    this.unsettled.add(run)
    if (!final && failures < stage.attempts) {
      this.jobs.add(run, stage, 'paused', this.chronicle.now + stage.pauseAfter(failures))
    } else if (alternate && mayHandOver) {
      this.runs.change(run, stage, { state: 'replaced' })
      this.begin(run, alternate)
    } else {
      const last = stage === original ? cause : `its alternate ${quote(stage.name)} failed too: ${cause}`
      const { at } = this.runs.note(run, original, { type: 'incident' })
      const incident = { id: this.counters.next('fence'), cause: last, at }
      this.runs.change(run, stage, { state: 'failed' })
      this.runs.change(run, original, { state: 'incident', incident })
    }
  }

  /** Logs the one result of a task and its alternates, and dismisses every attempt but the winner's. */
  decide(run: Run, stage: Stage, output: string, writes: Writes, winner?: Job): void {
    for (const rung of stage.ladder) {
      const [job, state] = [run.jobOf(rung), run.stateOf(rung)]
      if (job && job !== winner) this.custody.dismiss(job, revoked('the task has its result from another attempt'))
      if (state === undefined) continue
      const others = state === 'active' ? 'stopped' : state === 'incident' ? 'replaced' : state
      const changes = { candidates: [], progress: null, incident: null }
      this.runs.change(run, rung, { ...changes, state: rung === stage ? 'committing' : others })
    }
    this.runs.change(run, stage.original, { output })
    this.runs.write(run, writes)
    this.unsettled.add(run)
  }

  /** Follows `decide`: at once, or for a transaction when its commit is confirmed. */
  complete(run: Run, stage: Stage, about: Particulars): void {
    this.runs.change(run, stage, { state: 'done' })
    if (stage !== stage.original) this.runs.change(run, stage.original, { state: 'done' })
    this.runs.note(run, stage, { type: 'done', ...about })
    this.unsettled.add(run)
    if (run.isLive) this.advance(run, stage.original.successors)
  }

  /** Resolves the incident of a task whose condition could not be evaluated, as if the condition were false. */
  skipByHand(run: Run, stage: Stage, about: Particulars): void {
    this.skip(run, stage, { ...about, cause: 'its incident was skipped by hand' })
    this.advance(run, stage.successors)
  }

  /** A commit that has been decided is still carried out. */
  stop(run: Run, status: 'failed' | 'cancelled', about: Particulars): void {
    const error = revoked(status === 'failed' ? 'the run has failed' : 'the run was cancelled')
    for (const job of run.jobs.filter((one) => isCurrent(one) && one.row.duty === 'run'))
      this.custody.dismiss(job, error)
    for (const stage of run.stages) {
      const state = run.stateOf(stage)
      if (state === undefined || state === 'done' || state === 'skipped') continue
      const ended = state === 'active' ? 'stopped' : state === 'incident' ? 'failed' : state
      this.runs.change(run, stage, { state: ended, candidates: [], incident: null })
    }
    this.runs.end(run, status, about)
    this.jobs.observer?.(run.row.number)
  }

  private skip(run: Run, stage: Stage, about: Particulars): void {
    this.runs.change(run, stage, { state: 'skipped', incident: null })
    this.runs.note(run, stage, { type: 'skipped', ...about })
  }

  /** A condition that cannot be evaluated is neither true nor false, so a person must decide. */
  private beginIfWanted(run: Run, stage: Stage, facts: Facts): void {
    let isWanted: boolean
    try {
      isWanted = stage.when?.(facts) ?? true
    } catch (error) {
      const { message: cause } = toFailure(error)
      // Cluster version 1 takes such a condition for false.
      if (this.settings.version < 2) return this.skip(run, stage, { cause })
      this.runs.change(run, stage, { state: 'incident' })
      const { at } = this.runs.note(run, stage, { type: 'incident', cause })
      const incident = { id: this.counters.next('fence'), cause, at, kind: 'condition' } as const
      return void this.runs.change(run, stage, { incident })
    }
    if (isWanted) this.begin(run, stage)
    else this.skip(run, stage, { cause: 'its condition is false' })
  }

  private advance(run: Run, first: Stage[]): void {
    const [stages, facts] = [[...first], run.facts(this.settings.version)]
    for (const stage of stages) {
      const gate = run.stateOf(stage) === undefined ? gateOf(run, stage) : 'wait'
      if (gate === 'wait') continue
      if (gate === 'skip') this.skip(run, stage, { cause: 'it depends on a task that was skipped' })
      else this.beginIfWanted(run, stage, facts)
      if (run.stateOf(stage) === 'skipped') stages.push(...stage.successors)
    }
    if (run.settled < run.version.plan.needed) return
    this.runs.end(run, 'done')
    this.jobs.observer?.(run.row.number)
  }
}
