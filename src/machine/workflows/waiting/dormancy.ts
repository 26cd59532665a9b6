// A live run is charged in advance for all its tasks, so that it can finish however full the memory becomes. A run that
// does nothing but sleep is *dormant*: it gives that charge back, and needs room for it again in order to wake.
import { dormantBytes, reservedBytes } from '../../memory/workflow-sizes.js'
import type { Run } from '../run.js'
import type { TaskContext } from '../task-context.js'

/**
 * Dormant runs wake until the memory in use is this share above the budget. One run may take back at most the same
 * share, which leaves half the room below the ceiling for results.
 */
const WAKING_SHARE = 1 / 16

export const hasRoomToWake = ({ memory }: TaskContext): boolean => memory.used < (1 + WAKING_SHARE) * memory.budget

/** A run whose last task is the sleep begins nothing when it wakes. */
export const needsRoomToWake = ({ row, settled, version }: Run): boolean =>
  row.dormantBytes !== undefined && settled + 1 < version.plan.needed

/**
 * Makes a run dormant if it only sleeps. No run becomes dormant while the memory is full. The room above the budget is
 * therefore taken only by runs that can finish, and dormant runs cannot keep each other from waking for ever.
 */
export function becomeDormantIfAsleep({ runs, memory }: TaskContext, run: Run): void {
  const { row, jobs, tasks, version } = run
  // An item that sleeps says nothing about the rest of its run.
  if (run.item) return
  if (jobs.length === 0 || !jobs.every((job) => job.row.state === 'sleeping')) return
  if (row.dormantBytes !== undefined || run.phase !== null || memory.isFull) return
  // A person can resolve an incident at any time, and the run then goes on without having to wake.
  if (tasks.some((task) => task?.incident) || reservedBytes(version.plan) > WAKING_SHARE * memory.budget) return
  runs.makeDormant(run, dormantBytes(run))
}
