import type { Scope } from '../../api/admin.js'
import type { Duty, RunEvent, RunStatus } from '../../api/runs.js'

// These are stored as JSON and hashed, so a key is either always present or, if optional, never set to undefined.
// Cluster version 1 sets no optional key. Users' values are JSON text.

export interface VersionRow {
  name: string
  version: number
  definition: string
  /** Of the token that deployed it, which bounds what its tasks may use. */
  scope: Scope | null
  retired: boolean
}

/** It never changes, so it may leave keys out. */
export type EventRow = Omit<RunEvent, 'task'> & {
  order: number
  /** Present if a caller wrote the `cause`, which the state hash then covers. */
  given?: true
}

export interface RunRow {
  number: number
  id: string
  workflow: string
  version: number
  input: string
  status: RunStatus
  /** Its start, and then its end. */
  history: EventRow[]
  removeAt: number | null
  /** As for a task. */
  causeBytes?: number
  /** How many of its tasks have a row, once it has ended. */
  taskCount?: number
}

/** An attempt that has begun, and whose result could be adopted. */
export interface AdoptableAttempt {
  fence: number
  attempt: number
  identity: string
  by: string
  /** The sum of the versions of its data objects. Versions only rise, so the sum shows any change. */
  basis: number
}

/** A task has none until its dependencies have settled. An `active` one has a job. */
export interface TaskRow {
  run: number
  stage: number
  state: 'active' | 'committing' | 'replaced' | 'incident' | 'done' | 'skipped' | 'failed' | 'stopped'
  attempts: number
  /** Since it was last begun afresh. */
  failures: number
  candidates: AdoptableAttempt[]
  /** The fence of the attempt whose result was logged. */
  winner: number | null
  output: string | null
  progress: string | null
  /** Without a `kind`, the task has spent its attempts. */
  incident: { id: number; cause: string; at: number; kind?: 'condition' } | null
  history: EventRow[]
  /** The size of the longest cause that a caller gave, if it was long. The memory estimate may not read the causes. */
  causeBytes?: number
}

export interface DataRow {
  run: number
  name: string
  version: number
  value: string
}

/**
 * `paused`: in its backoff. `barred`: another task has its data. `queued`: for a worker. `blocked`: for what it uses.
 * `listed`: for a person. `revoked`: its worker has yet to confirm. `lost`: its worker may return.
 */
export type JobState = 'paused' | 'barred' | 'queued' | 'blocked' | 'listed' | 'running' | 'revoked' | 'lost'

/** One attempt at a task, from when it is due until its end. A transaction's lasts until its decision is confirmed. */
export interface JobRow {
  /** Also its place in its line. */
  id: number
  run: number
  stage: number
  duty: Duty
  state: JobState
  /** These two are 0 until it begins. */
  attempt: number
  fence: number
  /** In its worker's inbox. Each delivery of a decision has a new one. */
  position: number
  /** The key of the worker that has it now. */
  worker: string | null
  /** Of the worker that had it last. */
  identity: string | null
  /** Stands for a lease in its request for what it uses. */
  ticket: number | null
  due: number | null
  /** How often it was granted what it uses, and no worker had room in time. */
  passes: number
  /** Of its decision. */
  failures: number
  claim: { by: string; token: string | null; due: number } | null
  /** A digest of the things that it uses, worked out when its turn to ask first comes. */
  wants?: string
}

export interface WorkerRow {
  lease: number
  /** The number of its `work`. */
  seq: number
  identity: string
  name: string
  tasks: string[]
  workflow: string | null
  scope: Scope | null
  concurrency: number
  /** Jobs up to this position it had already. */
  since: number
  /** The position of its latest job. The worker that has gone longest without one is served first. */
  turn: number
  stopping: boolean
}
