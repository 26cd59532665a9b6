import { checkCovered, type Scope } from '../../api/admin.js'
import type { OperationOf, Reply } from '../../api/commands.js'
import { PetrelError, quote } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { splitText } from '../../api/messaging.js'
import type { RunResult } from '../../api/runs.js'
import type { WorkflowOperation } from '../../api/workflow-operations.js'
import { checkInput } from '../../spec/workflow/fields.js'
import type { AuthToken } from '../core/auth-tokens.js'
import { runBytes } from '../memory/workflow-sizes.js'
import type { ChunkedMessage } from '../messaging/messaging.js'
import { AttemptResults } from './attempt-results.js'
import { createComponents, type WorkflowComponents, type WorkflowDependencies } from './components.js'
import { JobDispatcher } from './dispatcher.js'
import { HumanTasks } from './human-tasks.js'
import { removeRun, removeRuns } from './removal.js'
import type { RunRow } from './rows.js'
import type { Job } from './run.js'
import { isSameInput, readValue } from './values.js'
import { assignmentOf, resultOf, WorkflowViews } from './views.js'
import { WorkerLifecycle } from './worker-lifecycle.js'

/** Checking this many fields of an input takes about one unit of work. */
const FIELDS_PER_UNIT = 32

/** The scheduler of workflows, as the rest of the machine sees it. */
export class Workflows {
  readonly components: WorkflowComponents
  readonly views: WorkflowViews
  readonly dispatcher: JobDispatcher
  readonly workerLifecycle: WorkerLifecycle
  private readonly attemptResults: AttemptResults
  private readonly humanTasks: HumanTasks

  constructor(dependencies: WorkflowDependencies) {
    const parts = (this.components = createComponents(dependencies))
    this.views = new WorkflowViews(parts)
    this.dispatcher = new JobDispatcher(parts)
    this.workerLifecycle = new WorkerLifecycle(parts, this.dispatcher)
    this.attemptResults = new AttemptResults(parts)
    this.humanTasks = new HumanTasks(parts)
  }

  get nextDue(): number {
    const { jobs, runs, historyWriter } = this.components
    return Math.min(this.dispatcher.isBehind ? historyWriter.now : Infinity, jobs.nextDue, runs.nextDue)
  }

  /** Call before each step, with its command's reading of a wall clock. */
  setTime(now: number, wall?: number): void {
    this.components.historyWriter.now = now
    this.components.historyWriter.wall = wall
  }

  expire(): void {
    this.dispatcher.expire()
    this.components.runs.expire()
  }

  operate(lease: () => number, token: AuthToken | undefined, operation: WorkflowOperation, seq: number): Reply | void {
    const { historyWriter } = this.components
    historyWriter.givenCause = 'cause' in operation ? operation.cause : undefined
    try {
      return this.route(lease, token, operation, seq)
    } finally {
      historyWriter.givenCause = undefined
    }
  }

  private route(
    lease: () => number,
    token: AuthToken | undefined,
    operation: WorkflowOperation,
    seq: number,
  ): Reply | void {
    const { components, workerLifecycle, attemptResults, humanTasks } = this
    const scope = token?.scope ?? null
    if (operation.type === 'task-done' || operation.type === 'task-failed')
      workerLifecycle.supersede(operation.identity, lease())
    switch (operation.type) {
      case 'deploy':
        components.work.spendOnCompiling(operation.definition)
        return { status: 'stored', id: components.versions.deploy(operation, scope) }
      case 'retire':
        checkCovered(scope, operation.workflow)
        return components.versions.retire(operation.workflow)
      case 'start-run':
        return { status: 'stored', id: this.start(operation, token) }
      case 'cancel-run':
        return humanTasks.cancel(operation, token)
      case 'remove-run':
        return removeRun(components, scope, operation)
      case 'remove-runs':
        return removeRuns(components, scope, operation)
      case 'resolve-incident':
        return humanTasks.resolve(operation, token)
      case 'claim':
        return humanTasks.claim(operation, token)
      case 'unclaim':
        return humanTasks.unclaim(operation, token)
      case 'complete':
        return humanTasks.complete(operation, token)
      case 'work':
        return workerLifecycle.join(lease(), seq, scope, operation)
      case 'stop-work':
        return workerLifecycle.stop(lease(), operation)
      case 'save-progress':
        return attemptResults.saveProgress(operation)
      case 'task-done':
        return attemptResults.done(lease(), operation)
      case 'task-failed':
        return attemptResults.failed(lease(), operation)
      case 'confirm':
        return attemptResults.confirm(operation)
      case 'relinquish':
        return attemptResults.relinquish(lease(), operation)
    }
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

  /** Undefined while it runs, or has yet to start on this node. A result is final, so it needs no confirmed read. */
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

  /** Its number comes from the counter of fences, so that a restored cluster repeats no task's key. */
  private start({ workflow, id, input }: OperationOf<'start-run'>, token: AuthToken | undefined): number {
    const { versions, runs, interpreter, settings, memory, counters, historyWriter, work } = this.components
    checkCovered(token?.scope ?? null, workflow)
    work.spendOnSteps(input.length)
    const existing = runs.get(id)?.row
    if (existing?.workflow === workflow) {
      work.spendOnSteps(existing.input.length)
      // Cluster version 1 drops the second input without a word.
      if (settings.version < 2 || isSameInput(existing.input, input)) return existing.number
      throw new PetrelError('INVALID', `the run ${quote(id)} was started with another input; give this run a new id`)
    }
    if (existing) throw new PetrelError('INVALID', `a run of another workflow has the id ${quote(id)}`)
    const latest = versions.find(workflow)
    const { version, retired } = latest.row
    if (retired) throw new PetrelError('NOT_FOUND', `the workflow ${quote(workflow)} has been retired`)
    const value = readValue(input, 'input')
    const { input: schema } = latest.plan.definition
    if (schema) {
      work.spend(Math.floor(Object.keys(schema).length / FIELDS_PER_UNIT))
      checkInput(schema, value, workflow)
    }
    const { runs: most, workflowBytes } = settings.limits
    if (runs.byNumber.size >= most) throw new PetrelError('LIMIT', `the cluster has its ${most} runs`)
    if (runs.length + input.length > workflowBytes)
      throw new PetrelError('LIMIT', `the cluster has its ${workflowBytes} bytes for runs in use`)
    const row: RunRow = { number: 0, id, workflow, version, input, status: 'running', history: [], removeAt: null }
    memory.checkNewWork(runBytes(row, latest.plan))
    row.number = counters.next('fence')
    historyWriter.record(row, { type: 'started', token: token?.name })
    work.spend(latest.plan.taskPlans.length - 1)
    interpreter.start(runs.add(row))
    return row.number
  }
}
