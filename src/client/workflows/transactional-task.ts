import { causeOf } from '../../api/bodies.js'
import { PetrelError, quote } from '../../api/errors.js'
import type { Verdict } from '../../api/replies.js'
import type { Assignment } from '../../api/views/workflows.js'
import { assertDefined } from '../../base/assert.js'
import type { Lease } from '../lease/lease.js'
import { type Handler, NonRetryableError, type TaskContext, type TransactionalHandler } from './handlers.js'
import { isRetryable } from './retrying-submitter.js'
import { TaskManager } from './task-manager.js'
import { DataDraft } from './values.js'

const UNDO_PAUSE_MS = { first: 200, max: 30_000 }

function transactional(handler: Handler | undefined, task: string): TransactionalHandler {
  if (typeof handler === 'object') return handler
  throw new NonRetryableError(`${quote(task)} is transactional, so its handler must be { prepare, commit, rollback }`)
}

/**
 * An attempt at a transactional task. The handler only prepares the work, and the cluster's verdict decides whether it
 * commits.
 */
export class TransactionalTask extends TaskManager {
  private get storedAssignment(): Assignment {
    return assertDefined(this.entry.assignment, "the transaction's assignment")
  }

  /** A job that only commits or rolls back needs no journal, since the cluster delivers it until it is confirmed. */
  override async manage(lease?: Lease): Promise<void> {
    const { duty = 'run' } = this.assignment ?? {}
    try {
      await (duty === 'run' ? super.manage(lease) : this.carryOut(duty))
    } catch (error) {
      if (isRetryable(error)) this.declineDecision()
      throw error
    }
  }

  /**
   * Has the cluster give the attempt's commit or rollback to another worker:
   * 1. This worker stops during an outage, and so does not wait for the answer to its report.
   * 2. Its client lives on and delivers the report later. The answer carries the decision, but nobody reads it.
   * 3. Without this call, which the client sends after the report, the job would stay here until the lease ended.
   */
  private declineDecision(): void {
    const { submitter, journal } = this.host
    const cause = 'its worker stopped before it heard the decision'
    const operation = { type: 'confirm', identity: journal.identity, attempt: this.entry.id, cause } as const
    submitter.context.operate(operation).catch(() => undefined)
  }

  protected perform(handler: Handler | undefined, taskContext: TaskContext): unknown {
    return transactional(handler, taskContext.task).prepare(taskContext)
  }

  protected async conclude(verdict: Verdict): Promise<void> {
    const isElsewhere = this.entry.cluster !== this.host.submitter.context.connection.cluster
    if (verdict === 'forgotten' || (verdict === 'refused' && isElsewhere)) {
      const { key, attempt } = this.storedAssignment
      const problem = `the cluster does not know whether attempt ${attempt} of ${quote(key)} was to commit`
      this.host.report(new PetrelError('NOT_FOUND', `${problem}; if it is still prepared, settle it in its store`))
    } else if (verdict === 'refused') await this.undo()
    else if (verdict !== 'accepted') await this.carryOut(verdict)
  }

  private async carryOut(duty: 'commit' | 'rollback'): Promise<void> {
    const { submitter, journal } = this.host
    const cause = await this.call(duty)
    await submitter.submit({ type: 'confirm', identity: journal.identity, attempt: this.entry.id, cause })
  }

  /**
   * Rolls back an attempt whose result was refused, and retries until that succeeds:
   * 1. This worker loses its lease while `prepare` is running.
   * 2. The cluster has another worker roll the attempt back, which finds nothing prepared yet.
   * 3. `prepare` completes here. The cluster is done with the attempt, so only this worker's journal knows of that
   *    work.
   */
  private async undo(): Promise<void> {
    const { submitter } = this.host
    for (let pauseMs = UNDO_PAUSE_MS.first; (await this.call('rollback')) !== undefined; pauseMs *= 2) {
      if (submitter.stopping) throw new PetrelError('CLOSED', 'the worker is stopping')
      await submitter.pause(Math.min(pauseMs, UNDO_PAUSE_MS.max))
    }
  }

  /** A worker may have to roll its attempt back after the run has been removed, and must then do without the values. */
  private withSharedValues(assignment: Assignment): Promise<Assignment> {
    return this.host.sharedValues.fillIn(assignment).catch((error: unknown) => {
      if (error instanceof PetrelError && error.code === 'NOT_FOUND') return assignment
      throw error
    })
  }

  /** Calls the handler's `commit` or `rollback`. Returns the cause if that throws, and otherwise undefined. */
  private async call(duty: 'commit' | 'rollback'): Promise<string | undefined> {
    const { entry, host } = this
    let { storedAssignment } = this
    const handler = host.handlers.get(storedAssignment.task)
    const { standing } = entry
    try {
      if (storedAssignment.shared) storedAssignment = await this.withSharedValues(storedAssignment)
      const draft = new DataDraft(
        storedAssignment,
        duty === 'commit' && standing.state === 'done' ? standing.writes : undefined,
      )
      draft.seal()
      if (duty === 'rollback') {
        // The rollback gets a new signal, since the attempt's own signal may have aborted, which may be just why it
        // failed.
        const signal = this.assignment?.duty === 'rollback' ? undefined : new AbortController().signal
        // A plain function cannot have prepared anything in this worker's own attempt, so there is nothing to roll
        // back.
        if (typeof handler === 'function' && storedAssignment.duty === 'run') return undefined
        await this.traced(duty, storedAssignment, () =>
          transactional(handler, storedAssignment.task).rollback(this.contextOf(storedAssignment, draft, signal)),
        )
      } else {
        const prepared: unknown = standing.state === 'done' ? JSON.parse(standing.output) : storedAssignment.prepared
        await this.traced(duty, storedAssignment, () =>
          transactional(handler, storedAssignment.task).commit({
            ...this.contextOf(storedAssignment, draft),
            prepared,
          }),
        )
      }
      return undefined
    } catch (error) {
      host.report(error)
      return causeOf(error)
    }
  }
}
