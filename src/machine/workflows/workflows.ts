import { checkCovered, type Scope } from '../../api/admin.js'
import { PetrelError } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { splitText } from '../../api/messaging.js'
import type { RunResult } from '../../api/views/workflows.js'
import type { workflowOperations } from '../../api/workflow-operations.js'
import type { AuthToken } from '../core/auth-tokens.js'
import type { HandlersOf, Module, Steps } from '../core/module.js'
import type { ChunkedMessage } from '../messaging/messaging.js'
import { assignmentOf } from './assignments.js'
import { createComponents, type WorkflowComponents, type WorkflowDependencies } from './components.js'
import { Delegation } from './delegation/delegation.js'
import { AttemptResults } from './dispatch/attempt-results.js'
import { JobDispatcher } from './dispatch/dispatcher.js'
import { WorkerLifecycle } from './dispatch/worker-lifecycle.js'
import { HumanTasks } from './human-tasks.js'
import { migrateRun } from './operating/migration.js'
import { MigrationViews } from './operating/migration-views.js'
import { pauseRun, resumeRun } from './operating/pauses.js'
import { removeRun, removeRuns } from './removal.js'
import type { Job } from './run.js'
import { startRun } from './run-starter.js'
import { restartRun } from './undo/restart.js'
import { resultOf, WorkflowViews } from './views.js'
import { hasRoomToWake } from './waiting/dormancy.js'
import { signalRun } from './waiting/signals.js'
import { wakeDue } from './waiting/sleep.js'

const scopeOf = (token: AuthToken | undefined): Scope | null => token?.scope ?? null

/** The scheduler of workflows, as the rest of the machine sees it. */
export class Workflows implements Module {
  readonly components: WorkflowComponents
  readonly views: WorkflowViews
  readonly migrationViews: MigrationViews
  readonly dispatcher: JobDispatcher
  readonly workerLifecycle: WorkerLifecycle
  /** The number of time reports that this node has applied. It is not replicated, and only paces the leader's reports. */
  timeReports = 0
  private readonly attemptResults: AttemptResults
  private readonly humanTasks: HumanTasks

  readonly handlers: HandlersOf<typeof workflowOperations> = {
    deploy: (operation, { token }) => {
      this.components.work.spendOnCompiling(operation.definition)
      return { status: 'stored', id: this.components.versions.deploy(operation, scopeOf(token)) }
    },
    retire: ({ workflow }, { token }) => {
      checkCovered(scopeOf(token), workflow)
      this.components.versions.retire(workflow)
    },
    'start-run': ({ workflow, id, input, traceparent }, { token }) => {
      checkCovered(scopeOf(token), workflow)
      const { runs, settings } = this.components
      const created = runs.get(id) === undefined
      const number = startRun(this.components, { workflow, id, input, traceparent, startedBy: token?.name })
      // Replies are replicated state, so cluster version 1 must give the reply that the first release gives.
      return settings.version < 2 ? { status: 'stored', id: number } : { status: 'stored', id: number, created }
    },
    'cancel-run': this.withGivenCause((operation, { token }) => this.humanTasks.cancel(operation, token)),
    'signal-run': (operation, { token }) => signalRun(this.components, operation, token),
    'restart-run': (operation, { token }) => restartRun(this.components, operation, token),
    'pause-run': this.withGivenCause((operation, { token }) => pauseRun(this.components, operation, token)),
    'resume-run': (operation, { token }) => resumeRun(this.components, operation, token),
    'migrate-run': (operation, { token }) => migrateRun(this.components, operation, token),
    'remove-run': (operation, { token }) => removeRun(this.components, scopeOf(token), operation),
    'remove-runs': (operation, { token }) => removeRuns(this.components, scopeOf(token), operation),
    'resolve-incident': this.withGivenCause((operation, { token }) => this.humanTasks.resolve(operation, token)),
    work: (operation, { lease, seq, token }) => this.workerLifecycle.join(lease.id, seq, scopeOf(token), operation),
    'accept-items': (operation, { lease }) => this.workerLifecycle.acceptItems(lease.id, operation),
    'stop-work': (operation, { lease }) => this.workerLifecycle.stop(lease.id, operation),
    'save-progress': (operation) => this.attemptResults.saveProgress(operation),
    'task-done': (operation, { lease }) => {
      this.workerLifecycle.supersede(operation.identity, lease.id)
      return this.attemptResults.done(lease.id, operation)
    },
    'task-failed': this.withGivenCause((operation, { lease }) => {
      this.workerLifecycle.supersede(operation.identity, lease.id)
      return this.attemptResults.failed(lease.id, operation)
    }),
    confirm: this.withGivenCause((operation) => this.attemptResults.confirm(operation)),
    relinquish: (operation, { lease }) => this.attemptResults.relinquish(lease.id, operation),
    claim: (operation, { token }) => this.humanTasks.claim(operation, token),
    reassign: (operation, { token }) => this.humanTasks.reassign(operation, token),
    unclaim: (operation, { token }) => this.humanTasks.unclaim(operation, token),
    complete: (operation, { token }) => this.humanTasks.complete(operation, token),
  }

