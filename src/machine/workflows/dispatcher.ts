import { toFailure } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import type { WorkflowComponents } from './components.js'
import { revoked } from './interpreter.js'
import { byId, type TaskQueue, urgencyOf } from './jobs.js'
import type { Job } from './run.js'
import type { Worker } from './workers.js'

/**
 * How long a job may keep its grant while no worker has room for it. The time doubles whenever the job has to release
 * the grant unused, so that the job eventually keeps it until a worker is free.
 */
const FIRST_GRACE_MS = 1000
const MAX_DOUBLINGS = 20
/**
 * The most grants that jobs may request or release unused in one log entry, from cluster version 2. A worker that joins
 * or leaves can cause any number of these steps.
 */
const STEPS_PER_ENTRY = 500

type DispatchStep = { type: 'assign'; job: Job; worker: Worker } | { type: 'ask' | 'give-back'; job: Job }

/**
 * Assigns queued jobs to workers, oldest first, and requests the grants that jobs need. The dispatcher also acts when a
 * job's timer is due, and when a job's grant arrives or is revoked. README.md in this folder lists the transitions.
 */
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

  /**
   * Renews the allowance of steps. Returns whether an earlier entry may have deferred steps, which `runToFixpoint` must
   * then take before the entry does anything else.
   */
  beginEntry(): boolean {
    this.stepsLeft = STEPS_PER_ENTRY
    this.components.taskGrants.evaluationUnits = 0
    return this.components.memory.isEnforced && this.components.jobs.dirtyTasks.size > 0
  }

  /**
   * Marks every task as dirty, because a new cluster version may allow a step in any task queue. A replica that has
   * just been restored has marked them all, and the other replicas must take the same steps.
   */
  onUpgrade(): void {
    const { taskQueues, dirtyTasks } = this.components.jobs
    for (const task of taskQueues.keys()) dirtyTasks.add(task)
  }

  /**
   * Takes steps until no job can make progress. Returns whether there was any work, in which case the scheduler of
   * sessions must run again.
   */
  runToFixpoint(): boolean {
    const { interpreter, taskGrants, jobs, memory } = this.components
    let acted = false
    for (; ; acted = true) {
      memory.update()
      if (interpreter.acquireDataLocks()) continue
      const requester = taskGrants.pendingEvents.shift()
      if (requester !== undefined) this.onGrantEvent(requester)
      else if (jobs.dirtyTasks.size === 0 || !this.takeStep()) return acted
    }
  }

  /** Acts on the jobs whose timers are due. A job has one timer, for the earlier of its own `due` and its claim's. */
  expire(): void {
    const { historyWriter, jobs, interpreter, revocation, runs, work } = this.components
    for (const job of jobs.takeDue(historyWriter.now, work.allowance)) {
      const { run, taskPlan } = job
      const { state, duty, due, claim, attempt, passes } = job.row
      if (due === null || due > historyWriter.now) {
        if (claim) runs.recordEvent(run, taskPlan, { type: 'lapsed', attempt, by: claim.by })
        jobs.change(job, { claim: null })
      } else if (state === 'paused' && duty === 'run') interpreter.endBackoff(job)
      else if (state === 'paused') jobs.change(job, { state: 'queued', due: null })
      else if (state === 'queued') this.releaseUnusedGrant(job, passes + 1)
      else if (state === 'revoked' || (state === 'lost' && duty !== 'run')) revocation.close(job)
      else if (state === 'lost') interpreter.abandon(job, revoked('its worker vanished, and did not return in time'))
      else {
        const timeout = { code: 'TIMEOUT', message: `it took longer than ${taskPlan.timeoutMs} ms` } as const
        if (duty === 'run') interpreter.abandon(job, timeout)
        else revocation.recall(job, timeout)
      }
    }
  }

  /**
   * Ends the grant requests of a task's jobs if no worker serves them any more. A job must not hold a lock, or a place
   * in a lock's queue, while nobody could run it.
   */
  releaseUnserved(task: string): void {
    const { jobs, workers, memory } = this.components
    const taskQueues = [...(jobs.taskQueues.get(task)?.values() ?? [])]
    const unserved = taskQueues.filter(
      ({ workflow, awaitingGrant }) => awaitingGrant.size > 0 && !workers.isServed(workflow, task),
    )
    const most = memory.isEnforced ? Math.max(0, this.stepsLeft) : Infinity
    const first = unserved.flatMap(({ awaitingGrant }) => awaitingGrant.take(-Infinity, most)).sort(byId)
    for (const job of first.slice(0, most)) this.take({ type: 'give-back', job })
    // The task stays dirty, so that later entries release the grants that did not fit in this one.
    jobs.dirtyTasks.add(task)
  }

  /**
   * Ends a job's wait or grant before any work has begun. The job loses no attempt, and asks again when a worker has
   * room.
   */
  private releaseUnusedGrant(job: Job, passes = job.row.passes): void {
    this.components.taskGrants.release(job, 'unused')
    this.components.jobs.change(job, { state: 'queued', due: null, passes })
  }

  /**
   * Acts on a job whose request has been granted or recalled. The state of the request tells which of the two it is.
   */
  private onGrantEvent(requester: number): void {
    const { historyWriter, jobs, taskGrants, interpreter, revocation } = this.components
    const job = jobs.getByRequester(requester)
    if (!job) return
    const { state, duty, passes } = job.row
    const recall = taskGrants.recallOf(requester)
    if (!recall) {
      if (job.taskPlan.task.user !== undefined) return interpreter.addToWorklist(job)
      // A job may keep its grant only for a while without a worker, or it could cause a deadlock:
      // 1. The job is granted a lock, but all its workers have become busy.
      // 2. The handlers that keep those workers busy ask for the same lock.
      // 3. The handlers wait for the job, and the job waits for one of them to finish.
      const graceMs = FIRST_GRACE_MS * 2 ** Math.min(passes, MAX_DOUBLINGS)
      return jobs.change(job, { state: 'queued', due: historyWriter.now + graceMs })
    }
    if (state === 'revoked') return
    if (duty === 'run' && state === 'queued') this.releaseUnusedGrant(job)
    else if (duty === 'run') interpreter.abandon(job, toFailure(recall))
    else if (state === 'running') revocation.recall(job, toFailure(recall))
    else taskGrants.release(job, 'abort')
  }

  /**
   * Takes the most urgent step of all task queues, and returns whether there was one. A task that is not dirty has no
   * step, not even a deferred one, so replicas need not agree on which tasks are dirty.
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
        if (!step || this.mustDefer(step, taskQueue)) continue
        // A run's jobs in several task queues can have the same urgency. The id breaks the tie, because the choice must
        // not depend on the order of a Set.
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
    // A job that needs only a worker goes before a job that has yet to ask, because others may be waiting for its
    // grant.
    const granted = (isFull ? urgent : ready).first
    // Cluster version 1 limits the number of grant requests in the whole task queue, whatever they ask for.
    const job =
      granted ??
      (isEnforced ? requestLimiter.next : awaitingGrant.size < LIMITS.askingTasks ? needGrant.first : undefined)
    const worker = job && workers.nextFor(workflow, task)
    return job && worker && (granted ? { type: 'assign', job, worker } : { type: 'ask', job })
  }

  /**
   * Whether the step must wait for a later entry, or for more free memory. A task queue may always have one grant
   * request, so that its runs make progress however short memory is.
   */
  private mustDefer({ type }: DispatchStep, { awaitingGrant }: TaskQueue): boolean {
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
    if (step.type === 'give-back') this.releaseUnusedGrant(job)
    else if (job.row.wants === undefined && memory.isEnforced) jobs.change(job, { wants: taskGrants.wantsOf(job) })
    else interpreter.requestUses(job)
  }

  /**
   * Puts a job in a worker's inbox. For the duty `run` this begins a new attempt, whose fence is the job's position.
   */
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
      runs.recordEvent(run, taskPlan, { type: 'started', attempt, by })
    } else if (row.duty === 'rollback') {
      // The attempt stops being adoptable when its rollback is assigned. Otherwise:
      // 1. A worker rolls back what the attempt has prepared.
      // 2. The attempt's result arrives late, and is adopted.
      // 3. The cluster orders a commit of work that has been undone.
      runs.change(run, taskPlan, { candidates: candidates.filter((one) => one.fence !== fence) })
    }
    const due = taskPlan.timeoutMs === null ? null : historyWriter.now + taskPlan.timeoutMs
    jobs.change(job, { state: 'running', attempt, fence, position, worker: worker.key, identity, due })
    workers.recordAssignment(worker, position)
    announce(worker.key)
  }
}
