import { causeOf } from '../../api/bodies.js'
import type { OperationOf } from '../../api/commands.js'
import { PetrelError, quote } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { chargeSchema } from '../../api/rates.js'
import type { Verdict } from '../../api/replies.js'
import { WORKER_RESTARTED } from '../../api/runs.js'
import { traceFieldOf } from '../../api/traceparent.js'
import { validate } from '../../api/validate.js'
import type { Assignment } from '../../api/views/workflows.js'
import type { Lease } from '../lease/lease.js'
import { checkCallSize } from '../lease/pipeline.js'
import type { HandlerCall } from '../tracing/tracing.js'
import type { Handler, TaskContext } from './handlers.js'
import type { Entry, Journal, AttemptState } from './journal.js'
import { type RetryingSubmitter, isRetryable } from './retrying-submitter.js'
import type { SharedValues } from './shared-values.js'
import { DataDraft, encodeValue } from './values.js'

export interface TaskHost {
  submitter: RetryingSubmitter
  journal: Journal
  handlers: Map<string, Handler>
  sharedValues: SharedValues
  report(error: unknown): void
}

/**
 * Manages one attempt on a worker:
 * 1. The state `running` is saved in the journal, and the handler is called.
 * 2. The outcome, `done` or `failed`, is saved in the journal.
 * 3. The outcome is sent until the cluster answers with a verdict.
 * 4. The subclass acts on the verdict, and the entry is removed from the journal.
 * After a restart, an attempt from the journal continues at step 3. If it was still `running`, it is reported as
 * failed.
 */
export abstract class TaskManager {
  /** This is set while the outcome is being sent to the cluster. The promise never rejects. */
  forwarding: Promise<unknown> | undefined
  /** Whether the cluster still has a job for this attempt. */
  protected engaged = true
  private readonly controller = new AbortController()

  /** An attempt that is recovered from the journal has no `assignment`, and its handler is not run again. */
  constructor(
    protected readonly host: TaskHost,
    readonly entry: Entry,
    readonly assignment?: Assignment,
  ) {}

  get isAtWork(): boolean {
    return this.engaged && !this.controller.signal.aborted
  }

  /**
   * Whether the attempt holds nothing and prepares nothing, so that a recalled job can be given up before its handler
   * returns.
   */
  get leavesNothing(): boolean {
    return this.assignment?.holds === false && !this.assignment.transactional
  }

  abort(reason: unknown): void {
    this.controller.abort(reason)
  }

  /** Takes the attempt to its end. `lease` is the lease under which it was assigned. */
  async manage(lease?: Lease): Promise<void> {
    const { assignment, entry } = this
    let outcome = entry.standing
    if (assignment && lease) outcome = await this.execute(assignment, lease)
    else if (outcome.state === 'running') outcome = { state: 'failed', cause: WORKER_RESTARTED }
    const forwarding = this.forward(outcome)
    this.forwarding = forwarding.catch(() => undefined)
    const { verdict, reason } = await forwarding.finally(() => (this.forwarding = undefined))
    this.engaged = verdict === 'commit' || verdict === 'rollback'
    if (outcome.state === 'done' && verdict !== 'accepted' && verdict !== 'commit') {
      const task = assignment ? `${quote(assignment.task)} in ${quote(assignment.runId)}` : 'a journalled task'
      this.host.report(new PetrelError('REVOKED', `the result of ${task} was refused: ${reason}`))
    }
    await this.conclude(verdict)
    await this.host.journal.remove(entry)
  }

  /** Calls the handler, and returns the task's output. */
  protected abstract perform(handler: Handler | undefined, taskContext: TaskContext): unknown

  protected abstract conclude(verdict: Verdict): Promise<void> | void

  /** Calls a handler in a span of the run's trace. */
  protected traced(
    step: 'task' | 'commit' | 'rollback',
    assignment: Assignment,
    work: () => unknown,
    signal?: AbortSignal,
  ): unknown {
    const { runId, workflow, task, attempt, id, index, iteration, undoes, traceparent } = assignment
    const describe = (): HandlerCall => ({
      name: `petrel ${step} ${task}`,
      traceparent,
      signal,
      attributes: {
        'petrel.workflow': workflow,
        'petrel.run': runId,
        'petrel.task': task,
        'petrel.attempt': attempt,
        'petrel.fence': id[2],
        'petrel.index': index,
        'petrel.iteration': iteration,
        'petrel.undoes': undoes?.task,
      },
    })
    const { context } = this.host.submitter
    return context.runHandler(() => context.options.tracing.handle(describe, work))
  }

  protected contextOf(
    assignment: Assignment,
    draft: DataDraft,
    signal: AbortSignal = this.controller.signal,
  ): TaskContext {
    const { runId, workflow, version, task, key, attempt, id, input, output, progress } = assignment
    const saveProgress = (value: unknown): Promise<void> => this.saveProgress(value)
    return {
      runId,
      schedule: assignment.schedule,
      workflow,
      version,
      task,
      key,
      attempt,
      iteration: assignment.iteration ?? 1,
      item: assignment.item,
      index: assignment.index,
      parent: assignment.parent,
      fence: id[2],
      runFence: assignment.runFence,
      undoes: assignment.undoes,
      ...traceFieldOf(assignment.traceparent),
      input,
      output,
      data: draft.objects,
      progress,
      saveProgress,
      charge: (rate, cost) => this.charge(assignment, rate, cost),
      signal,
    }
  }

