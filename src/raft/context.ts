import type { RaftLog } from './log.js'
import type { MemberId, Message, RaftSettings } from './types.js'

/** What each role sees of its node. */
export interface RoleContext {
  readonly id: MemberId
  readonly log: RaftLog
  readonly settings: RaftSettings
  now(): number
  logTime(): number
  send(to: MemberId, message: Message): void
  confirmRead(id: string, index: number): void
}
