import { type OperationOf, validateOperation } from '../../api/operations.js'
import { PetrelError } from '../../api/errors.js'
import type { RunFilter, RunStatus } from '../../api/runs.js'
import type { RunSummary, RunView } from '../../api/views/workflows.js'
import type { Workflow } from '../../api/workflow.js'
import type { Duration } from '../../base/duration.js'
import { checkAge, checkCount, checkName, checkOptions } from '../arguments.js'
import { CLOSE_GRACE_MS, closedError, type ClientContext } from '../context.js'
import { definitionQuery } from '../definitions.js'
import { checkLimit, readAnswer, readItems } from '../pages.js'
import type { Platform } from '../platform.js'
import { checkHandlers, WORK_OPTIONS, type WorkOptions } from './handlers.js'
import { type Incident, incidentOf, type WorkItem, workItemOf } from './human-tasks.js'
import { noJournal } from './journal.js'
import { Run, type StartedRun } from './run.js'
import { checkHandlerNames, type WorkflowInput } from './typed.js'
import { encodeValue } from './values.js'
import { Worker } from './worker.js'
import { WorklistWatch } from './worklist-watch.js'

/** The options of `client.startRun`. */
export interface StartRunOptions<Input = unknown> {
  /**
   * The run's id. Starting the same id again returns the same run, and is refused if the input differs. The default is
   * a new id.
   */
  id?: string
  /** The run's input, which every task gets. The default is `{}`. */
  input?: Input
  /** The W3C trace context that the run's tasks get. The default is that of the active OpenTelemetry span. */
  traceparent?: string
}

/** Selects one page of a list that is ordered by id. */
export interface PageOptions {
  /** Lists only the items whose ids are higher than this. */
  after?: number
  /** The most items to list. The default is 1000. */
  limit?: number
}

/** The options of `client.listRuns`. */
export interface ListRunsOptions {
  /** Lists only the runs of this workflow. */
  workflow?: string
  /** Lists only the runs with this status or, with `incident`, those that have an open incident. */
  status?: RunFilter
  /**
   * Lists only the runs whose `number` is lower. To get the next page, pass the number of the last run of this page.
   */
  before?: number
  /** The most runs to list. The default is 1000. */
  limit?: number
}

/** The options of `client.removeRuns`. Without any, every run that has ended is removed. */
export interface RemoveRunsOptions {
  /** Removes only the runs of this workflow. */
  workflow?: string
  /** Removes only the runs with this status. */
  status?: Exclude<RunStatus, 'running'>
  /** Removes only the runs that ended at least this long ago. As text, the duration must have a unit, as in `7d`. */
  olderThan?: Duration
}

/** The options of `client.watchWorklist`. */
export interface WatchWorklistOptions extends PageOptions {
  /**
   * This function is called with the reason if the watch ends, unless the client was closed. The default writes to the
   * console.
   */
  onError?: (error: unknown) => void
}

/** Implements the client's calls for workflows, and keeps track of its workers. */
export class Workflows {
  private readonly workers = new Set<Worker>()

  constructor(
    private readonly context: ClientContext,
    private readonly platform: Platform,
  ) {}

  async deploy(workflow: unknown, options: { file?: string }): Promise<{ name: string; version: number }> {
    checkOptions(options, ['file'], 'deployWorkflow')
    const definition = await this.context.query(definitionQuery('workflow', workflow, { ...options, workflow: true }))
    const { id: version } = await this.context.operate({ type: 'deploy', definition })
    return { name: (JSON.parse(definition) as Workflow).workflow, version }
  }

  async start(workflow: string, options: StartRunOptions): Promise<StartedRun> {
    checkOptions(options, ['id', 'input', 'traceparent'], 'startRun')
    const { id = this.platform.newKey(), input = {} } = options
    const traceparent = this.context.traceparentToSend(options.traceparent)
    const operation = { type: 'start-run', workflow, id, input: encodeValue(input, 'the input'), traceparent } as const
    const { id: number, created } = await this.context.operate(validateOperation(operation, 'startRun'))
    return Object.assign(new Run(this.context, id, number), { created })
  }

  async get(id: string): Promise<Run & RunView> {
    const view = await readAnswer(this.context, { type: 'run', id: checkName(id, 'id') }, { subject: 'getRun' })
    return Object.assign(new Run(this.context, id, view.number), view)
  }

  async list(options: ListRunsOptions): Promise<RunSummary[]> {
    checkOptions(options, ['workflow', 'status', 'before', 'limit'], 'listRuns')
    const { limit, ...filter } = options
    return readItems(this.context, { ...filter, type: 'runs' }, { subject: 'listRuns', limit: checkLimit(limit) })
  }

