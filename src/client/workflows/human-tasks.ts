// The library's objects for the things that wait for a person: work items and incidents.
import { validateOperation } from '../../api/operations.js'
import { PetrelError, quote } from '../../api/errors.js'
import type { IncidentView, WorkItemView } from '../../api/views/workflows.js'
import { checkName, checkOptions } from '../arguments.js'
import type { ClientContext } from '../context.js'
import type { DataObject } from './handlers.js'
import type { CancelOptions } from './run.js'
import { DataDraft, encodeValue } from './values.js'

/** A task that a person must do. The cluster keeps its state, so a claim outlasts the client that made it. */
export interface WorkItem extends Omit<WorkItemView, 'data'> {
  /** The data objects that the task reads or writes. Values that you `set` are stored by `complete`. */
  data: Record<string, DataObject>
  /**
   * Claims the item for a person. If two people try, only one succeeds. Claiming again under the same name renews the
   * claim.
   */
  claim(name: string): Promise<void>
  /** Gives back the claim that `claim` made on this object. */
  unclaim(): Promise<void>
  /**
   * Completes the task with the filled-in form. The call is refused unless the claim still stands, and is safe to
   * repeat.
   */
  complete(output?: unknown): Promise<void>
}

/** A task that cannot go on without an operator. Each method's `by` and `cause` go into the run's history. */
export interface Incident extends IncidentView {
  /** Runs the task again, with a full set of attempts. The task's condition is not evaluated again. */
  retry(options?: CancelOptions): Promise<void>
  /** Supplies the task's output by hand. */
  complete(output?: unknown, options?: CancelOptions): Promise<void>
  /** Skips the task as if its condition were false. The incident must be of the kind `condition`. */
  skip(options?: CancelOptions): Promise<void>
  /** Ends the run as failed. */
  fail(options?: CancelOptions): Promise<void>
}

/**
 * One person's access to one work item. It needs no listing first, so it suits a server that keeps nothing between
 * requests.
 */
export interface Claim {
  /** Claims the item for the person, or renews the claim. */
  claim(): Promise<void>
  /** Gives the person's claim back. */
  unclaim(): Promise<void>
  /** Completes the task with the filled-in form. `data` has a new value for each data object that the task writes. */
  complete(output?: unknown, options?: { data?: Record<string, unknown> }): Promise<void>
}

export function claimOf(context: ClientContext, runId: string, task: string, person: string): Claim {
  const item = () => ({
    run: checkName(runId, 'run'),
    task: checkName(task, 'task'),
    by: checkName(person, 'the name'),
  })
  return {
    claim: async () => void (await context.operate({ type: 'claim', ...item() })),
    unclaim: async () => void (await context.operate({ type: 'unclaim', ...item() })),
    async complete(given = {}, options = {}) {
      checkOptions(options, ['data'], 'complete')
      const writes = Object.entries(options.data ?? {}).map(([name, value]) => {
        return { name, value: encodeValue(value, `the data object ${quote(name)}`) }
      })
      const operation = { type: 'complete', ...item(), output: encodeValue(given, 'the output'), writes } as const
      await context.operate(validateOperation(operation, 'complete'))
    },
  }
}

/** The options of `client.reassign`. */
export interface ReassignOptions {
  /** The admin to record in the run's history. */
  by?: string
}

export async function reassign(
  context: ClientContext,
  item: { run: string; task: string; to: string },
  options: ReassignOptions,
): Promise<void> {
  checkOptions(options, ['by'], 'reassign')
  await context.operate(validateOperation({ ...options, ...item, type: 'reassign' }, 'reassign'))
}

export function workItemOf(context: ClientContext, view: WorkItemView): WorkItem {
  const draft = new DataDraft(view)
  let held: Claim | undefined
  const own = (): Claim => {
    if (!held) throw new PetrelError('INVALID', 'claim the item first, with claim(name)')
    return held
  }
  const item: WorkItem = {
    ...view,
    data: draft.objects,
    async claim(name) {
      const wanted = claimOf(context, view.runId, view.task, name)
      await wanted.claim()
      held = wanted
      item.claimedBy = name
    },
    async unclaim() {
      await own().unclaim()
      item.claimedBy = null
    },
    async complete(output) {
      const written = (draft.writes ?? []).map(({ name, value }): [string, unknown] => [name, JSON.parse(value)])
      await own().complete(output, { data: Object.fromEntries(written) })
    },
  }
  return item
}

export function incidentOf(context: ClientContext, view: IncidentView): Incident {
  async function resolve(as: 'retry' | 'complete' | 'skip' | 'fail', options: CancelOptions = {}, given?: unknown) {
    checkOptions(options, ['by', 'cause'], as)
    const by = options.by === undefined ? undefined : checkName(options.by, 'by')
    const output = as === 'complete' ? encodeValue(given, 'the output') : undefined
    const operation = { type: 'resolve-incident', incident: view.id, as, output, by, cause: options.cause } as const
    await context.operate(validateOperation(operation, as))
  }
  return {
    ...view,
    retry: (options) => resolve('retry', options),
    complete: (output, options) => resolve('complete', options, output),
    skip: (options) => resolve('skip', options),
    fail: (options) => resolve('fail', options),
  }
}
