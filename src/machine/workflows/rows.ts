import type { Scope } from '../../api/admin.js'
import type { Target } from '../../api/commands.js'
import type { FairShare } from '../../api/fair-shares.js'
import type { Charge } from '../../api/rates.js'
import type { Duty, RunStatus } from '../../api/runs.js'
import type { RunEvent, ScheduleOrigin } from '../../api/views/workflows.js'
import type { Turn } from '../core/turns.js'

// The stored rows of workflows. Rows are stored as JSON and hashed, so a key is either always present or, if it is
// optional, never set to undefined. Cluster version 1 sets no optional key. Users' values are kept as JSON text.

export interface VersionRow {
  name: string
  version: number
  definition: string
  /** The scope of the token that deployed the version, which limits what its tasks may use. Null means no limit. */
  scope: Scope | null
  retired: boolean
}

/** An event in a history. An event never changes, so it may leave keys out. */
export type EventRow = Omit<RunEvent, 'task'> & {
  /** An arrival number, by which the histories of a run and its tasks are merged. */
  order: number
  /** Present if a caller wrote the `cause`, which the state hash then covers. */
  given?: true
}

/** The indexes that a run's tasks had until a migration. operating/attempt-ids.ts explains their use. */
export interface FormerIndexes {
  /** The highest fence that had been given out at the migration. */
  lastFence: number
  /** The name of the task at each index. It is null if the task had no row, or has been removed since. */
  names: (string | null)[]
}

export interface RunRow {
  number: number
  id: string
  workflow: string
  version: number
  input: string
  status: RunStatus
  /** The run's own events. The first is its start and, once the run has ended, the last is its end. */
  history: EventRow[]
  /** The log time at which the run's retention ends. It is null while the run is live. */
  removeAt: number | null
  /** The size of a long cause that a caller gave, as in `TaskRow`. */
  causeBytes?: number
  /** The number of the run's tasks that have a row. It is set when the run ends, for the memory estimate. */
  taskCount?: number
  /** While the run is dormant, what it is charged for its tasks and jobs in place of the usual advance. */
  dormantBytes?: number
  /** The schedule that started the run, if one did. */
  schedule?: ScheduleOrigin
  /** The trace in which the run was started. A child run has its parent's. */
  traceparent?: string
  /** The status that a stopped run will have once its tasks have been undone. */
  ending?: 'failed' | 'cancelled'
  /** The number of times that the run has been restarted. */
  restarts?: number
  paused?: true
  /** What the run remembers from before its migrations: its tasks' indexes, and the histories of removed tasks. */
  formerIndexes?: FormerIndexes[]
  formerTasks?: { name: string; history: EventRow[]; causeBytes: number }[]
}

/** An attempt that has begun, and whose result can still be accepted, even if the cluster has given the attempt up. */
export interface AdoptableAttempt {
  fence: number
  attempt: number
  /** The identity of the worker that began the attempt. `by` is that worker's name. */
  identity: string
  by: string
  /**
   * The sum of the versions of the task's data objects when the attempt began. Versions only rise, so any write changes
   * the sum.
   */
  basis: number
}

/**
 * The state of one task in one run. A task has no row until its dependencies have decided whether it runs. README.md in
 * this folder explains the states.
 */
export interface TaskRow {
  run: number
  /** The index of the task in its workflow's `taskPlans`. */
  stage: number
  state: 'active' | 'committing' | 'replaced' | 'incident' | 'done' | 'skipped' | 'failed' | 'stopped' | 'reset'
  /** The number of attempts that have begun. */
  attempts: number
  /** The number of failures since the task began, or since a person last retried it. */
  failures: number
  candidates: AdoptableAttempt[]
  /** For a task that can be undone, the number of attempts that may have had an effect and have supplied no result. */
  doubts?: number
  /** The number of times that a restart has given the task a new idempotency key. */
  generation?: number
  /** The fence of the attempt whose result was logged. */
  winner: number | null
  /** The fences of the latest attempts whose results a restart has set aside. */
  formerWinners?: number[]
  output: string | null
  progress: string | null
  /** The task's open incident. An incident without a `kind` means that the task has used up its attempts. */
  incident: { id: number; cause: string; at: number; kind?: 'condition' | 'until' | 'outcome' } | null
  history: EventRow[]
  /** The index of the item that the row is about, for a task with `forEach`. */
  item?: number
  /** The id of the latest child run that the task has started. */
  child?: string
  /** The state of the repetition, for a task with `until`. */
  repeat?: RepeatState
  /** The size of the longest cause that a caller gave, if it was long. The memory estimate may not read the causes. */
  causeBytes?: number
}

/** The part of a task's row that follows the task's repetition. Its size does not depend on the number of repeats. */
export interface RepeatState {
  /** The number of the iteration that is under way or comes next, from 1. It never falls, because it is in the key. */
  iteration: number
  /** The iteration from which `maxRepeats` is counted. Retrying an incident moves it. */
  first: number
  /** The log time at which the task's `timeout` ends the whole repetition. */
  deadline: number | null
  /** The output of the previous iteration, as JSON. */
  previous: string | null
  /** The fences of the latest attempts that have begun and have not supplied the result of an earlier iteration. */
  others: number[]
  /** The highest fence that has been dropped from `others`. */
  forgotten: number
}

export interface DataRow {
  run: number
  name: string
  version: number
  value: string
}

/** A signal that a run has received. Once a task has consumed it, the row stays only to remember the signal's id. */
export interface SignalRow {
  run: number
  /** An arrival number, which orders the signals of a run. */
  order: number
  name: string
  id: string | null
  /** The body as JSON. It is null once the signal has been consumed. */
  body: string | null
  /** The name of the access token that sent the signal, for the history of the task that consumes it. */
  token: string | null
}

