// Undoes the tasks of a run that has been stopped, and then ends the run. README.md in this folder explains the rules.
import { quote } from '../../../api/errors.js'
import type { TaskPlan } from '../../../spec/workflow/plan.js'
import type { WorkflowComponents } from '../components.js'
import type { EventDetails } from '../history-writer.js'
import type { Run } from '../run.js'
import { effectFor } from './effects.js'

/** Looking at this many tasks of a run takes about one unit of work. */
const TASKS_PER_UNIT = 32

/**
 * Acts on the runs that have changed while they are undoing or have a grant of their own. Returns whether there was
 * any such run.
 */
export function settleChangedRuns(components: WorkflowComponents): boolean {
  const { runs, runGrants } = components
  const { size } = runs.changed
  for (const run of runs.changed) {
    runs.changed.delete(run)
    if (run.row.ending) advanceUndoing(components, run)
    if (run.row.ending) runGrants.askAgainForUndoing(run)
    runGrants.releaseIfIdle(run)
  }
  return size > 0
}

/** Begins each undo task whose turn has come, and ends the run if nothing is left to wait for. */
function advanceUndoing(components: WorkflowComponents, run: Run): void {
  const { interpreter, work } = components
  work.spend(Math.floor(run.taskPlans.length / TASKS_PER_UNIT))
  /** The tasks that are still at work or have yet to be undone, and all the tasks that those depend on. */
  const unfinished = new Set<TaskPlan>()
  const busy = new Set(run.jobs.map(({ taskPlan }) => taskPlan.original))
  let isUndoLeft = false
  for (const taskPlan of run.taskPlans.toReversed()) {
    if (!taskPlan.isNeeded) continue
    let mustWait = busy.has(taskPlan) || taskPlan.successors.some((later) => unfinished.has(later))
    for (const { undo } of taskPlan.fallbackChain.toReversed()) {
      if (!undo) continue
      if (!mustWait) beginIfNeeded(components, run, undo)
      const isLeft = isPending(run, undo)
      isUndoLeft ||= isLeft
      // An attempt at the undo task that has timed out must stop before the tasks that came earlier are undone.
      mustWait ||= isLeft || busy.has(undo)
    }
    if (mustWait) unfinished.add(taskPlan)
  }
  if (!isUndoLeft && !run.isAtWork) interpreter.endStopped(run)
}

function isPending(run: Run, undo: TaskPlan): boolean {
  const state = run.stateOf(undo)
  if (state === undefined) return effectFor(run, undo).effect !== 'none'
  // A person has said that there was nothing to undo, but the attempt's result may have arrived since.
  if (state === 'skipped') return effectFor(run, undo).effect === 'done'
  return state !== 'done' && state !== 'failed'
}

/** Begins an undo task, for a whole run or for one item, if there is an effect that it has yet to compensate for. */
export function beginIfNeeded(components: WorkflowComponents, run: Run, undo: TaskPlan): void {
  const { interpreter } = components
  if (!isPending(run, undo)) return
  if (run.holders.some(({ grant }) => grant?.state === 'abandoned')) return abandon(components, run, undo)
  const state = run.stateOf(undo)
  const { effect, source } = effectFor(run, undo)
  const isUndecided = state === undefined || state === 'skipped' || run.taskOf(undo).incident?.kind === 'outcome'
  if (effect === 'done' && isUndecided) return interpreter.begin(run, undo)
  if (state !== undefined) return
  const cause =
    `it is not known whether ${quote(source.name)} has had its effect, because an attempt ended without a result ` +
    `or a clear failure; retry this incident to run ${quote(undo.name)}, or skip it if there is nothing to undo`
  interpreter.openIncident(run, undo, 'outcome', cause)
}

/** Gives up an undo task of a run that has been told not to wait for its `uses` any longer. */
function abandon(components: WorkflowComponents, run: Run, undo: TaskPlan): void {
  components.interpreter.stopTasks(run, undo.fallbackChain, 'the undoing was given up')
  giveUpUndo(components, run, undo, { cause: 'the run could not get what it uses' })
}

/** Leaves a task's effect in place. The tasks that came before it are still undone. */
export function giveUpUndo({ runs }: WorkflowComponents, run: Run, undo: TaskPlan, about: EventDetails): void {
  for (const fallback of undo.fallbackChain.slice(1))
    if (run.stateOf(fallback)) runs.change(run, fallback, { candidates: [] })
  runs.change(run, undo, { state: 'failed', incident: null, candidates: [] })
  runs.recordEvent(run, undo, { type: 'given-up', ...about })
}
