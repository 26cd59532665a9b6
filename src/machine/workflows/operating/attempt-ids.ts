// An attempt's id has the index that its task had when the attempt began. Workers keep such ids in their journals, so
// a run remembers the earlier indexes when a migration changes them.
import type { TaskPlan, WorkflowPlan } from '../../../spec/workflow/plan.js'
import type { FormerIndexes } from '../rows.js'
import type { Job, Run } from '../run.js'

const namesAt = ({ row }: Run, fence: number) => row.formerIndexes?.find(({ lastFence }) => fence <= lastFence)?.names

/** Returns the task that an attempt's id names, or undefined if the run has no such task. */
export function taskOfAttempt(run: Run, index: number, fence: number): TaskPlan | undefined {
  const names = namesAt(run, fence)
  if (!names) return run.taskPlans[index]
  const name = names[index]
  return name == null ? undefined : run.version.plan.byName.get(name)
}

/** Returns the index for the id of the task's attempt that has this fence. */
export const indexOfAttempt = (run: Run, { name, index }: TaskPlan, fence: number): number =>
  namesAt(run, fence)?.indexOf(name) ?? index

/** Returns the version that the job's run had when the job was given to its present worker. */
export const assignedVersionOf = ({ row: { assignedUnder, position }, run }: Job): number =>
  assignedUnder?.position === position ? assignedUnder.version : run.row.version

/** Returns what the run must remember once it follows the new plan. Only workers' tasks have attempt ids. */
export function formerIndexesFor(run: Run, { byName }: WorkflowPlan, lastFence: number): FormerIndexes[] {
  const tasks = run.taskPlans.filter(({ kind, index }) => kind === 'worker' && run.tasks[index])
  const all = [...(run.row.formerIndexes ?? [])]
  if (tasks.some(({ name, index }) => byName.get(name)?.index !== index)) {
    const names = run.taskPlans.map(({ name, index }) => (run.tasks[index] ? name : null))
    all.push({ lastFence, names: names.slice(0, run.tasks.length) })
  }
  // A later version may use a removed task's name for a new task, which the old attempts must not reach.
  return all.map((one) => ({
    ...one,
    names: one.names.map((name) => (name !== null && byName.has(name) ? name : null)),
  }))
}