/** The grant of a workflow's own `uses`, from the start of a run until the run has let go of it. */
export interface RunGrantRow {
  run: number
  /**
   * - `queued`: the run waits behind another run that wants the same things, or until `due`.
   * - `asking`: its request is in the scheduler.
   * - `held`: it has the grant.
   * - `revoked`: the grant has been revoked, and is kept until the run's attempts have stopped.
   * - `incident`: a person must decide whether the run asks again.
   * - `abandoned`: a person has given up the undoing that needed the grant.
   */
  state: 'queued' | 'asking' | 'held' | 'revoked' | 'incident' | 'abandoned'
  /** An arrival number, which orders the queued runs. For an incident, it is that of the incident's event. */
  order: number
  /** Whether a queued run lets the others pass, because it is paused. */
  isPaused?: boolean
  targets: Target[]
  /** The number that stands for a lease in the run's request, as in `JobRow`. */
  ticket: number | null
  fence: number | null
  /** The log time at which the run asks again, after the cluster had no room for another waiter. */
  due: number | null
  incident: { id: number; cause: string; at: number } | null
}

/**
 * What a job is waiting for. README.md in this folder has the transitions.
 *
 * - `paused`: the end of its backoff, or a later entry that has time to evaluate its task's expressions.
 * - `barred`: a data object that another task of its run is using, or the end of its run's pause.
 * - `queued`: a worker with room.
 * - `blocked`: the grant of what its task uses.
 * - `listed`: a person, while the job is on a worklist.
 * - `listening`: a signal.
 * - `sleeping`: the end of its task's `sleep`.
 * - `delegated`: the items of its task's `forEach`, or its child run.
 * - `running`: its worker's report.
 * - `revoked`: its worker's confirmation that it has stopped.
 * - `lost`: the return of a worker whose lease has ended.
 */
export type JobState =
  | 'paused'
  | 'barred'
  | 'queued'
  | 'blocked'
  | 'listed'
  | 'listening'
  | 'sleeping'
  | 'delegated'
  | 'running'
  | 'revoked'
  | 'lost'

/**
 * A job is one attempt at a task, from when the attempt is scheduled until it ends. The job of a transactional task
 * lasts longer, until its commit or rollback has been confirmed.
 */
export interface JobRow {
  /** An arrival number, which also orders the jobs of a task queue or a worklist. */
  id: number
  run: number
  stage: number
  duty: Duty
  state: JobState
  /** The attempt's number and its fence. Both are 0 until the attempt begins, and a person's attempt has no fence. */
  attempt: number
  fence: number
  /** The job's position in its worker's inbox. Each separate delivery of a commit or rollback has a new position. */
  position: number
  /** The key of the worker that has the job now. */
  worker: string | null
  /** The identity of the worker that had the job last. */
  identity: string | null
  /**
   * The number that stands for a lease in the job's grant request (see `taskRequesterOf`), or null without a request.
   */
  ticket: number | null
  /**
   * The log time at which the job's backoff, grace period, timeout or wait for its worker ends, depending on its state.
   */
  due: number | null
  /** The number of times that the job had to release its grant because no worker had room in time. */
  passes: number
  /** The number of times that the job's commit or rollback has failed. */
  failures: number
  /** An `isAssigned` claim was made by an admin, and belongs to no token until the person renews it. */
  claim: { by: string; token: string | null; due: number; isAssigned?: true } | null
  /** For a task with `until`, the iteration that the job belongs to, and the deadline of the whole repetition. */
  iteration?: number
  deadline?: number
  /** The wall-clock time at which a job that sleeps until a time wakes. Such a job has no `due`. */
  wakeAt?: number
  /** Whether the job's timer has fallen due while its run is paused, and waits for the run to be resumed. */
  isTimerHeld?: boolean
  /** Present once the job's sleep is over, while its dormant run waits for the memory to wake. */
  isOverdue?: true
  /** The index of the item that the job is for, if its task has `forEach`. */
  item?: number
  /** The number of the child run that a `delegated` job waits for. */
  child?: number
  /** Why a `delegated` job is being stopped, and whether its task then gets no further attempt. */
  stopping?: { cause: string; isFinal: boolean }
  /** The run's version when the job got this position in a worker's inbox, if the run has been migrated since. */
  assignedUnder?: { position: number; version: number }
  /** A digest of what the job's task uses. It is computed when the job's turn to request a grant first comes. */
  wants?: string
  /** The values of the task's `fair` and `priority`. They are computed when the job stops being `barred`. */
  fair?: FairShare
  priority?: number
  /** The turn of the job's flow, which one of the flow's waiting jobs stores for all of them. */
  turn?: Turn | null
  /** For a job with `fair` or `priority`, an arrival number from the moment of its latest grant. */
  grantOrder?: number
  /** The names of the rates in the job's request. */
  rates?: string[]
  /** The true costs that the worker has reported. They are applied when the grant is released. */
  charges?: Charge[]
}

export interface WorkerRow {
  lease: number
  /** The sequence number of the `work` operation that registered the worker. */
  seq: number
  identity: string
  name: string
  tasks: string[]
  workflow: string | null
  /** The versions of that workflow to which the worker is limited. */
  versions?: number[]
  /** Whether the worker can run the items of a task with `forEach`. */
  items?: true
  scope: Scope | null
  concurrency: number
  /**
   * A fence from the time of registration. The worker had the jobs up to this position before, so they are not sent
   * again.
   */
  since: number
  /** The position of the worker's latest job. The worker that has gone longest without a job gets the next one. */
  turn: number
  /** Whether the worker gets no more jobs. The row of a stopping worker is deleted with its last job. */
  stopping: boolean
}
