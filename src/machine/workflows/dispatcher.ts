import { toFailure } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import type { WorkflowComponents } from './components.js'
import { revoked } from './interpreter.js'
import { byId, type TaskQueue, urgencyOf } from './jobs.js'
import type { Job } from './run.js'
import type { Worker } from './workers.js'

/** How long a job keeps what it was granted while no worker has room. It doubles, so that the job is not passed for ever. */
const FIRST_GRACE_MS = 1000
const MAX_DOUBLINGS = 20
/** How many jobs may ask or give back in one log entry. A worker that comes or goes can set off any number. */
const STEPS_PER_ENTRY = 500

type DispatchStep = { type: 'assign'; job: Job; worker: Worker } | { type: 'ask' | 'give-back'; job: Job }

/** Hands queued jobs to workers, oldest first, and acts on the jobs' timers and on news of what they use. */
export class JobDispatcher {
  private stepsLeft = STEPS_PER_ENTRY

  constructor(private readonly components: WorkflowComponents) {}

  /** Whether the last entry used up its steps, so that the leader should add another at once. */
  get isBehind(): boolean {
    return this.isOutOfSteps && this.components.memory.isEnforced
  }

  /** Each unit of work that went into evaluating the names of what tasks use counts as a step. */
  private get isOutOfSteps(): boolean {
    return this.stepsLeft <= this.components.taskGrants.evaluationUnits
  }

  /** Returns whether an earlier entry may have put off steps, which `runToFixpoint` must take before anything else. */
  beginEntry(): boolean {
    this.stepsLeft = STEPS_PER_ENTRY
    this.components.taskGrants.evaluationUnits = 0
    return this.components.memory.isEnforced && this.components.jobs.dirtyTasks.size > 0
  }

  /** A new cluster version may allow a step in any line. A restored replica has stirred them all, and the others must too. */
  onUpgrade(): void {
    const { taskQueues, dirtyTasks } = this.components.jobs
    for (const task of taskQueues.keys()) dirtyTasks.add(task)
  }

  /** Returns whether it did anything. */
  runToFixpoint(): boolean {
    const { interpreter, taskGrants, jobs, memory } = this.components
    let acted = false
    for (; ; acted = true) {
      memory.update()
      if (interpreter.acquireDataLocks()) continue
      const ticket = taskGrants.pendingEvents.shift()
      if (ticket !== undefined) this.onGrantEvent(ticket)
      else if (jobs.dirtyTasks.size === 0 || !this.takeStep()) return acted
    }
  }

  expire(): void {
    const { historyWriter, jobs, interpreter, revocation, runs, work } = this.components
    for (const job of jobs.takeDue(historyWriter.now, work.allowance)) {
      const { run, taskPlan } = job
      const { state, duty, due, claim, attempt, passes } = job.row
      if (due === null || due > historyWriter.now) {
        if (claim) runs.note(run, taskPlan, { type: 'lapsed', attempt, by: claim.by })
        jobs.change(job, { claim: null })
      } else if (state === 'paused' && duty === 'run') interpreter.wake(job)
      else if (state === 'paused') jobs.change(job, { state: 'queued', due: null })
      else if (state === 'queued') this.giveBack(job, passes + 1)
      else if (state === 'revoked' || (state === 'lost' && duty !== 'run')) revocation.close(job)
      else if (state === 'lost') interpreter.abandon(job, revoked('its worker vanished, and did not return in time'))
      else {
        const timeout = { code: 'TIMEOUT', message: `it took longer than ${taskPlan.timeoutMs} ms` } as const
        if (duty === 'run') interpreter.abandon(job, timeout)
        else revocation.recall(job, timeout)
      }
    }
  }

  /** A job asks for what it uses only when a worker could take it, and must not sit on it while there is none. */
  releaseUnserved(task: string): void {
    const { jobs, workers, memory } = this.components
    const taskQueues = [...(jobs.taskQueues.get(task)?.values() ?? [])]
    const unserved = taskQueues.filter(
      ({ workflow, awaitingGrant }) => awaitingGrant.size > 0 && !workers.isServed(workflow, task),
    )
    const most = memory.isEnforced ? Math.max(0, this.stepsLeft) : Infinity
    const first = unserved.flatMap(({ awaitingGrant }) => awaitingGrant.take(-Infinity, most)).sort(byId)
    for (const job of first.slice(0, most)) this.take({ type: 'give-back', job })
    // Later entries give back the rest.
    jobs.dirtyTasks.add(task)
  }

  /** It asks again when a worker has room, and loses no attempt. */
  private giveBack(job: Job, passes = job.row.passes): void {
    this.components.taskGrants.release(job, 'unused')
    this.components.jobs.change(job, { state: 'queued', due: null, passes })
  }

