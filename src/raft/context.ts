import type { RaftLog } from './log.js'
import type { MemberId, Message, RaftSettings } from './types.js'

/** The parts of a `Raft` that its `LeaderState` and `FollowerState` may use. */
export interface RoleContext {
  readonly id: MemberId
  readonly log: RaftLog
  readonly settings: RaftSettings
  /** Returns monotonic milliseconds on this node's own clock. */
  now(): number
  /** Returns the timestamp for an entry that is appended now. */
  logTime(): number
  send(to: MemberId, message: Message): void
  /** Reports that this node may serve the read `id` once it has applied the entry at `index`. */
  confirmRead(id: string, index: number): void
}
