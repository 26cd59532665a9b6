// The types with which a program writes a worker's handlers.
import { PetrelError, quote } from '../../api/errors.js'
import type { Assignment, Outputs, RunParent } from '../../api/views/workflows.js'
import { brand } from '../../base/brand.js'

/** Throw this from a handler to fail the task without using its remaining attempts. */
export class NonRetryableError extends Error {
  override readonly name = 'NonRetryableError'
}

brand(NonRetryableError, 'NonRetryableError')

/** One of a run's data objects, as a task sees it. */
export interface DataObject<Value = unknown> {
  /** The object's version when the attempt began. An object that has never been written has version 0. */
  readonly version: number
  /** Returns a copy of the value, or undefined if the object has never been written. */
  get(): Value | undefined
  /**
   * Sets the value, which is stored together with this attempt's result, or not at all. The task must name the object
   * under `writes`.
   */
  set(value: Value): void
}

/** What a handler is given for one attempt at a task. */
export interface TaskContext<Input = unknown, Output = Outputs> {
  /** The id of the run that the task belongs to. */
  runId: string
  /**
   * The schedule that started the run, if one did. Its `tick` is the time for which the run was due, in milliseconds
   * since 1970, or null if the schedule was triggered by hand.
   */
  schedule?: { name: string; tick: number | null }
  /** The name of the run's workflow. */
  workflow: string
  /** The version of the workflow that the run follows. */
  version: number
  /** The name of the task. */
  task: string
  /**
   * An idempotency key, which is the same for every attempt at this task in this run, and differs for every other task.
   * Each iteration of a task with `until`, and each item of a task with `forEach`, has a key of its own.
   */
  key: string
  /** The number of this attempt, from 1. Together with `key`, it identifies a transaction. */
  attempt: number
  /**
   * The number of this iteration of a task with `until`, from 1. It is 1 for any other task. From the second iteration,
   * `output` also has this task's previous output.
   */
  iteration: number
  /** For a task with `forEach`, the element of the list that this attempt is for. Otherwise it is undefined. */
  item: unknown
  /** For a task with `forEach`, the element's place in the list, from 0. Otherwise it is undefined. */
  index: number | undefined
  /** The task that started this run, if it is a child run. */
  parent: RunParent | undefined
  /** A number that is higher than the fence of every earlier attempt or grant. */
  fence: number
  /** The fence of the grant that the whole run holds, if its workflow has `uses`. */
  runFence?: number
  /**
   * For an undo task, the task that it undoes, with that task's idempotency key and output. If the `outcome` is
   * `unknown`, the task may or may not have had its effect, and there is no output.
   */
  undoes?: Assignment['undoes']
  /** The W3C trace context in which the run was started, if there was one. */
  traceparent?: string
  /** The input with which the run was started. */
  input: Input
  /** The outputs of the tasks that this task depends on, directly or indirectly, by the name of the task. */
  output: Output
  /** The data objects that the task reads or writes, by name. */
  data: Record<string, DataObject>
  /** The last value that an earlier attempt passed to `saveProgress`. */
  progress: unknown
  /** Saves a value that a later attempt gets as `progress`, so that it can continue from where this one stopped. */
  saveProgress: (progress: unknown) => Promise<void>
  /**
   * Gives the true cost of this attempt for one of the rates that the task `uses`. It is sent with the attempt's result
   * or failure. A lower cost than the task's refunds the difference, and a higher one is a debt for later requests.
   */
  charge: (rate: string, cost: number) => void
  /**
   * Aborts when the handler should stop: at the task's timeout, when its result is no longer needed, and before what
   * the task `uses` can go to anybody else.
   */
  signal: AbortSignal
}

/**
 * The handler of a transactional task. `commit` and `rollback` must be safe to repeat: each may run twice and on any
 * worker, and `rollback` may run for an attempt that prepared nothing.
 */
export interface TransactionalHandler<Input = unknown, Output = Outputs> {
  /** Does the work without making it final, and returns the task's output. */
  prepare(context: TaskContext<Input, Output>): unknown
  /** Makes the prepared work final. `prepared` is the output that `prepare` returned. */
  commit(context: TaskContext<Input, Output> & { prepared: unknown }): unknown
  /** Undoes whatever the attempt has prepared. */
  rollback(context: TaskContext<Input, Output>): unknown
}

/**
 * A function that runs a task and returns its output, or a `TransactionalHandler` for a task that is declared
 * transactional.
 */
export type Handler<Input = unknown, Output = Outputs> =
  ((context: TaskContext<Input, Output>) => unknown) | TransactionalHandler<Input, Output>

/** The options of `client.work`. */
export interface WorkOptions {
  /** A folder for this worker alone, in which it saves the states of its tasks so that they survive a restart. */
  journal?: string
  /** How many tasks the worker runs at once. The default is 16. */
  concurrency?: number
  /**
   * Limits the worker to this workflow. By default it takes tasks with its handlers' names from every workflow that its
   * token covers.
   */
  workflow?: string
  /** Limits the worker to the runs of these versions of `workflow`. By default it serves every version. */
  versions?: number[]
  /**
   * The name under which the worker is shown. The default is PETREL_INSTANCE, or else the host's name and the process
   * id.
   */
  name?: string
  /**
   * This function is called with the errors that handlers throw, and when a result is refused. The default writes to
   * the console.
   */
  onError?: (error: unknown) => void
  /**
   * By default, SIGTERM and SIGINT wait for the worker to finish its tasks. Pass false to handle the signals yourself.
   */
  stopOnSigterm?: boolean
}

export const WORK_OPTIONS = ['journal', 'concurrency', 'workflow', 'versions', 'name', 'onError', 'stopOnSigterm']

export function checkHandlers(handlers: unknown): Map<string, Handler> {
  const entries = typeof handlers === 'object' && handlers !== null ? Object.entries(handlers) : []
  if (entries.length === 0) throw new PetrelError('INVALID', 'work takes an object with a handler for each task')
  for (const [task, handler] of entries as [string, Record<string, unknown> | null][]) {
    const isTransactional = ['prepare', 'commit', 'rollback'].every((step) => typeof handler?.[step] === 'function')
    if (typeof handler === 'function' || isTransactional) continue
    throw new PetrelError('INVALID', `work: ${quote(task)} must be a function, or { prepare, commit, rollback }`)
  }
  return new Map(entries as [string, Handler][])
}