  /** The cluster removes a bounded number of runs at a time, so that other calls pass in between. */
  async remove(options: RemoveRunsOptions): Promise<number> {
    checkOptions(options, ['workflow', 'status', 'olderThan'], 'removeRuns')
    const { olderThan = 0, ...filter } = options
    const olderThanMs = checkAge(olderThan, 'olderThan')
    let removed = 0
    for (let after: number | undefined = 0; after !== undefined;) {
      const operation: OperationOf<'remove-runs'> = validateOperation(
        { ...filter, type: 'remove-runs', olderThanMs, after },
        'removeRuns',
      )
      const reply = await this.context.operate(operation)
      removed += reply.count
      after = reply.next
    }
    return removed
  }

  async worklist(role: string, options: PageOptions): Promise<WorkItem[]> {
    checkOptions(options, ['after', 'limit'], 'worklist')
    const query = { type: 'worklist', role, after: options.after ?? 0 } as const
    const views = await readItems(this.context, query, { subject: 'worklist', limit: checkLimit(options.limit) })
    return views.map((view) => workItemOf(this.context, view))
  }

  async incidents(options: PageOptions & { runId?: string }): Promise<Incident[]> {
    checkOptions(options, ['after', 'limit', 'runId'], 'incidents')
    const query = { type: 'incidents', runId: options.runId, after: options.after ?? 0 } as const
    const views = await readItems(this.context, query, { subject: 'incidents', limit: checkLimit(options.limit) })
    return views.map((view) => incidentOf(this.context, view))
  }

  watchWorklist(role: string, listener: (items: WorkItem[]) => void, options: WatchWorklistOptions): () => void {
    checkOptions(options, ['after', 'limit', 'onError'], 'watchWorklist')
    if (typeof listener !== 'function')
      throw new PetrelError('INVALID', 'watchWorklist takes a role, and then a function')
    this.context.checkOpen()
    const { limit, onError = (error) => console.error('petrel: in watchWorklist:', error) } = options
    const watch = new WorklistWatch(this.context, {
      role: checkName(role, 'role'),
      after: options.after ? checkCount(options.after, 'after', Number.MAX_SAFE_INTEGER) : 0,
      limit: checkLimit(limit),
      listener,
      onError,
    })
    return () => watch.end()
  }

  async workFor(workflow: WorkflowInput, handlers: unknown, options: WorkOptions): Promise<Worker> {
    checkHandlerNames(workflow, [...checkHandlers(handlers).keys()])
    return this.work(handlers, { ...options, workflow: workflow.workflow })
  }

  async work(given: unknown, options: WorkOptions): Promise<Worker> {
    const { context, platform } = this
    checkOptions(options, WORK_OPTIONS, 'work')
    const handlers = checkHandlers(given)
    if (options.onError !== undefined && typeof options.onError !== 'function')
      throw new PetrelError('INVALID', 'work: onError must be a function')
    const name = options.name ?? platform.instanceDefaults?.().name ?? 'worker'
    const journal =
      options.journal === undefined ? noJournal(platform.newKey()) : await this.openJournal(options.journal)
    let worker: Worker | undefined
    try {
      context.checkOpen()
      const made = (worker = new Worker(context, journal, handlers, { ...options, name }))
      const stopWatching = options.stopOnSigterm === false ? undefined : platform.onTerminate?.(() => made.stop())
      this.workers.add(made)
      made.signal.addEventListener('abort', () => {
        this.workers.delete(made)
        stopWatching?.()
      })
      await made.start()
      return made
    } catch (error) {
      await (worker ? worker.end(error) : journal.close())
      throw error
    }
  }

  /** Stops every worker, for the client's `close`. Returns undefined if there is no worker to wait for. */
  stopAll(): Promise<unknown> | undefined {
    if (this.workers.size === 0) return undefined
    const stop = async (worker: Worker): Promise<void> => {
      if (worker.isStopping) await worker.stop()
      else await this.context.within(CLOSE_GRACE_MS, (done) => void worker.stop().then(done, done))
      await worker.end(closedError())
    }
    return Promise.allSettled([...this.workers].map(stop))
  }

  private openJournal(folder: unknown) {
    if (typeof folder !== 'string' || folder === '')
      throw new PetrelError('INVALID', 'journal: expected the path of a folder')
    if (!this.platform.openJournal) throw new PetrelError('INVALID', 'journal: there is no disk here')
    return this.platform.openJournal(folder)
  }
}
