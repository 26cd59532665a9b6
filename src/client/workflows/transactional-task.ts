import { causeOf } from '../../api/bodies.js'
import { PetrelError, quote } from '../../api/errors.js'
import type { Assignment } from '../../api/runs.js'
import type { Verdict } from '../../api/replies.js'
import { assertDefined } from '../../base/assert.js'
import type { Lease } from '../lease/lease.js'
import { type Handler, NonRetryableError, type TaskContext, type TransactionalHandler } from './handlers.js'
import { TaskManager } from './task-manager.js'
import { DataDraft } from './values.js'

const UNDO_PAUSE_MS = { first: 200, max: 30_000 }

function transactional(handler: Handler | undefined, task: string): TransactionalHandler {
  if (typeof handler === 'object') return handler
  throw new NonRetryableError(`${quote(task)} is transactional, so its handler must be { prepare, commit, rollback }`)
}

/** Its result is only prepared, and the log decides whether it commits. */
export class TransactionalTask extends TaskManager {
  private get storedAssignment(): Assignment {
    return assertDefined(this.entry.assignment, "the transaction's assignment")
  }

  /** A decision that comes by itself needs no journal, since the cluster delivers it until it is confirmed. */
  override manage(lease?: Lease): Promise<void> {
    const { duty = 'run' } = this.assignment ?? {}
    return duty === 'run' ? super.manage(lease) : this.carryOut(duty)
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

  /** The cluster's own rollback may have run before this attempt had prepared, so only the journal remembers it. */
  private async undo(): Promise<void> {
    const { submitter } = this.host
    for (let pauseMs = UNDO_PAUSE_MS.first; (await this.call('rollback')) !== undefined; pauseMs *= 2) {
      if (submitter.stopping) throw new PetrelError('CLOSED', 'the worker is stopping')
      await submitter.pause(Math.min(pauseMs, UNDO_PAUSE_MS.max))
    }
  }

  /** Returns the cause, if it fails. */
  private async call(duty: 'commit' | 'rollback'): Promise<string | undefined> {
    const { storedAssignment, entry, host } = this
    const handler = host.handlers.get(storedAssignment.task)
    const { standing } = entry
    const draft = new DataDraft(
      storedAssignment,
      duty === 'commit' && standing.state === 'done' ? standing.writes : undefined,
    )
    draft.seal()
    try {
      if (duty === 'rollback') {
        // The attempt's own signal may be just why it has failed.
        const signal = this.assignment?.duty === 'rollback' ? undefined : new AbortController().signal
        // A handler of the wrong kind has prepared nothing, unless another worker's had.
        if (typeof handler === 'function' && storedAssignment.duty === 'run') return undefined
        await transactional(handler, storedAssignment.task).rollback(this.contextOf(storedAssignment, draft, signal))
      } else {
        const prepared: unknown = standing.state === 'done' ? JSON.parse(standing.output) : storedAssignment.prepared
        await transactional(handler, storedAssignment.task).commit({
          ...this.contextOf(storedAssignment, draft),
          prepared,
        })
      }
      return undefined
    } catch (error) {
      host.report(error)
      return causeOf(error)
    }
  }
}
