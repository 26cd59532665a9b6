import { toFailure } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import type { WorkflowComponents } from '../components.js'
import { isBlockedByParent } from '../delegation/endings.js'
import { revoked } from '../interpreter.js'
import { byId, byUrgency, mustAsk, type TaskQueue, urgencyOf, type VersionQueue } from '../jobs.js'
import { mustHoldTimer } from '../operating/pauses.js'
import { deadlineOf, type Job, timeoutDueOf } from '../run.js'
import { countDoubt } from '../undo/effects.js'
import { settleChangedRuns } from '../undo/undoing.js'
import { outOfTime, withAttempt } from '../waiting/repeats.js'
import { byGrantOrder, byRank, isOrdered, priorityOf, type Rank } from './job-flows.js'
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

/**
 * The part of the cluster's limit on waiters that the jobs of one task queue may take if they have `fair` or
 * `priority`. Each flow has a limit of its own, but the number of flows has none.
 */
const SHARE_OF_WAITERS = 1 / 4

type DispatchStep = Rank & { job: Job } & ({ type: 'assign'; worker: Worker } | { type: 'ask' | 'give-back' })

const giveBack = (job: Job): DispatchStep => ({
  type: 'give-back',
  job,
  priority: priorityOf(job),
  position: job.row.id,
})

/** Takes one candidate from each version, and returns the first of them in the given order. */
function firstOf<T>(
  queues: VersionQueue[],
  candidateOf: (queue: VersionQueue) => T | undefined,
  compare: (a: T, b: T) => number,
): T | undefined {
  let first: T | undefined
  for (const queue of queues) {
    const candidate = candidateOf(queue)
    if (candidate && (!first || compare(candidate, first) < 0)) first = candidate
  }
  return first
}

