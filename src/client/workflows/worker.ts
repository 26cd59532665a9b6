import { type OperationOf, operationSchema } from '../../wire/commands.js'
import { PetrelError, quote } from '../../wire/errors.js'
import { LIMITS } from '../../wire/limits.js'
import type { Assignment } from '../../wire/runs.js'
import { validate } from '../../wire/validate.js'
import type { Core } from '../core.js'
import type { Lease } from '../lease.js'
import type { Handler, WorkOptions } from './handlers.js'
import type { Entry, Journal } from './journal.js'
import { Liaison, mayPass } from './liaison.js'
import { PlainTask } from './plain-task.js'
import { Shift } from './shift.js'
import type { TaskHost, TaskManager } from './task-manager.js'
import { TransactionalTask } from './transactional-task.js'

const DEFAULT_CONCURRENCY = 16
const REJOIN_MS = 100

/** Runs tasks. After a lost lease it comes back by itself, and forwards the states of those that it has. */
export class Worker implements AsyncDisposable {
  readonly name: string
  readonly #core: Core
  readonly #host: TaskHost
  readonly #operation: OperationOf<'work'>
  readonly #controller = new AbortController()
  /** By position. */
  readonly #managers = new Map<number, TaskManager>()
  readonly #managed = new Set<Promise<void>>()
  #shift: Shift | undefined
  #stopping: Promise<void> | undefined
  #closed: Promise<void> | undefined

  /** @internal */
  constructor(core: Core, journal: Journal, handlers: Map<string, Handler>, options: WorkOptions & { name: string }) {
    const { name, workflow, concurrency = DEFAULT_CONCURRENCY } = options
    const { onError = (error) => console.error(`petrel: in the worker ${quote(name)}:`, error) } = options
    const [{ identity }, tasks] = [journal, [...handlers.keys()]]
    const operation = { type: 'work', identity, name, tasks, workflow, concurrency, has: [] }
    this.#operation = validate(operationSchema, operation, 'work') as OperationOf<'work'>
    // Outside the worker's own steps, so that a listener that throws cannot stop them.
    const report = (error: unknown): void => queueMicrotask(() => onError(error))
    this.#host = { liaison: new Liaison(core), journal, handlers, report }
    this.#core = core
    this.name = name
  }

  /** Aborts when the worker has ended for good. */
  get signal(): AbortSignal {
    return this.#controller.signal
  }

  /** @internal */
  get isStopping(): boolean {
    return this.#stopping !== undefined
  }

  /** Takes no more tasks, finishes those that it has, and closes its journal. A handler must not await it. */
  stop(): Promise<void> {
    return (this.#stopping ??= this.#windDown())
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop()
  }

  /** @internal */
  async start(): Promise<void> {
    const { journal } = this.#host
    journal.damage.forEach((error) => this.#host.report(error))
    for (const entry of journal.entries.splice(0)) this.#manage(entry.id[2], entry)
    // An outage should fail the call, as it does any other. The journal keeps what could not be forwarded.
    await this.#core.operate({ type: 'skip' })
    await this.#join()
  }

  /** @internal What is unfinished stays in the journal. */
  end(reason: unknown): Promise<void> {
    this.#host.liaison.losePatience()
    for (const manager of this.#managers.values()) manager.abort(reason)
    void this.#shift?.stop()
    void Promise.all(this.#managed).then(() => this.#shift?.forget())
    this.#closed ??= this.#host.journal.close()
    this.#controller.abort(reason)
    return this.#closed
  }

  async #join(): Promise<void> {
    const managers = this.#managers
    // Outcomes go first, or the cluster would take their tasks for ones that never began.
    await Promise.all([...managers.values()].flatMap(({ forwarding }) => forwarding ?? []))
    await this.#core.withLease(async (lease, beganAt) => {
      if (this.#host.liaison.impatient) return
      const begin = (assignment: Assignment, position: number): void => this.#begin(assignment, position, lease)
      const shift = (this.#shift = new Shift({ core: this.#core, managers, begin }, lease, lease.nextSeq))
      const atWork = [...managers].filter(([, { isAtWork }]) => isAtWork).slice(-LIMITS.concurrency)
      const has = atWork.map(([position, { entry }]) => ({ attempt: entry.id, position }))
      const unwatch = lease.watchRecall(shift.seq, (reason) => this.#giveUp(reason))
      const reply = await lease.call({ ...this.#operation, has }, { beganAt }).catch((error: unknown) => {
        unwatch()
        throw error
      })
      const needless = new PetrelError('REVOKED', 'the task has gone on without this attempt')
      for (const position of reply.status === 'working' ? reply.unwanted : []) managers.get(position)?.abort(needless)
      shift.open()
      const unwatchLease = lease.lifetime.watch((reason) => {
        void shift.stop()
        void this.#rejoin(reason)
      })
      shift.watches.push(unwatch, unwatchLease)
    })
  }

  async #rejoin(reason: unknown): Promise<void> {
    const { liaison } = this.#host
    for (let error = reason; error !== undefined;) {
      if (this.#core.closed || liaison.impatient) return
      if (!mayPass(error)) return this.#giveUp(error)
      if (error !== reason) await liaison.pause(REJOIN_MS)
      error = await this.#join().catch((thrown: unknown) => thrown)
    }
  }

  #giveUp(reason: unknown): void {
    this.#host.report(reason)
    this.end(reason).catch((error: unknown) => this.#host.report(error))
  }

  #begin(assignment: Assignment, position: number, lease: Lease): void {
    const { id, transactional } = assignment
    const entry: Entry = { id, cluster: this.#core.connection.cluster, standing: { state: 'initial' } }
    this.#manage(position, transactional ? { ...entry, assignment } : entry, assignment, lease)
  }

  #manage(position: number, entry: Entry, assignment?: Assignment, lease?: Lease): void {
    const manager = new (entry.assignment ? TransactionalTask : PlainTask)(this.#host, entry, assignment)
    // Any other task goes on without a lease, since its result can be adopted later.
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
    this.#host.liaison.losePatience()
    const stopped = this.#shift?.stop()
    const ended = new Promise((resolve) => this.signal.addEventListener('abort', resolve))
    if (!this.signal.aborted) await Promise.race([Promise.all([stopped, ...this.#managed]), ended])
    await this.end(new PetrelError('CLOSED', `the worker ${quote(this.name)} has stopped`))
  }
}
