import { type OperationOf, validateOperation } from '../../api/operations.js'
import { PetrelError, quote } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import type { Assignment } from '../../api/views/workflows.js'
import type { ClientContext } from '../context.js'
import type { Lease } from '../lease/lease.js'
import type { Handler, WorkOptions } from './handlers.js'
import type { Entry, Journal } from './journal.js'
import { PlainTask } from './plain-task.js'
import { RetryingSubmitter, isRetryable } from './retrying-submitter.js'
import { SharedValues } from './shared-values.js'
import type { TaskHost, TaskManager } from './task-manager.js'
import { TransactionalTask } from './transactional-task.js'
import { WorkerRegistration } from './worker-registration.js'

const DEFAULT_CONCURRENCY = 16
const REJOIN_MS = 100

/**
 * Runs the tasks of workflows, as returned by `client.work`. After a lost lease the worker registers again by itself,
 * and reports the results of the tasks that it has finished meanwhile.
 */
export class Worker implements AsyncDisposable {
  /** The name under which the worker is shown. */
  readonly name: string
  readonly #context: ClientContext
  readonly #host: TaskHost
  readonly #operation: OperationOf<'work'>
  readonly #controller = new AbortController()
  /** The attempts under way, by the position of their jobs. */
  readonly #managers = new Map<number, TaskManager>()
  readonly #managed = new Set<Promise<void>>()
  #registration: WorkerRegistration | undefined
  #stopping: Promise<void> | undefined
  #closed: Promise<void> | undefined

  /** @internal */
  constructor(
    context: ClientContext,
    journal: Journal,
    handlers: Map<string, Handler>,
    options: WorkOptions & { name: string },
  ) {
    const { name, workflow, versions, concurrency = DEFAULT_CONCURRENCY } = options
    const { onError = (error) => console.error(`petrel: in the worker ${quote(name)}:`, error) } = options
    const [{ identity }, tasks] = [journal, [...handlers.keys()]]
    const operation = { type: 'work', identity, name, tasks, workflow, versions, concurrency, has: [] } as const
    this.#operation = validateOperation(operation, 'work')
    // `onError` runs in a microtask, so that it cannot interrupt the worker's own steps by throwing.
    const report = (error: unknown): void => queueMicrotask(() => onError(error))
    const submitter = new RetryingSubmitter(context)
    this.#host = { submitter, journal, handlers, sharedValues: new SharedValues(submitter), report }
    this.#context = context
    this.name = name
  }

  /**
   * Aborts when the worker has ended for good: it was stopped, its client was closed, or the cluster has refused it.
   */
  get signal(): AbortSignal {
    return this.#controller.signal
  }

  /** @internal */
  get isStopping(): boolean {
    return this.#stopping !== undefined
  }

  /**
   * Takes no more tasks, finishes the running ones, and closes the journal. A handler must not await this, since it
   * would be waiting for itself.
   */
  stop(): Promise<void> {
    return (this.#stopping ??= this.#windDown())
  }

  /** Stops the worker at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.stop()
  }

  /** @internal */
  async start(): Promise<void> {
    const { journal } = this.#host
    journal.damage.forEach((error) => this.#host.report(error))
    for (const entry of journal.entries.splice(0)) this.#manage(entry.id[2], entry)
    // This no-op makes `work` fail during an outage, as any other call does. The journal keeps what could not be
    // reported.
    await this.#context.operate({ type: 'skip' })
    await this.#context.confirmVersionFor(this.#operation)
    await this.#join()
  }

  /**
   * Ends the worker without waiting for its tasks. Unfinished attempts stay in the journal.
   * @internal
   */
  end(reason: unknown): Promise<void> {
    this.#host.submitter.stopRetrying()
    for (const manager of this.#managers.values()) manager.abort(reason)
    void this.#registration?.stop()
    void Promise.all(this.#managed).then(() => this.#registration?.forget())
    this.#closed ??= this.#host.journal.close()
    this.#controller.abort(reason)
    return this.#closed
  }

  async #join(): Promise<void> {
    const managers = this.#managers
    // Finished attempts are reported before the worker registers, or the cluster would take them for attempts that
    // never began.
    await Promise.all([...managers.values()].flatMap(({ forwarding }) => forwarding ?? []))
    await this.#context.withLease(async (lease, beganAt) => {
      if (this.#host.submitter.stopping) return
      const begin = (assignment: Assignment, position: number): void => this.#begin(assignment, position, lease)
      const registration = (this.#registration = new WorkerRegistration(
        { context: this.#context, managers, begin },
        lease,
        lease.nextSeq,
      ))
      const atWork = [...managers].filter(([, { isAtWork }]) => isAtWork).slice(-LIMITS.concurrency)
      const has = atWork.map(([position, { entry }]) => ({ attempt: entry.id, position }))
      const unwatch = lease.watchRecall(registration.seq, (reason) => this.#giveUp(reason))
      const reply = await lease.call({ ...this.#operation, has }, { beganAt }).catch((error: unknown) => {
        unwatch()
        throw error
      })
      const needless = new PetrelError('REVOKED', 'the task has gone on without this attempt')
      for (const position of reply.unwanted) managers.get(position)?.abort(needless)
      registration.open()
      void registration.acceptItems(this.#host.submitter)
      const unwatchLease = lease.lifetime.watch((reason) => {
        void registration.stop()
        void this.#rejoin(reason)
      })
      registration.watches.push(unwatch, unwatchLease)
    })
  }

  async #rejoin(reason: unknown): Promise<void> {
    const { submitter } = this.#host
    for (let error = reason; error !== undefined;) {
      if (this.#context.closed || submitter.stopping) return
      if (!isRetryable(error)) return this.#giveUp(error)
      if (error !== reason) await submitter.pause(REJOIN_MS)
      error = await this.#join().catch((thrown: unknown) => thrown)
    }
  }

  #giveUp(reason: unknown): void {
    this.#host.report(reason)
    this.end(reason).catch((error: unknown) => this.#host.report(error))
  }

  #begin(assignment: Assignment, position: number, lease: Lease): void {
    const { id, transactional } = assignment
    const entry: Entry = { id, cluster: this.#context.connection.cluster, standing: { state: 'initial' } }
    this.#manage(position, transactional ? { ...entry, assignment } : entry, assignment, lease)
  }

  #manage(position: number, entry: Entry, assignment?: Assignment, lease?: Lease): void {
    const manager = new (entry.assignment ? TransactionalTask : PlainTask)(this.#host, entry, assignment)
    // A task that holds tokens must stop with its lease. Any other task goes on, since the cluster can adopt its result
    // later.
    const unwatch = assignment?.holds ? lease?.lifetime.watch((reason) => manager.abort(reason)) : undefined
    this.#managers.set(position, manager)
    const managed = manager
      .manage(lease)
      .catch((error: unknown) => void (this.signal.aborted || this.#host.report(error)))
      .finally(() => {
        unwatch?.()
        this.#managers.delete(position)
        this.#managed.delete(managed)
      })
    this.#managed.add(managed)
  }

  async #windDown(): Promise<void> {
    this.#host.submitter.stopRetrying()
    const stopped = this.#registration?.stop()
    const ended = new Promise((resolve) => this.signal.addEventListener('abort', resolve))
    if (!this.signal.aborted) await Promise.race([Promise.all([stopped, ...this.#managed]), ended])
    await this.end(new PetrelError('CLOSED', `the worker ${quote(this.name)} has stopped`))
  }
}
