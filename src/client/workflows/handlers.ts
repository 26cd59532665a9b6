// What a worker's author writes, and is given.
import { PetrelError, quote } from '../../api/errors.js'
import type { Outputs } from '../../api/runs.js'

/** Thrown by a handler, it spends the task's remaining attempts. */
export class NonRetryableError extends Error {
  override readonly name = 'NonRetryableError'
}

export interface DataObject<Value = unknown> {
  /** As it was when the attempt began. One that has never been written has 0. */
  readonly version: number
  /** A copy. Undefined if it has never been written. */
  get(): Value | undefined
  /** It is stored in the step that logs this attempt's result, or not at all. */
  set(value: Value): void
}

export interface TaskContext<Input = unknown, Output = Outputs> {
  runId: string
  workflow: string
  task: string
  /** The same for every attempt at this task in this run, and for no other. */
  key: string
  /** From 1. With `key`, it names a transaction. */
  attempt: number
  /** Above that of every earlier attempt or grant. */
  fence: number
  input: Input
  /** By task, of those that this one depends on, however far back. */
  output: Output
  /** Those that the task reads or writes. */
  data: Record<string, DataObject>
  /** What an earlier attempt saved last. */
  progress: unknown
  saveProgress: (progress: unknown) => Promise<void>
  /** Aborts at the timeout, once the result is of no use, and before what the task `uses` can move on. */
  signal: AbortSignal
}

/** `commit` and `rollback` may run twice, on any worker, and `rollback` for an attempt that prepared nothing. */
export interface TransactionalHandler<Input = unknown, Output = Outputs> {
  /** Returns the task's output. */
  prepare(context: TaskContext<Input, Output>): unknown
  commit(context: TaskContext<Input, Output> & { prepared: unknown }): unknown
  rollback(context: TaskContext<Input, Output>): unknown
}

export type Handler<Input = unknown, Output = Outputs> =
  ((context: TaskContext<Input, Output>) => unknown) | TransactionalHandler<Input, Output>

export interface WorkOptions {
  /** A folder of its own, in which the states of its tasks outlast the process. */
  journal?: string
  /** How many tasks it runs at once. The default is 16. */
  concurrency?: number
  /** Without it, it takes the tasks of these names from every workflow that its token covers. */
  workflow?: string
  /** For people. The default is PETREL_INSTANCE, or else the host's name and the process id. */
  name?: string
  /** Hears what handlers throw, and of refused results. The default writes to the console. */
  onError?: (error: unknown) => void
  /** False leaves SIGTERM and SIGINT to the program. */
  stopOnSigterm?: boolean
}

export const WORK_OPTIONS = ['journal', 'concurrency', 'workflow', 'name', 'onError', 'stopOnSigterm']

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
