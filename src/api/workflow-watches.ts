// The messages with which a client watches a run or a worklist.
import { z } from 'zod'
import type { Failure } from './errors.js'
import { counter } from './messaging.js'
import { nameSchema as name } from './protocol.js'
import type { RunResult } from './views/workflows.js'

/** A run is followed by its number until it ends, and a worklist by its role. */
export const followSchema = z.strictObject({ type: z.literal('follow'), subject: z.union([counter, name]) })

export type WatchKey = z.infer<typeof followSchema>['subject']

/** An item has joined or left a worklist, or its claim has changed. An item that has left has no `claimedBy`. */
export interface WorklistChange {
  id: number
  claimedBy?: string | null
}

export interface WorkflowNotification {
  type: 'bulletin'
  subject: WatchKey
  result?: RunResult
  /** A worklist's changes since the last notification. If this is absent, the whole list must be read again. */
  changes?: WorklistChange[]
  error?: Failure
}
