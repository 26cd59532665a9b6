import { assertDefined } from '../../base/assert.js'
import { compareText, getOrAdd } from '../../base/collections.js'
import { MultiMap } from '../../base/multi-map.js'
import { SortedList } from '../../base/sorted-list.js'
import { SortedMap, SortedMultiMap } from '../../base/sorted-map.js'
import type { TaskPlan } from '../../spec/workflow/plan.js'
import type { ChangeFeed } from '../change-feed.js'
import type { Calendar } from '../core/calendar.js'
import type { Counters } from '../core/counters.js'
import { Timers } from '../core/timers.js'
import { afterGrant, type Turn } from '../core/turns.js'
import { JOB_SIZING } from '../memory/workflow-sizes.js'
import type { Store, Table } from '../store.js'
import { isOrdered, type JobFlow, JobFlows, OrderedJobs, waitsInFlow } from './dispatch/job-flows.js'
import { notePhase, phaseOf } from './dispatch/job-phases.js'
import { GrantRequestLimiter } from './dispatch/request-limiter.js'
import type { Workers } from './dispatch/workers.js'
import type { JobRow } from './rows.js'
import { deadlineOf, isFanOut, isWorking, type Job, type Run } from './run.js'
import type { Runs } from './runs.js'
import { Sleepers } from './waiting/sleepers.js'

/** The jobs of one worker's task of one workflow, across all versions of the workflow. */
export interface TaskQueue {
  workflow: string
  task: string
  /** Each version has indexes of its own, so that a worker which is limited to versions never searches for a job. */
  versions: SortedMap<VersionQueue>
  /** The flows of the jobs that have `fair` or `priority`. A key has one turn, however many versions it has jobs of. */
  flows: JobFlows | undefined
  /** The number of jobs that have requested a grant and have not begun. */
  awaitingGrant: number
}

/** The part of a task queue whose runs have one version. The maps are keyed by job id. */
export interface VersionQueue {
  version: number
  /** Whether the jobs are those of items, which not every worker can run. */
  isOfItems: boolean
  /** The queued jobs that need only a worker. */
  ready: SortedMap<Job>
  /** All the queued jobs that need only a worker, including those in `ordered`, in the order of `byUrgency`. */
  urgent: SortedList<Job>
  /** The queued jobs that have yet to request a grant for what their task uses. */
  needGrant: SortedMap<Job>
  requestLimiter: GrantRequestLimiter
  /** The jobs that have `fair` or `priority`. They are not in `ready`, `needGrant` or `requestLimiter`. */
  ordered: OrderedJobs | undefined
  /** The jobs that have requested a grant and have not begun. A job that has its grant is in `ready` too. */
  awaitingGrant: SortedMap<Job>
  /** The number of jobs in any state but `barred`. */
  size: number
  /** The number of jobs that workers have, which are those in the states `running` and `revoked`. */
  running: number
}

export const byId = (a: Job, b: Job): number => a.row.id - b.row.id

/**
 * Returns a job's rank for when memory is full: commits and rollbacks come first, and then the jobs of the oldest runs.
 * In the usual order all runs advance side by side, so their outputs could fill the memory before any run had ended and
 * could be removed.
 */
export const urgencyOf = ({ row }: Job): number => (row.duty === 'run' ? row.run : row.id - Number.MAX_SAFE_INTEGER)

/** The items of one run all have the same urgency, so the id breaks ties. */
export const byUrgency = (a: Job, b: Job): number => urgencyOf(a) - urgencyOf(b) || byId(a, b)

/** Whether a queued job has to request a grant before a worker can have it. */
export const mustAsk = ({ row, taskPlan }: Job): boolean =>
  row.duty === 'run' && taskPlan.uses.length > 0 && row.ticket === null

const emptyVersionQueue = (version: number, isOfItems: boolean): VersionQueue => ({
  version,
  isOfItems,
  ready: new SortedMap(),
  urgent: new SortedList(byUrgency),
  needGrant: new SortedMap(),
  requestLimiter: new GrantRequestLimiter(),
  ordered: undefined,
  awaitingGrant: new SortedMap(),
  size: 0,
  running: 0,
})

function updateIndex(jobs: SortedMap<Job>, key: number, job: Job, change: 1 | -1): void {
  if (change > 0) jobs.add(key, job)
  else jobs.delete(key)
}

/**
 * Stores all jobs, and indexes each by what it waits for. Change a job only with `change`, which updates the indexes.
 */
