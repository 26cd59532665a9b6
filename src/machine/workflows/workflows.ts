import { checkInput } from '../../spec/workflow/fields.js'
import { checkCovered, type Scope } from '../../wire/admin.js'
import type { OperationOf, Reply } from '../../wire/commands.js'
import { PetrelError, quote } from '../../wire/errors.js'
import { LIMITS } from '../../wire/limits.js'
import { splitText } from '../../wire/mail.js'
import type { RunResult } from '../../wire/runs.js'
import type { WorkflowOperation } from '../../wire/workflow-operations.js'
import type { Letter } from '../mail.js'
import { runBytes } from '../memory/workflow-sizes.js'
import type { Token } from '../tokens.js'
import { Crew } from './crew.js'
import { Dispatch } from './dispatch.js'
import { makeParts, type Parts, type Surroundings } from './parts.js'
import { People } from './people.js'
import { removeRun, removeRuns } from './removal.js'
import { Reports } from './reports.js'
import type { RunRow } from './rows.js'
import type { Job } from './run.js'
import { isSameInput, readValue } from './values.js'
import { assignmentOf, resultOf, WorkflowViews } from './views.js'

/** Checking this many fields of an input takes about one unit of work. */
const FIELDS_PER_UNIT = 32

/** The scheduler of workflows, as the rest of the machine sees it. */
export class Workflows {
  readonly parts: Parts
  readonly views: WorkflowViews
  readonly dispatch: Dispatch
  readonly crew: Crew
  private readonly reports: Reports
  private readonly people: People

  constructor(surroundings: Surroundings) {
    const parts = (this.parts = makeParts(surroundings))
    this.views = new WorkflowViews(parts)
    this.dispatch = new Dispatch(parts)
    this.crew = new Crew(parts, this.dispatch)
    this.reports = new Reports(parts)
    this.people = new People(parts)
  }

  get nextDue(): number {
    const { jobs, runs, chronicle } = this.parts
    return Math.min(this.dispatch.isBehind ? chronicle.now : Infinity, jobs.nextDue, runs.nextDue)
  }

  /** Call before each step, with its command's reading of a wall clock. */
  setTime(now: number, wall?: number): void {
    this.parts.chronicle.now = now
    this.parts.chronicle.wall = wall
  }

  expire(): void {
    this.dispatch.expire()
    this.parts.runs.expire()
  }

  operate(lease: () => number, token: Token | undefined, operation: WorkflowOperation, seq: number): Reply | void {
    const { chronicle } = this.parts
    chronicle.givenCause = 'cause' in operation ? operation.cause : undefined
    try {
      return this.route(lease, token, operation, seq)
    } finally {
      chronicle.givenCause = undefined
    }
  }

  private route(
    lease: () => number,
    token: Token | undefined,
    operation: WorkflowOperation,
    seq: number,
  ): Reply | void {
    const { parts, crew, reports, people } = this
    const scope = token?.scope ?? null
    if (operation.type === 'task-done' || operation.type === 'task-failed') crew.supersede(operation.identity, lease())
    switch (operation.type) {
      case 'deploy':
        parts.work.spendOnCompiling(operation.definition)
        return { status: 'stored', id: parts.versions.deploy(operation, scope) }
      case 'retire':
        checkCovered(scope, operation.workflow)
        return parts.versions.retire(operation.workflow)
      case 'start-run':
        return { status: 'stored', id: this.start(operation, token) }
      case 'cancel-run':
        return people.cancel(operation, token)
      case 'remove-run':
        return removeRun(parts, scope, operation)
      case 'remove-runs':
        return removeRuns(parts, scope, operation)
      case 'resolve-incident':
        return people.resolve(operation, token)
      case 'claim':
        return people.claim(operation, token)
      case 'unclaim':
        return people.unclaim(operation, token)
      case 'complete':
        return people.complete(operation, token)
      case 'work':
        return crew.join(lease(), seq, scope, operation)
      case 'stop-work':
        return crew.stop(lease(), operation)
      case 'save-progress':
        return reports.saveProgress(operation)
      case 'task-done':
        return reports.done(lease(), operation)
      case 'task-failed':
        return reports.failed(lease(), operation)
      case 'confirm':
        return reports.confirm(operation)
      case 'relinquish':
        return reports.relinquish(lease(), operation)
    }
  }

  /** The first job above a position in a worker's inbox. */
  next(inbox: string, after: number): Letter | undefined {
    const worker = this.parts.workers.get(inbox)
    const isToRun = ({ row }: Job): boolean => row.state === 'running'
    const [job] = worker?.jobs.take(Math.max(after, worker.row.since), 1, isToRun) ?? []
    if (!job) return undefined
    const { position, id } = job.row
    const parts = splitText(JSON.stringify(assignmentOf(job)), LIMITS.partLength)
    return { head: { position, id, origin: job.stage.name }, parts }
  }

  /** Undefined while it runs, or has yet to start on this node. A result is final, so it needs no confirmed read. */
  resultOf(scope: Scope, number: number): RunResult | undefined {
    const run = this.parts.runs.byNumber.get(number)
    if (run) checkCovered(scope, run.row.workflow)
    else if (number <= this.parts.counters.last('fence'))
      throw new PetrelError(
        'NOT_FOUND',
        'the run has ended and been removed, by request or since its retention has passed',
      )
    return run && resultOf(run)
  }

  /** Its number comes from the counter of fences, so that a restored cluster repeats no task's key. */
  private start({ workflow, id, input }: OperationOf<'start-run'>, token: Token | undefined): number {
    const { versions, runs, flow, settings, memory, counters, chronicle } = this.parts
    checkCovered(token?.scope ?? null, workflow)
    const existing = runs.get(id)?.row
    if (existing?.workflow === workflow) {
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
      this.parts.work.spend(Math.floor(Object.keys(schema).length / FIELDS_PER_UNIT))
      checkInput(schema, value, workflow)
    }
    const { runs: most, workflowBytes } = settings.limits
    if (runs.byNumber.size >= most) throw new PetrelError('LIMIT', `the cluster has its ${most} runs`)
    if (runs.length + input.length > workflowBytes)
      throw new PetrelError('LIMIT', `the cluster has its ${workflowBytes} bytes for runs in use`)
    const row: RunRow = { number: 0, id, workflow, version, input, status: 'running', history: [], removeAt: null }
    memory.checkNewWork(runBytes(row, latest.plan))
    row.number = counters.next('fence')
    chronicle.record(row, { type: 'started', token: token?.name })
    this.parts.work.spend(versions.find(workflow).plan.stages.length - 1)
    flow.start(runs.add(row))
    return row.number
  }
}