  private onGrantEvent(ticket: number): void {
    const { historyWriter, jobs, taskGrants, interpreter, revocation } = this.components
    const job = jobs.withTicket(ticket)
    if (!job) return
    const { state, duty, passes } = job.row
    const recall = taskGrants.recallOf(ticket)
    if (!recall) {
      if (job.taskPlan.task.user !== undefined) return interpreter.list(job)
      // The handlers that fill its workers may be waiting for just what it has been granted.
      const graceMs = FIRST_GRACE_MS * 2 ** Math.min(passes, MAX_DOUBLINGS)
      return jobs.change(job, { state: 'queued', due: historyWriter.now + graceMs })
    }
    if (state === 'revoked') return
    if (duty === 'run' && state === 'queued') this.giveBack(job)
    else if (duty === 'run') interpreter.abandon(job, toFailure(recall))
    else if (state === 'running') revocation.recall(job, toFailure(recall))
    else taskGrants.release(job, 'abort')
  }

  /**
   * Takes the most urgent step of all lines, and returns whether there was one. A task that is not stirred has no step,
   * now or put off, so replicas need not agree on which are stirred.
   */
  private takeStep(): boolean {
    const { jobs, memory } = this.components
    const rankOf = memory.isFull ? urgencyOf : ({ row }: Job): number => row.id
    let best: DispatchStep | undefined
    for (const task of jobs.dirtyTasks) {
      let hasAny = false
      for (const taskQueue of jobs.taskQueues.get(task)?.values() ?? []) {
        const step = this.nextStepOf(taskQueue)
        hasAny ||= step !== undefined
        if (!step || this.mustPutOff(step, taskQueue)) continue
        // One run may have jobs in several lines, and the choice among them must not follow the order of a Set.
        if (!best || (rankOf(step.job) - rankOf(best.job) || byId(step.job, best.job)) < 0) best = step
      }
      if (!hasAny) jobs.dirtyTasks.delete(task)
    }
    if (best) this.take(best)
    return best !== undefined
  }

  private nextStepOf({
    workflow,
    task,
    ready,
    urgent,
    needGrant,
    requestLimiter,
    awaitingGrant,
  }: TaskQueue): DispatchStep | undefined {
    const { workers, memory } = this.components
    const { isEnforced, isFull } = memory
    const unserved = isEnforced && awaitingGrant.size > 0 && !workers.isServed(workflow, task) && awaitingGrant.first
    if (unserved) return { type: 'give-back', job: unserved }
    // One that has its grant goes first, since others wait for what it holds.
    const granted = (isFull ? urgent : ready).first
    // Cluster version 1 limits the askers of the whole line, whatever they ask for.
    const job =
      granted ??
      (isEnforced ? requestLimiter.next : awaitingGrant.size < LIMITS.askingTasks ? needGrant.first : undefined)
    const worker = job && workers.nextFor(workflow, task)
    return job && worker && (granted ? { type: 'assign', job, worker } : { type: 'ask', job })
  }

  /** A line can always have one asker, so its runs go on however short memory is. */
  private mustPutOff({ type }: DispatchStep, { awaitingGrant }: TaskQueue): boolean {
    const { memory } = this.components
    if (type === 'assign' || !memory.isEnforced) return false
    return this.isOutOfSteps || (type === 'ask' && awaitingGrant.size > 0 && memory.isNearCeiling)
  }

  private take(step: DispatchStep): void {
    const { jobs, taskGrants, interpreter, memory } = this.components
    const { job } = step
    this.components.work.spend()
    if (step.type === 'assign') return this.assign(job, step.worker)
    this.stepsLeft--
    if (step.type === 'give-back') this.giveBack(job)
    else if (job.row.wants === undefined && memory.isEnforced) jobs.change(job, { wants: taskGrants.wantsOf(job) })
    else interpreter.requestUses(job)
  }

  private assign(job: Job, worker: Worker): void {
    const { counters, historyWriter, runs, jobs, workers, announce } = this.components
    const { run, taskPlan, row } = job
    const { identity, name: by } = worker.row
    const position = counters.next('fence')
    const { attempts, candidates } = run.taskOf(taskPlan)
    let { attempt, fence } = row
    if (row.duty === 'run') {
      ;[attempt, fence] = [attempts + 1, position]
      const adoptable = { fence, attempt, identity, by, basis: run.dataVersionOf(taskPlan) }
      runs.change(run, taskPlan, { attempts: attempt, candidates: [...candidates, adoptable].slice(-LIMITS.adoptable) })
      runs.note(run, taskPlan, { type: 'started', attempt, by })
    } else if (row.duty === 'rollback') {
      // From here on it may have been undone, so it must never win.
      runs.change(run, taskPlan, { candidates: candidates.filter((one) => one.fence !== fence) })
    }
    const due = taskPlan.timeoutMs === null ? null : historyWriter.now + taskPlan.timeoutMs
    jobs.change(job, { state: 'running', attempt, fence, position, worker: worker.key, identity, due })
    workers.serve(worker, position)
    announce(worker.key)
  }
}
