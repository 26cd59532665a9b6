// What can be read of workflows and their runs.
import { z } from 'zod'
import type { Failure } from './errors.js'
import { counter } from './messaging.js'
import { nameSchema as name } from './protocol.js'
import type { RunResult } from './views/workflows.js'

export type {
  Outputs,
  DataViews,
  WorkflowSummary,
  RunSummary,
  RunResult,
  RunEvent,
  TaskView,
  RunView,
  TaskInput,
  WorkItemView,
  IncidentView,
  Assignment,
  Backlog,
  WorkflowView,
} from './views/workflows.js'

export const RUN_STATUSES = ['running', 'done', 'failed', 'cancelled'] as const
export const TASK_STATES = [
  ...(['waiting', 'blocked', 'queued', 'running', 'recovering', 'retrying', 'offered', 'claimed'] as const),
  ...(['committing', 'replaced', 'incident', 'done', 'skipped', 'failed', 'stopped'] as const),
] as const
export const EVENT_TYPES = [
  ...(['started', 'done', 'failed', 'cancelled', 'skipped', 'lost', 'resumed', 'adopted', 'refused'] as const),
  ...(['offered', 'claimed', 'unclaimed', 'lapsed', 'incident', 'retried', 'prepared', 'rolled-back'] as const),
  ...(['commit-failed', 'rollback-failed'] as const),
] as const
/** `attempts`: the task has failed, and has no attempts left. `condition`: its `when` could not be evaluated. */
export const INCIDENT_KINDS = ['attempts', 'condition'] as const
export const DUTIES = ['run', 'commit', 'rollback'] as const

export type RunStatus = (typeof RUN_STATUSES)[number]
export type TaskState = (typeof TASK_STATES)[number]
export type IncidentKind = (typeof INCIDENT_KINDS)[number]
export type Duty = (typeof DUTIES)[number]

/** A run is followed by its number until it ends, and a worklist by its role. */
export const followSchema = z.strictObject({ type: z.literal('follow'), subject: z.union([counter, name]) })

export type WatchKey = z.infer<typeof followSchema>['subject']

/** An item has joined or left a worklist, or its claim has changed. One that has left has no `claimedBy`. */
export interface WorklistChange {
  id: number
  claimedBy?: string | null
}

export interface WorkflowNotification {
  type: 'bulletin'
  subject: WatchKey
  result?: RunResult
  /** Of a worklist: what has changed since the last bulletin. Without it anything may have, so read the list again. */
  changes?: WorklistChange[]
  error?: Failure
}

/**
 * Returns the `seq` under which a worker's job is recalled. A lease's recalls are keyed by the sequence numbers of its
 * operations, which are never negative, so the job's position is negated to keep the two apart.
 */
export const recallSeqOfJob = (position: number): number => -position

/** Returns the position of the job that a recall names. Only a recall that has a `worker` names a job. */
export const jobPositionOfRecall = (seq: number): number => -seq
