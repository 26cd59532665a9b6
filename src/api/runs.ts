// What can be read of workflows and their runs.
import { z } from 'zod'
import type { Failure } from './errors.js'
import { counter } from './messaging.js'
import { nameSchema as name } from './protocol.js'
import type { Fields, Workflow } from './workflow.js'
import type { AttemptId } from './workflow-operations.js'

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
export type Outputs = Record<string, unknown>
/** One that has never been written has version 0, and no value. */
export type DataViews = Record<string, { version: number; value?: unknown }>

export interface WorkflowSummary {
  name: string
  version: number
  /** Of all its versions. */
  running: number
  ended: number
  /** No run of it starts. It goes with its last run. */
  retired: boolean
}

export interface RunSummary {
  id: string
  /** Later runs have higher ones. */
  number: number
  workflow: string
  version: number
  status: RunStatus
  /** In milliseconds since 1970, by the clocks of the nodes. */
  startedAt: number
  endedAt: number | null
  incidents: number
}

export interface RunResult {
  status: Exclude<RunStatus, 'running'>
  /** By task, for those that are done. */
  output: Outputs
  /** Why it failed, or was cancelled. */
  cause: string | null
}

export interface RunEvent {
  at: number
  type: (typeof EVENT_TYPES)[number]
  /** An event of the run itself has none. */
  task?: string
  attempt?: number
  /** The person or worker, and the name of the token under which a person acted. */
  by?: string
  token?: string
  cause?: string
}

export interface TaskView {
  state: TaskState
  after: string[]
  /** The task for which it is the alternate. */
  standsInFor: string | null
  attempts: number
  /** The worker or person who has it now. */
  by: string | null
  /** Attempts whose rollback has yet to be confirmed. */
  rollbacks: number
}

export interface RunView extends RunSummary, Omit<RunResult, 'status'> {
  input: unknown
  tasks: Record<string, TaskView>
  data: DataViews
  history: RunEvent[]
}

/** What a task has to go on. */
export interface TaskInput {
  runId: string
  workflow: string
  task: string
  input: unknown
  /** Of the tasks that it depends on, however far back. */
  output: Outputs
  data: DataViews
  /** Those of `data` that it may change. */
  writes: string[]
}

export interface WorkItemView extends TaskInput {
  id: number
  form: Fields | null
  claimedBy: string | null
}

export interface IncidentView {
  id: number
  runId: string
  workflow: string
  task: string
  /** Only an incident of the kind `condition` can be skipped. */
  kind: IncidentKind
  cause: string
  at: number
}

/** A job, as its worker gets it. */
export interface Assignment extends TaskInput {
  id: AttemptId
  duty: Duty
  key: string
  attempt: number
  transactional: boolean
  /** It holds what the task `uses`, so its handler must stop when the lease ends. */
  holds: boolean
  timeoutMs: number | null
  progress?: unknown
  /** For a commit: what `prepare` returned. */
  prepared?: unknown
}

/** The jobs of one task of one workflow. */
export interface Backlog {
  workflow: string
  task: string
  waiting: number
  running: number
  workers: number
}

export interface WorkflowView extends WorkflowSummary {
  definition: Workflow
}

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