/**
 * Assigns queued jobs to workers, and requests the grants that jobs need. The dispatcher also acts when a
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
    const { interpreter, taskGrants, runGrants, delegation, jobs, memory } = this.components
    let acted = false
    for (; ; acted = true) {
      memory.update()
      if (interpreter.acquireDataLocks()) continue
      const requester = taskGrants.pendingEvents.shift()
      if (requester !== undefined) this.onGrantEvent(requester)
      else if (settleChangedRuns(this.components) || delegation.settleNext() || runGrants.askNext()) continue
      else if (jobs.dirtyTasks.size === 0 || !this.takeStep()) return acted
    }
  }

  /** Acts on the jobs whose timers are due. A job has one timer, for the earliest of its `due`, its claim's and its `deadline`. */
  expire(): void {
    const { historyWriter, jobs, interpreter, revocation, runs, work } = this.components
    for (const job of jobs.takeDue(historyWriter.now, work.allowance)) {
      const { run, taskPlan } = job
      const { state, duty, due, claim, attempt, passes, isTimerHeld } = job.row
      if (isTimerHeld || Math.min(due ?? Infinity, deadlineOf(job)) > historyWriter.now) {
        if (claim) runs.recordEvent(run, taskPlan, { type: 'lapsed', attempt, by: claim.by })
        jobs.change(job, { claim: null })
      } else if (mustHoldTimer(job)) jobs.change(job, { isTimerHeld: true })
      else if (deadlineOf(job) <= historyWriter.now) interpreter.abandon(job, outOfTime(taskPlan), { isFinal: true })
      else if (state === 'paused' && duty === 'run') interpreter.endBackoff(job)
      else if (state === 'paused') jobs.change(job, { state: 'queued', due: null })
      else if (state === 'queued') this.releaseUnusedGrant(job, passes + 1)
      else if (state === 'revoked' || (state === 'lost' && duty !== 'run')) revocation.close(job)
      else if (state === 'lost') interpreter.abandon(job, revoked('its worker vanished, and did not return in time'))
      else {
        const limit = taskPlan.timeoutMs === null ? 'a stopped run waits' : `${taskPlan.timeoutMs} ms`
        const timeout = { code: 'TIMEOUT', message: `it took longer than ${limit}` } as const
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
    const { jobs, memory } = this.components
    const taskQueues = [...(jobs.taskQueues.get(task)?.values() ?? [])]
    const unserved = taskQueues.flatMap((taskQueue) => this.unservedPartsOf(taskQueue))
    const most = memory.isEnforced ? Math.max(0, this.stepsLeft) : Infinity
    const first = unserved.flatMap(({ awaitingGrant }) => awaitingGrant.take(-Infinity, most)).sort(byId)
    for (const job of first.slice(0, most)) this.take(giveBack(job))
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
    const { counters, historyWriter, jobs, taskGrants, interpreter, revocation } = this.components
    const job = jobs.getByRequester(requester)
    if (!job) return this.components.runGrants.onGrantEvent(requester)
    const { state, duty, passes } = job.row
    const recall = taskGrants.recallOf(requester)
    if (!recall) {
      if (job.taskPlan.task.user !== undefined) return interpreter.addToWorklist(job)
      if (job.taskPlan.kind === 'child') return this.components.delegation.begin(job)
      // A job may keep its grant only for a while without a worker, or it could cause a deadlock:
      // 1. The job is granted a lock, but all its workers have become busy.
      // 2. The handlers that keep those workers busy ask for the same lock.
      // 3. The handlers wait for the job, and the job waits for one of them to finish.
      // A grant that has spent from a rate gets no time at all, or its work could fall into a later window.
      const graceMs = taskGrants.hasSpent(job) ? 0 : FIRST_GRACE_MS * 2 ** Math.min(passes, MAX_DOUBLINGS)
      const order = isOrdered(job) && { grantOrder: counters.next('arrival') }
      return jobs.change(job, { state: 'queued', due: historyWriter.now + graceMs, ...order })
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
    const { jobs } = this.components
    let best: DispatchStep | undefined
    for (const task of jobs.dirtyTasks) {
      let hasAny = false
      for (const taskQueue of jobs.taskQueues.get(task)?.values() ?? []) {
        const step = this.nextStepOf(taskQueue)
        hasAny ||= step !== undefined
        if (!step || this.mustDefer(step, taskQueue)) continue
        if (!best || this.goesBefore(step, best)) best = step
      }
      if (!hasAny) jobs.dirtyTasks.delete(task)
    }
    if (best) this.take(best)
    return best !== undefined
  }

  private goesBefore(a: DispatchStep, b: DispatchStep): boolean {
    const order = this.components.memory.isFull ? urgencyOf(a.job) - urgencyOf(b.job) : byRank(a, b)
    // A run's jobs in several task queues can have the same urgency. The id breaks the tie, because the choice must not
    // depend on the order of a Set.
    return (order || byId(a.job, b.job)) < 0
  }

  /** Returns the parts of a task queue that have grant requests, although no worker serves their version. */
  private unservedPartsOf({ workflow, task, versions, awaitingGrant }: TaskQueue): VersionQueue[] {
    if (awaitingGrant === 0) return []
    const { workers } = this.components
    return [...versions].filter((one) => one.awaitingGrant.size > 0 && !workers.isServed(workflow, one, task))
  }

  private nextStepOf(taskQueue: TaskQueue): DispatchStep | undefined {
    const { workflow, task, versions, flows, awaitingGrant } = taskQueue
    const { workers, memory } = this.components
    const { isEnforced, isFull } = memory
    const unserved = isEnforced && firstOf(this.unservedPartsOf(taskQueue), (one) => one.awaitingGrant.first, byId)
    if (unserved) return giveBack(unserved)
    const queues = versions.take(-Infinity, Infinity, (queue) => !!workers.nextFor(workflow, queue, task))
    if (queues.length === 0) return undefined
    const urgent = isFull && firstOf(queues, (one) => one.urgent.first, byUrgency)
    if (urgent) return this.stepFor(urgent)
    // A job that needs only a worker goes before a job that has yet to ask, because others may be waiting for its
    // grant. Cluster version 1 limits the number of grant requests in the whole task queue, whatever they ask for.
    const nextToAsk = ({ requestLimiter, needGrant }: VersionQueue): Job | undefined =>
      isEnforced ? requestLimiter.next : awaitingGrant < LIMITS.askingTasks ? needGrant.first : undefined
    const plain = this.stepFor(firstOf(queues, (one) => one.ready.first, byId) ?? firstOf(queues, nextToAsk, byId))
    if (!flows) return plain
    const granted = firstOf(queues, (one) => one.ordered?.ready.first, byGrantOrder)
    // The parts of one flow have the same rank, and the oldest version goes first.
    const flow = firstOf(queues, (one) => one.ordered?.eligible.first, byRank)
    const ordered = granted ? this.stepFor(granted) : this.stepFor(flow?.limiter.next, flow?.position)
    if (!plain || !ordered) return plain ?? ordered
    // The queue has jobs of several versions of the workflow. A step that must wait may not hide the other one.
    const [first, second] = this.goesBefore(plain, ordered) ? [plain, ordered] : [ordered, plain]
    return this.mustDefer(first, taskQueue) ? second : first
  }

  /** Returns the step that a queued job takes next, provided that a worker has room for it. */
  private stepFor(job: Job | undefined, turnPosition?: number): DispatchStep | undefined {
    const { workers, taskGrants, historyWriter } = this.components
    if (!job) return undefined
    const { workflow, version } = job.run.row
    const worker = workers.nextFor(workflow, { version, isOfItems: job.row.item !== undefined }, job.taskPlan.name)
    if (!worker) return undefined
    const { id, due } = job.row
    // One entry acts on a limited number of timers, so a job can still have a grant that it should have given back.
    if (due !== null && due < historyWriter.now && job.row.duty === 'run' && taskGrants.hasSpent(job))
      return giveBack(job)
    const [priority, position] = [priorityOf(job), turnPosition ?? id]
    return mustAsk(job) ? { type: 'ask', job, priority, position } : { type: 'assign', job, worker, priority, position }
  }

  /**
   * Whether the step must wait for a later entry, for more free memory, or for fewer waiters. A task queue may always have one grant
   * request, so that its runs make progress however short memory is.
   */
  private mustDefer({ type, job }: DispatchStep, { awaitingGrant }: TaskQueue): boolean {
    const { memory, settings } = this.components
    if (type !== 'give-back' && isBlockedByParent(job)) return true
    if (type === 'assign' || !memory.isEnforced) return false
    if (this.isOutOfSteps) return true
    if (type !== 'ask' || awaitingGrant === 0) return false
    return memory.isNearCeiling || (isOrdered(job) && awaitingGrant >= SHARE_OF_WAITERS * settings.limits.waiters)
  }

  private take(step: DispatchStep): void {
    const { jobs, taskGrants, interpreter, memory } = this.components
    const { job } = step
    this.components.work.spend()
    if (step.type !== 'give-back') jobs.useTurn(job)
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
    const { attempts, candidates, repeat } = run.taskOf(taskPlan)
    let { attempt, fence } = row
    if (row.duty === 'run') {
      ;[attempt, fence] = [attempts + 1, position]
      const adoptable = { fence, attempt, identity, by, basis: run.dataVersionOf(taskPlan) }
      runs.change(run, taskPlan, { attempts: attempt, candidates: [...candidates, adoptable].slice(-LIMITS.adoptable) })
      if (repeat) runs.change(run, taskPlan, { repeat: withAttempt(repeat, fence) })
      countDoubt(runs, job, 1)
      runs.recordEvent(run, taskPlan, { type: 'started', attempt, by })
    } else if (row.duty === 'rollback') {
      // The attempt stops being adoptable when its rollback is assigned. Otherwise:
      // 1. A worker rolls back what the attempt has prepared.
      // 2. The attempt's result arrives late, and is adopted.
      // 3. The cluster orders a commit of work that has been undone.
      runs.change(run, taskPlan, { candidates: candidates.filter((one) => one.fence !== fence) })
    }
    const due = timeoutDueOf(taskPlan, historyWriter.now)
    jobs.change(job, { state: 'running', attempt, fence, position, worker: worker.key, identity, due })
    workers.recordAssignment(worker, position)
    announce(worker.key)
  }
}
