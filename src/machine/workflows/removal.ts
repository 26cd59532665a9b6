import { checkCovered, covers, type Scope } from '../../api/admin.js'
import type { OperationOf, ReplyOf } from '../../api/commands.js'
import { PetrelError, quote } from '../../api/errors.js'
import type { WorkflowComponents } from './components.js'
import type { Run } from './run.js'
import { ROWS_PER_STEP } from './runs.js'

/** The most runs that one operation examines. The caller continues with another operation. */
const RUNS_PER_STEP = 2000

/** Removes one run that has ended, before its retention has passed. */
export function removeRun({ runs }: WorkflowComponents, scope: Scope | null, { id }: OperationOf<'remove-run'>): void {
  const run = runs.find(id)
  checkCovered(scope, run.row.workflow)
  if (run.isLive) throw new PetrelError('INVALID', `the run ${quote(id)} has not ended, so cancel it first`)
  if (run.jobs.length > 0)
    throw new PetrelError('INVALID', `the run ${quote(id)} has an attempt whose end a worker has yet to confirm`)
  if (!run.isRemovable)
    throw new PetrelError('INVALID', `the run ${quote(id)} is a child run whose parent has yet to take its result`)
  runs.remove(run)
}

/**
 * Removes some of the ended runs that match the filter, oldest first. A run that still has a job is skipped, because a
 * worker has yet to confirm something. If runs are left to examine, the reply's `next` says where to continue.
 */
export function removeRuns(
  { runs, historyWriter }: WorkflowComponents,
  scope: Scope | null,
  filter: OperationOf<'remove-runs'>,
): ReplyOf<'remove-runs'> {
  const { workflow, status, olderThanMs = 0, after = 0 } = filter
  if (workflow !== undefined) checkCovered(scope, workflow)
  const matches = ({ row, version, isRemovable }: Run): boolean =>
    row.removeAt !== null &&
    isRemovable &&
    (workflow ?? row.workflow) === row.workflow &&
    (status ?? row.status) === row.status &&
    (olderThanMs === 0 || historyWriter.now - (row.removeAt - version.plan.retentionMs) >= olderThanMs) &&
    (scope === null || covers(scope, row.workflow))
  let [count, rows, last] = [0, 0, after]
  for (const run of runs.byNumber.take(after, RUNS_PER_STEP)) {
    last = run.row.number
    if (!matches(run)) continue
    count++
    rows += run.rowCount
    runs.remove(run)
    if (rows >= ROWS_PER_STEP) break
  }
  return runs.byNumber.above(last) ? { status: 'counted', count, next: last } : { status: 'counted', count }
}
