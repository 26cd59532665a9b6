import type { Assignment } from '../../api/runs.js'
import type { AttemptId, Writes } from '../../api/workflow-operations.js'

/** Where a worker's task stands. One that is `initial` has not begun, so the journal has no entry for it. */
export type AttemptState =
  | { state: 'initial' | 'running' }
  | { state: 'done'; output: string; writes?: Writes }
  | { state: 'failed'; cause: string; final?: true }

export interface Entry {
  id: AttemptId
  cluster: string | undefined
  standing: AttemptState
  progress?: string
  /** For a transaction, whose rollback may fall to the worker alone. */
  assignment?: Assignment
}

/** The tasks that a worker has begun, and that the cluster has yet to answer for. */
export interface Journal {
  /** Proves to the cluster that they are this worker's. */
  readonly identity: string
  /** As they were when it was opened. */
  readonly entries: Entry[]
  /** What could not be read then. */
  readonly damage: Error[]
  /** Resolves once it is synced. */
  save(entry: Entry): Promise<void>
  remove(entry: Entry): Promise<void>
  close(): Promise<void>
}

/** Such a worker still rides out an outage, but not a restart. */
export function noJournal(identity: string): Journal {
  const nothing = (): Promise<void> => Promise.resolve()
  return { identity, entries: [], damage: [], save: nothing, remove: nothing, close: nothing }
}