export class Jobs {
  readonly feed: ChangeFeed
  /** The task queues by the name of the task, and then by the name of the workflow. */
  readonly taskQueues = new Map<string, Map<string, TaskQueue>>()
  /** All task queues in order of workflow and then of task, for paged reads. */
  readonly sortedTaskQueues = new SortedList<TaskQueue>(
    (a, b) => compareText(a.workflow, b.workflow) || compareText(a.task, b.task),
  )
  /** The listed jobs by role, and then by id. */
  readonly worklists = new SortedMultiMap<string, Job>()
  /**
   * The names of the tasks for which the dispatcher may have a step to take. Between entries, only tasks with deferred
   * steps are left.
   */
  readonly dirtyTasks = new Set<string>()
  readonly sleepers = new Sleepers()
  private readonly table: Table<JobRow>
  private readonly byRequester = new Map<number, Job>()
  private readonly byIdentity = new MultiMap<string, Job>()
  private readonly timers = new Timers<Job>(byId)

  constructor(
    store: Store,
    private readonly counters: Counters,
    private readonly runs: Runs,
    private readonly workers: Workers,
    private readonly calendar: Calendar,
  ) {
    this.feed = store.feed
    this.table = store.table<JobRow>(
      'job',
      ({ id }) => id,
      (row) => {
        const run = runs.holderOf(row)
        const job = this.track({ row, run, taskPlan: assertDefined(run.taskPlans[row.stage], 'the stage') })
        const fanOut = row.state === 'delegated' && isFanOut(job) && run.fanOutOf(job.taskPlan)
        if (fanOut) fanOut.job = job
        run.jobs.sort(byId)
      },
      JOB_SIZING,
      Number,
    )
  }

  get nextDue(): number {
    return Math.min(this.timers.nextDue, this.sleepers.byLogTime.nextDue)
  }

  takeDue(now: number, maxCount: number): Job[] {
    return this.timers.takeDue(now, maxCount)
  }

  getByRequester(requester: number): Job | undefined {
    return this.byRequester.get(requester)
  }

  /** Returns the jobs that a worker with this identity is running, or was running when its lease ended. */
  lastHeldBy(identity: string): Job[] {
    return [...this.byIdentity.get(identity)].sort(byId)
  }

  add(run: Run, taskPlan: TaskPlan, state: 'paused' | 'barred', due: number | null = null): Job {
    const row: JobRow = {
      id: this.counters.next('arrival'),
      run: run.row.number,
      stage: taskPlan.index,
      duty: 'run',
      state,
      attempt: 0,
      fence: 0,
      position: 0,
      worker: null,
      identity: null,
      ticket: null,
      due,
      passes: 0,
      failures: 0,
      claim: null,
    }
    if (run.item) row.item = run.item.index
    const repeat = run.tasks[taskPlan.index]?.repeat
    if (repeat) row.iteration = repeat.iteration
    if (repeat?.deadline != null) row.deadline = repeat.deadline
    this.table.save(row)
    return this.track({ row, run, taskPlan, phaseSince: undefined })
  }

  change(job: Job, changes: Partial<JobRow>): void {
    const worker = this.workers.get(job.row.worker)
    this.index(job, -1)
    const phase = phaseOf(job.row)
    const { turn } = Object.assign(job.row, changes)
    notePhase(this.feed, job, phase, phaseOf(job.row), this.calendar.logTime)
    const leavesTurn = turn && !waitsInFlow(job.row)
    if (leavesTurn) job.row.turn = null
    this.index(job, 1)
    this.table.save(job.row)
    this.runs.noteChange(job.run)
    if (leavesTurn) this.storeTurn(job, turn)
    if (worker) this.workers.removeIfDone(worker)
  }

  remove(job: Job): void {
    const { row, run } = job
    const worker = this.workers.get(row.worker)
    this.index(job, -1)
    notePhase(this.feed, job, phaseOf(row), undefined, this.calendar.logTime)
    run.jobs = run.jobs.filter((other) => other !== job)
    this.table.delete(row)
    this.runs.noteChange(run)
    if (row.turn) this.storeTurn(job, row.turn)
    if (worker) this.workers.removeIfDone(worker)
  }

  /** Calls `migrate`, which gives the run another version, and binds each of the run's jobs to its task in that version. */
  moveAll(run: Run, migrate: () => void): void {
    for (const job of run.jobs) this.index(job, -1)
    migrate()
    for (const job of run.jobs) {
      job.taskPlan = assertDefined(run.version.plan.byName.get(job.taskPlan.name), "the job's task")
      job.row.stage = job.taskPlan.index
      this.index(job, 1)
      this.table.save(job.row)
    }
  }

  /** Counts a job that is about to leave its flow, for a worker or to request its grant, against its key's turn. */
  useTurn(job: Job): void {
    const { fair } = job.row
    const flow = fair && waitsInFlow(job.row) && this.flowOf(job)
    if (!flow || flow.waiting.size === 1) return
    const turn = flow.turnKeeper?.row.turn ?? { position: job.row.id, used: 0 }
    this.storeTurn(job, afterGrant(turn, fair.weight) ?? { position: this.counters.next('arrival'), used: 0 })
  }

