import type { Charge } from '../../api/rates.js'
import type { Assignment } from '../../api/views/workflows.js'
import type { AttemptId, Writes } from '../../api/workflow-operations.js'

/** The state of an attempt on a worker. An `initial` attempt has not begun, so the journal has no entry for it. */
export type AttemptState =
  | { state: 'initial' | 'running' }
  | { state: 'done'; output: string; writes?: Writes }
  | { state: 'failed'; cause: string; final?: true; unsure?: true }

/** What the journal stores about one attempt. */
export interface Entry {
  id: AttemptId
  cluster: string | undefined
  standing: AttemptState
  progress?: string
  /** The true costs that the handler has given, which are sent with the outcome. */
  charges?: Charge[]
  /**
   * A transaction's assignment is stored too, because the worker may have to roll it back without the cluster's help.
   */
  assignment?: Assignment
}

/** A worker's record of the attempts that it has begun and that the cluster has not yet settled. */
export interface Journal {
  /** Identifies the worker across restarts, so that the cluster accepts these attempts' results from it. */
  readonly identity: string
  /** The entries that the journal held when it was opened. */
  readonly entries: Entry[]
  /** An error for each entry that could not be read when the journal was opened. */
  readonly damage: Error[]
  /** Stores the entry, and resolves once it is synced. */
  save(entry: Entry): Promise<void>
  remove(entry: Entry): Promise<void>
  close(): Promise<void>
}

/**
 * Returns a journal that stores nothing. The worker's results then survive an outage of the cluster, but not a restart.
 */
export function noJournal(identity: string): Journal {
  const nothing = (): Promise<void> => Promise.resolve()
  return { identity, entries: [], damage: [], save: nothing, remove: nothing, close: nothing }
}