  private async execute(assignment: Assignment, lease: Lease): Promise<AttemptState> {
    const { journal, handlers, submitter } = this.host
    const { signal } = this.controller
    const { timeoutMs, task } = assignment
    let given = structuredClone(assignment)
    let draft = new DataDraft(assignment)
    const timeOut = (): void => this.abort(new PetrelError('TIMEOUT', `it took longer than ${timeoutMs} ms`))
    const cancel = timeoutMs === null ? undefined : submitter.context.options.clock.after(timeoutMs, timeOut)
    const undoable = assignment.undoable === true
    let output: unknown
    try {
      this.entry.standing = { state: 'running' }
      await journal.save(this.entry)
      if (given.shared) draft = new DataDraft((given = await this.host.sharedValues.fillIn(given)))
      // This check aborts the signal if the lease has run out, since a process that wakes from a pause runs other code
      // before its timers.
      lease.isAlive()
      signal.throwIfAborted()
      const perform = (): unknown => this.perform(handlers.get(task), this.contextOf(given, draft))
      output = await this.traced('task', assignment, perform, signal)
      // A handler may return early because of the signal, with its work half done, so its output does not count.
      signal.throwIfAborted()
    } catch (error) {
      if (!signal.aborted) this.host.report(error)
      const isFinal = !signal.aborted && error instanceof Error && error.name === 'NonRetryableError'
      return failure(signal.aborted ? signal.reason : error, isFinal, undoable && signal.aborted)
    } finally {
      cancel?.()
      draft.seal()
    }
    try {
      const done = { state: 'done', output: encodeValue(output, 'the output'), writes: draft.writes } as const
      checkCallSize(JSON.stringify(this.reportOf(done)), submitter.context.connection.frameBytes)
      return done
    } catch (error) {
      this.host.report(error)
      return failure(error, true, undoable)
    }
  }

  private async forward(outcome: AttemptState): Promise<{ verdict: Verdict; reason?: string }> {
    const { journal, submitter } = this.host
    if (this.entry.standing !== outcome) {
      this.entry.standing = outcome
      // If the journal cannot be written, as on a full disk, the outcome is still sent, since that is the only way left
      // to keep it.
      await journal.save(this.entry).catch((error: unknown) => this.host.report(error))
    }
    return submitter.submit(this.reportOf(outcome))
  }

  private reportOf(outcome: AttemptState): OperationOf<'task-done' | 'task-failed'> {
    const about = { identity: this.host.journal.identity, attempt: this.entry.id, charges: this.entry.charges }
    if (outcome.state === 'done') return { type: 'task-done', ...about, output: outcome.output, writes: outcome.writes }
    const { cause = '', final, unsure } = outcome.state === 'failed' ? outcome : {}
    return { type: 'task-failed', ...about, cause, final, unsure, progress: this.entry.progress }
  }

  private charge({ rates = [] }: Assignment, rate: string, cost: number): void {
    const { entry } = this
    const charge = validate(chargeSchema, { rate, cost }, 'charge')
    if (!rates.includes(rate)) {
      const used = rates.length > 0 ? `it uses ${rates.map((name) => quote(name)).join(', ')}` : 'it uses no rate'
      throw new PetrelError('INVALID', `charge: the task did not spend from the rate ${quote(rate)}; ${used}`)
    }
    if (entry.standing.state !== 'running') throw new PetrelError('CLOSED', 'the attempt has given its result')
    entry.charges = [...(entry.charges ?? []).filter((earlier) => earlier.rate !== rate), charge]
  }

  /**
   * Saves progress in the journal and in the cluster. During an outage only the journal gets it, and it reaches the
   * cluster with the report if the attempt fails.
   */
  private async saveProgress(value: unknown): Promise<void> {
    const { journal, submitter } = this.host
    const { entry } = this
    if (entry.standing.state !== 'running') throw new PetrelError('CLOSED', 'the attempt has given its result')
    const progress = encodeValue(value, 'the progress')
    const operation = { type: 'save-progress', identity: journal.identity, attempt: entry.id, progress } as const
    checkCallSize(
      JSON.stringify({ ...operation, cause: '\0'.repeat(LIMITS.causeLength) }),
      submitter.context.connection.frameBytes,
    )
    entry.progress = progress
    await journal.save(entry)
    if (!submitter.context.connection.usable) return
    await submitter.context.operate(operation).catch((error: unknown) => {
      if (!isRetryable(error) || (error as PetrelError).code === 'LIMIT') throw error
    })
  }
}

/** `isUnsure` says that the handler may have had its effect, because it was interrupted or has returned. */
const failure = (error: unknown, isFinal: boolean, isUnsure: boolean): AttemptState => ({
  state: 'failed',
  cause: causeOf(error),
  final: isFinal || undefined,
  unsure: isUnsure || undefined,
})
