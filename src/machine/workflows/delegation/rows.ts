// The stored rows of fan-outs and child runs. They name a task by its name, which a migration does not change.

/** The results of this many consecutive items share a row, so that removing a run deletes few rows. */
export const ITEMS_PER_CHUNK = 64

interface OfTask {
  run: number
  task: string
}

/** How far a fan-out has come. The row's size does not depend on the number of items. */
export interface FanOutRow extends OfTask {
  total: number
  /** The highest fence that had been given out when the fan-out was stored. No earlier attempt was at its items. */
  since: number
  /** The number of items that have been opened or passed over since the task last began. */
  cursor: number
  /** The number of items that have a result, and the characters that those results take in the task's output. */
  done: number
  length: number
  /** The characters by which retries of the task's incident have let the results exceed the limit on a run's size. */
  allowance: number
  /** The number of items that were stopped without a result, although an attempt may have had its effect. */
  doubtful: number
  /** For an undo task, the number of items whose undoing has been given up. */
  givenUp: number
  /** The index after which the open items have yet to follow a change in the run, or null if they all have. */
  sweep: number | null
  /** The memory that is counted, while the task is under way, for the parsed values that its items share. */
  sharedBytes: number
  /** The memory that the fan-out takes of its family's limit. It is 0 unless the task is under way in a child run. */
  familyBytes: number
}

/** The elements of a fan-out, each as JSON. The row never changes, and an undo task uses that of the task it undoes. */
export interface ListRow extends OfTask {
  elements: string[]
}

/** The outcomes of the items from the index `first` on. */
export interface ChunkRow extends OfTask {
  first: number
  results: (string | null)[]
  /** The fence of the attempt that supplied each result, or 0 if no worker did. */
  fences: number[]
  /** The indexes of the items that are counted in `FanOutRow.doubtful`. */
  doubtful: number[]
  /** The items whose result, or possible effect, came from an alternate. */
  alternates: { index: number; task: string }[]
}

/** Links a child run to the task that started it. The row lasts as long as the child. */
export interface ChildRow {
  run: number
  parent: number
  parentId: string
  task: string
  item: number | null
  /** The id of the parent's job that waits for the child. */
  job: number
  /** The number of the run at the top of the child's family, and how many levels below that run the child is. */
  root: number
  depth: number
  /** The memory that the child takes of its family's limit while it is awaited. */
  bytes: number
  /** The requester number of that job's grant, or null if its task uses nothing. */
  ticket: number | null
  /** Whether the task that started the child, or a task further up, holds a grant while the child works. */
  isUnderGrant: boolean
  /**
   * - `awaited`: the parent has yet to learn the child's result, so the child cannot be removed.
   * - `released`: the parent has the result, and the child is removed once its family has too many ended runs.
   * - `kept`: the parent had no room for the result, so the child stays for its whole retention.
   */
  state: 'awaited' | 'released' | 'kept'
}

/** Returns the index of the first item in the chunk that holds this item. */
export const firstOfChunk = (index: number): number => index - (index % ITEMS_PER_CHUNK)
