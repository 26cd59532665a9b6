import { validateOperation } from '../../api/operations.js'
import { PetrelError, quote } from '../../api/errors.js'
import type { Migration } from '../../api/views/migrations.js'
import type { ItemView, RunResult, RunView } from '../../api/views/workflows.js'
import { onAbort } from '../abort-listeners.js'
import { checkDuration, checkOptions, checkSignal } from '../arguments.js'
import type { ClientContext } from '../context.js'
import { checkLimit, readAnswer, readItems } from '../pages.js'
import type { WaitOptions } from '../sessions/holdable.js'
import { type MigrateOptions, migrateRun } from './migration.js'

/** The options of `run.cancel`, of `run.pause`, and of the calls that resolve an incident. */
export interface CancelOptions {
  /** The person to record in the run's history. */
  by?: string
  /** The reason to record in the run's history. */
  cause?: string
}

/** The options of `run.items`. */
export interface ItemsOptions {
  /** Lists only the items whose index is above this one. */
  after?: number
  limit?: number
  /** Lists only the items that are in progress or have an incident. */
  open?: boolean
}

/** A handle on one run of a workflow, which `client.startRun` and `client.getRun` return. */
export class Run {
  readonly #context: ClientContext

  /** @internal */
  constructor(
    context: ClientContext,
    /** The id with which the run was started. */
    readonly id: string,
    /** A number that the cluster gives each run. Later runs have higher numbers. */
    readonly number: number,
  ) {
    this.#context = context
  }

  /**
   * Waits until the run has ended, through any outage, and resolves with its result. The call also resolves for a run
   * that has failed or was cancelled, so check `status`. A `timeout` or a `signal` ends only the wait, and not the run.
   */
  async result(options: Pick<WaitOptions, 'timeout' | 'signal'> = {}): Promise<RunResult> {
    checkOptions(options, ['timeout', 'signal'], 'result')
    const signal = checkSignal(options.signal)
    const timeoutMs = options.timeout === undefined ? undefined : checkDuration(options.timeout, 'timeout')
    const context = this.#context
    context.checkOpen()
    signal?.throwIfAborted()
    const undo: ((() => void) | undefined)[] = []
    const ended = new Promise<RunResult>((resolve, reject) => {
      const timeOut = (): void =>
        reject(new PetrelError('TIMEOUT', `the run ${quote(this.id)} has not ended within ${timeoutMs} ms`))
      undo.push(
        signal && onAbort(signal, () => reject(signal.reason as Error)),
        timeoutMs === undefined ? undefined : context.clock.after(timeoutMs, timeOut),
        context.workflowWatchers.add(this.number, ({ result, error }) => {
          if (result) resolve(result)
          else if (error) reject(PetrelError.from(error))
        }),
      )
    })
    return context
      .trackWait(ended, `the result of the run ${quote(this.id)}`, this.id)
      .finally(() => undo.forEach((one) => one?.()))
  }

  /** Returns the run's present status, tasks, data and history. */
  async describe(): Promise<RunView> {
    return readAnswer(this.#context, { type: 'run', id: this.id }, { subject: 'describe' })
  }

  /**
   * Cancels the run, and tells its running tasks to stop. A commit that has already been decided is still carried out.
   * If the workflow has undo tasks, the call returns when the undoing has begun, and `result` waits for its end.
   */
  async cancel(options: CancelOptions = {}): Promise<void> {
    checkOptions(options, ['by', 'cause'], 'cancel')
    await this.#context.operate(validateOperation({ ...options, type: 'cancel-run', id: this.id }, 'cancel'))
  }

  /**
   * Starts a failed run again from where it failed. Done tasks keep their outputs, and tasks that have been undone run
   * again with new idempotency keys. `result` then waits for the run's next end.
   */
  async restart(options: Pick<CancelOptions, 'by'> = {}): Promise<void> {
    checkOptions(options, ['by'], 'restart')
    await this.#context.operate(validateOperation({ ...options, type: 'restart-run', id: this.id }, 'restart'))
  }

  /** Lets no new attempt begin until `resume`. The attempts that are running finish, and their results are recorded. */
  async pause(options: CancelOptions = {}): Promise<void> {
    checkOptions(options, ['by', 'cause'], 'pause')
    await this.#context.operate(validateOperation({ ...options, type: 'pause-run', id: this.id }, 'pause'))
  }

  /** Lets a paused run go on. The timers that have fallen due meanwhile take effect now. */
  async resume(options: Pick<CancelOptions, 'by'> = {}): Promise<void> {
    checkOptions(options, ['by'], 'resume')
    await this.#context.operate(validateOperation({ ...options, type: 'resume-run', id: this.id }, 'resume'))
  }

  /**
   * Moves the run to a newer version of its workflow, and resolves with what has changed. A run that does not fit that
   * version is left as it is, and the call rejects with `INVALID`. A dry run resolves with the `refusals` instead.
   */
  migrate(options: MigrateOptions = {}): Promise<Migration> {
    return migrateRun(this.#context, this.id, options)
  }

  /** Lists the items of a task with `forEach` by index, with their states and results. The default limit is 1,000. */
  async items(task: string, options: ItemsOptions = {}): Promise<ItemView[]> {
    checkOptions(options, ['after', 'limit', 'open'], 'items')
    await this.#context.confirmVersion({ feature: 'listing items', version: 2 })
    const query = { type: 'items', runId: this.id, task, after: options.after, open: options.open } as const
    return readItems(this.#context, query, { subject: 'items', limit: checkLimit(options.limit) })
  }

  /** Removes a run that has ended, before its retention has passed. Its id can then start another run. */
  async remove(): Promise<void> {
    await this.#context.operate({ type: 'remove-run', id: this.id })
  }
}

/** The run that `client.startRun` returns. */
export interface StartedRun extends Run {
  /**
   * True if this call started the run, and false if the run existed already. It is undefined until the cluster has been
   * upgraded to version 2.
   */
  readonly created: boolean | undefined
}