  constructor(dependencies: WorkflowDependencies) {
    const delegation = new Delegation(dependencies.cleanups, () => this.components)
    const parts = (this.components = createComponents(dependencies, delegation))
    this.views = new WorkflowViews(parts)
    this.migrationViews = new MigrationViews(parts)
    this.dispatcher = new JobDispatcher(parts)
    this.workerLifecycle = new WorkerLifecycle(parts, this.dispatcher)
    this.attemptResults = new AttemptResults(parts)
    this.humanTasks = new HumanTasks(parts)
  }

  get nextDue(): number {
    const { jobs, runs, runGrants, historyWriter } = this.components
    if (jobs.sleepers.overdue.size > 0 && hasRoomToWake(this.components)) return historyWriter.now
    return Math.min(
      this.dispatcher.isBehind ? historyWriter.now : Infinity,
      jobs.nextDue,
      runs.nextDue,
      runGrants.nextDue,
    )
  }

  /** Call before each step, with its command's reading of a wall clock. */
  setTime(now: number, wall?: number): void {
    this.components.historyWriter.now = now
    this.components.historyWriter.wall = wall
  }

  expire(): void {
    this.dispatcher.expire()
    this.components.runGrants.expire()
    this.components.runs.expire()
    const { overdue, byLogTime } = this.components.jobs.sleepers
    for (const queue of [overdue, byLogTime]) wakeDue(this.components, queue, this.components.historyWriter.now)
  }

  /** Returns the milliseconds until the leader must report its wall clock, given its present reading. */
  untilWallClockNeeded(wall: number): number {
    return this.components.jobs.sleepers.byWallTime.nextDue - wall
  }

  /** Applies the leader's report of its wall clock. A report that is late or repeated wakes nothing early. */
  applyTimeReport(wall: number): void {
    this.timeReports++
    wakeDue(this.components, this.components.jobs.sleepers.byWallTime, wall)
  }

  /** Returns whether anything was done, in which case the sessions may have more to grant. */
  settle(): boolean {
    return this.dispatcher.runToFixpoint()
  }

  endLease(lease: number): Steps {
    return this.workerLifecycle.endLease(lease)
  }

  resetForNewCluster(): void {
    this.workerLifecycle.resetForNewCluster()
  }

  /** Notes that a task's request has been granted or recalled. The next `settle` acts on it. */
  onTaskRequestChanged(requester: number): void {
    this.components.taskGrants.pendingEvents.push(requester)
  }

  /** The first job above a position in a worker's inbox. */
  next(inbox: string, after: number): ChunkedMessage | undefined {
    const worker = this.components.workers.get(inbox)
    const isToRun = ({ row }: Job): boolean => row.state === 'running'
    const [job] = worker?.jobs.take(Math.max(after, worker.row.since), 1, isToRun) ?? []
    if (!job) return undefined
    const { position, id } = job.row
    const parts = splitText(JSON.stringify(assignmentOf(job)), LIMITS.partLength)
    return { head: { position, id, origin: job.taskPlan.name }, parts }
  }

  /** Undefined while it runs, or has yet to start on this node. Only a failed run's result can change, by a restart. */
  resultOf(scope: Scope, number: number): RunResult | undefined {
    const run = this.components.runs.byNumber.get(number)
    if (run) checkCovered(scope, run.row.workflow)
    else if (number <= this.components.counters.last('fence'))
      throw new PetrelError(
        'NOT_FOUND',
        'the run has ended and been removed, by request or since its retention has passed',
      )
    return run && resultOf(run)
  }

  /** Wraps the handler of an operation that has a `cause`, so that the run's history marks that text as the caller's. */
  private withGivenCause<Operation extends { cause?: string }, Context, Result>(
    handler: (operation: Operation, context: Context) => Result,
  ): (operation: Operation, context: Context) => Result {
    return (operation, context) => {
      const { historyWriter } = this.components
      historyWriter.givenCause = operation.cause
      try {
        return handler(operation, context)
      } finally {
        historyWriter.givenCause = undefined
      }
    }
  }
}
