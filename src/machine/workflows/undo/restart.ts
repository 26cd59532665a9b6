// Restarts a failed run from where it failed.
import { checkCovered } from '../../../api/admin.js'
import type { OperationOf } from '../../../api/commands.js'
import { PetrelError, quote } from '../../../api/errors.js'
import type { TaskPlan } from '../../../spec/workflow/plan.js'
import type { AuthToken } from '../../core/auth-tokens.js'
import { liveBytes } from '../../memory/workflow-sizes.js'
import type { WorkflowComponents } from '../components.js'
import type { Run } from '../run.js'
import { isUndone } from './effects.js'
import { withFormerWinner } from './former-winners.js'

export function restartRun(
  components: WorkflowComponents,
  { id, by }: OperationOf<'restart-run'>,
  token: AuthToken | undefined,
): void {
  const { runs, memory, work, runGrants } = components
  const run = runs.find(id)
  checkCovered(token?.scope ?? null, run.row.workflow)
  // Repeating a restart succeeds, because the reply to the first call may have been lost.
  if (run.isGoingForward && run.row.restarts) return
  checkRestartable(run)
  checkChildrenAndItems(run)
  memory.checkNewWork(liveBytes(run.version.plan))
  work.spend(run.taskPlans.length + run.rowCount)
  runs.reopen(run, { by, token: token?.name })
  const undone = new Set(run.taskPlans.filter((one) => one.isNeeded && isUndone(run, one)))
  const compensated = new Set(run.taskPlans.filter((one) => one.undoes && run.stateOf(one) === 'done'))
  const dismissed = new Set(run.taskPlans.filter((one) => one.undoes && run.stateOf(one) === 'skipped'))
  for (const taskPlan of run.taskPlans) {
    const { original, undoneBy, isUndoTask } = taskPlan
    if (!run.tasks[taskPlan.index]) continue
    if (undoneBy && (compensated.has(undoneBy) || dismissed.has(undoneBy))) runs.change(run, taskPlan, { doubts: 0 })
    const needsNewKey = compensated.has(isUndoTask ? original : (undoneBy ?? taskPlan)) || undone.has(original)
    if (isUndoTask || !keepsState(run, original, undone)) reset(components, run, taskPlan, needsNewKey)
  }
  runGrants.open(run)
  components.interpreter.proceed(run)
}

function checkRestartable({ row: { id, status, ending } }: Run): void {
  if (status === 'failed') return
  const standing = ending ? 'is still undoing its tasks' : status === 'cancelled' ? 'was cancelled' : `is ${status}`
  throw new PetrelError('INVALID', `the run ${quote(id)} ${standing}, and only a run that has failed can be restarted`)
}

function checkChildrenAndItems(run: Run): void {
  const refusal = (problem: string) => new PetrelError('INVALID', `the run ${quote(run.row.id)} ${problem}`)
  if (run.link)
    throw refusal(`is a child run, so retry the task that started it, in the run ${quote(run.link.row.parentId)}`)
  for (const { taskPlan, row } of run.fanOuts?.values() ?? [])
    if (taskPlan.undoes && row.done > 0 && run.stateOf(taskPlan) !== 'done')
      throw refusal(`has undone only some items of ${quote(taskPlan.undoes.name)}, so start a new run instead`)
}

/** A skipped task is decided again if a task before it runs again, because its condition may then be true. */
function keepsState(run: Run, original: TaskPlan, undone: Set<TaskPlan>): boolean {
  if (run.stateOf(original) === 'skipped') return !original.ancestors.some((earlier) => undone.has(earlier))
  // A task that has its output and is not done is waiting for its commit.
  return run.tasks[original.index]?.output != null && !undone.has(original)
}

/**
 * Makes a task wait for its dependencies again. A task that has not been undone keeps its idempotency key and its
 * progress, because one of its attempts may have had the effect already.
 */
function reset({ runs }: WorkflowComponents, run: Run, taskPlan: TaskPlan, needsNewKey: boolean): void {
  const task = run.taskOf(taskPlan)
  const { generation = 0, repeat } = task
  const fanOut = run.fanOuts?.get(taskPlan.name)
  if (fanOut && (needsNewKey || taskPlan.isUndoTask)) runs.fanOuts.remove(fanOut)
  runs.change(run, taskPlan, {
    state: 'reset',
    failures: 0,
    candidates: [],
    output: null,
    ...withFormerWinner(task),
    ...(needsNewKey && { generation: generation + 1, progress: null }),
    ...(needsNewKey && repeat && { repeat: { ...repeat, iteration: 1, previous: null } }),
  })
}