  /** Stores the turn of a job's flow. A flow without waiting jobs loses its turn, so an idle key saves no credit. */
  private storeTurn(job: Job, turn: Turn): void {
    const flow = this.flowOf(job)
    const keeper = flow?.turnKeeper ?? flow?.waiting.last
    if (keeper) this.change(keeper, { turn })
  }

  private flowOf(job: Job): JobFlow | undefined {
    return this.taskQueues.get(job.taskPlan.name)?.get(job.run.row.workflow)?.flows?.flowOf(job)
  }

  private track(job: Job): Job {
    // `concat` allocates no spare room, whereas `push` would waste some in each of very many waiting runs.
    job.run.jobs = job.run.jobs.concat(job)
    this.index(job, 1)
    return job
  }

  /** Adds the job to the indexes for its current state or, with a `change` of -1, removes it from them. */
  private index(job: Job, change: 1 | -1): void {
    const { id, state, ticket, due, claim } = job.row
    if (state === 'sleeping') return job.row.isTimerHeld ? undefined : this.sleepers.index(job, change)
    const { user: role } = job.taskPlan.task
    const nextDue = Math.min(
      job.row.isTimerHeld ? Infinity : Math.min(due ?? Infinity, deadlineOf(job)),
      claim?.due ?? Infinity,
    )
    if (change > 0 && nextDue < Infinity) this.timers.set(job, nextDue)
    else this.timers.delete(job)
    if (ticket !== null && change > 0) this.byRequester.set(ticket, job)
    else if (ticket !== null) this.byRequester.delete(ticket)
    if (job.taskPlan.kind === 'worker' && !isFanOut(job)) {
      if (isWorking(job)) for (let above = job.run.parent; above; above = above.parent) above.workingBelow += change
      this.indexInTaskQueue(job, change)
      return this.indexByWorker(job, change)
    }
    if (role === undefined || state !== 'listed') return
    if (change > 0) this.worklists.addTo(role, id, job)
    else this.worklists.deleteFrom(role, id)
    this.feed.worklistChanged(role, job)
  }

  private indexInTaskQueue(job: Job, change: 1 | -1): void {
    const { id, duty, state, ticket } = job.row
    if (state === 'barred') return
    const [{ workflow, version }, { name: task }] = [job.run.row, job.taskPlan]
    const ofTask = getOrAdd(this.taskQueues, task, () => new Map<string, TaskQueue>())
    const taskQueue = getOrAdd(ofTask, workflow, (): TaskQueue => {
      return { workflow, task, versions: new SortedMap(), flows: undefined, awaitingGrant: 0 }
    })
    const { versions } = taskQueue
    if (versions.size === 0) this.sortedTaskQueues.add(taskQueue)
    const queue = versions.get(version) ?? emptyVersionQueue(version, job.row.item !== undefined)
    if (queue.size === 0) versions.add(version, queue)
    queue.size += change
    if (queue.size === 0) versions.delete(version)
    if (versions.size === 0) this.sortedTaskQueues.delete(taskQueue)
    if (state === 'running' || state === 'revoked') queue.running += change
    const hasFlow = isOrdered(job)
    if (hasFlow) (taskQueue.flows ??= new JobFlows()).index(job, (queue.ordered ??= new OrderedJobs()), change)
    if (state === 'queued') {
      const needsGrant = mustAsk(job)
      if (!hasFlow) updateIndex(needsGrant ? queue.needGrant : queue.ready, id, job, change)
      if (!needsGrant) queue.urgent.update(job, change)
      else if (!hasFlow) queue.requestLimiter.indexQueued(job, change)
      if (change > 0) this.dirtyTasks.add(task)
    }
    if (duty === 'run' && ticket !== null && (state === 'queued' || state === 'blocked')) {
      taskQueue.awaitingGrant += change
      updateIndex(queue.awaitingGrant, id, job, change)
      if (!hasFlow) queue.requestLimiter.indexAwaitingGrant(job, change)
      this.dirtyTasks.add(task)
    }
    if (versions.size === 0 && ofTask.delete(workflow) && ofTask.size === 0) this.taskQueues.delete(task)
  }

  private indexByWorker(job: Job, change: 1 | -1): void {
    const { state, position, identity } = job.row
    const worker = this.workers.get(job.row.worker)
    if (worker && change > 0) worker.jobs.add(position, job)
    else if (worker) {
      if (!worker.hasRoom) for (const task of worker.row.tasks) this.dirtyTasks.add(task)
      worker.jobs.delete(position)
    }
    if (identity === null || (state !== 'running' && state !== 'lost')) return
    if (change > 0) this.byIdentity.add(identity, job)
    else this.byIdentity.delete(identity, job)
  }
}
