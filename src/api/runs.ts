// The states and events of runs and their tasks. The views that report them are in views/workflows.ts.

export const RUN_STATUSES = ['running', 'done', 'failed', 'cancelled'] as const
/** What a list of runs can be filtered by. `incident` selects the running runs that have an open incident. */
export const RUN_FILTERS = [...RUN_STATUSES, 'incident'] as const
/** Why a run whose status is `running` begins no ordinary task: it is paused, waits for its `uses`, or is undoing. */
export const RUN_PHASES = ['paused', 'acquiring', 'undoing'] as const
export const TASK_STATES = [
  ...(['waiting', 'blocked', 'queued', 'running', 'recovering', 'retrying', 'offered', 'claimed'] as const),
  ...(['listening', 'repeating', 'sleeping'] as const),
  'paused',
  ...(['committing', 'replaced', 'incident', 'done', 'skipped', 'failed', 'stopped'] as const),
  'undone',
] as const
export const EVENT_TYPES = [
  ...(['started', 'done', 'failed', 'cancelled', 'skipped', 'lost', 'resumed', 'adopted', 'refused'] as const),
  ...(['offered', 'claimed', 'unclaimed', 'lapsed', 'incident', 'retried', 'prepared', 'rolled-back'] as const),
  ...(['commit-failed', 'rollback-failed', 'repeated'] as const),
  ...(['acquired', 'undoing', 'given-up', 'restarted'] as const),
  ...(['reassigned', 'paused', 'migrated'] as const),
] as const
/**
 * - `attempts`: the task has failed, and has no attempts left.
 * - `condition`: its `when` could not be evaluated.
 * - `until`: its `until` could not be evaluated. The task has run, so it cannot be skipped.
 * - `outcome`: it is an undo task, and it is not known whether there is anything to undo.
 * - `uses`: the run could not get, or has lost, what its workflow uses. Such an incident has no task.
 */
export const INCIDENT_KINDS = ['attempts', 'condition', 'until', 'outcome', 'uses'] as const
export const DUTIES = ['run', 'commit', 'rollback'] as const

/** The cause with which a worker reports an attempt that its journal shows as still running after a restart. */
export const WORKER_RESTARTED = 'its worker was restarted'

export type RunStatus = (typeof RUN_STATUSES)[number]
export type RunFilter = (typeof RUN_FILTERS)[number]
export type RunPhase = (typeof RUN_PHASES)[number]
export type TaskState = (typeof TASK_STATES)[number]
export type IncidentKind = (typeof INCIDENT_KINDS)[number]
export type Duty = (typeof DUTIES)[number]

/** More than the most tasks of a workflow. Workers store the numbers that are made with this, so it must never change. */
const TASK_NUMBERS_PER_ITEM = 1000

/** Returns the middle part of an attempt's id, which names the task by its index and, with `forEach`, the item too. */
export const taskNumberOf = (task: number, item: number | undefined): number =>
  task + TASK_NUMBERS_PER_ITEM * ((item ?? -1) + 1)

export function splitTaskNumber(number: number): { task: number; item: number | undefined } {
  const item = Math.floor(number / TASK_NUMBERS_PER_ITEM) - 1
  return { task: number % TASK_NUMBERS_PER_ITEM, item: item < 0 ? undefined : item }
}

/** Only the cluster gives runs such ids. */
export const childIdOf = (number: number): string => `child-run@${number}`
export const isChildId = (id: string): boolean => /^child-run@\d+$/.test(id)

/**
 * Returns the `seq` under which a worker's job is recalled. A lease's recalls are keyed by the sequence numbers of its
 * operations, which are never negative, so the job's position is negated to keep the two apart.
 */
export const recallSeqOfJob = (position: number): number => -position

/** Returns the position of the job that a recall names. Only a recall that has a `worker` names a job. */
export const jobPositionOfRecall = (seq: number): number => -seq
