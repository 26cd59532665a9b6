import type { Clock } from '../base/clock.js'
import type { Recall } from '../wire/commands.js'
import { LeaseBoard, type StandbyLine } from './standby-link.js'

export interface DeadlineEvents {
  recalled(recall: Recall): void
  extended(): void
}

/** When a lease runs out, by the renewals of its client and those of its standby. */
export class Deadline {
  /** Infinity until the lease is open. */
  at = Infinity
  private renewedAt = -Infinity
  private standby: { board: LeaseBoard; line: StandbyLine } | undefined

  constructor(
    private readonly clock: Clock,
    private readonly lastsMs: number,
    private readonly events: DeadlineEvents,
  ) {}

  /** For a lease that has just been opened. */
  share(post: (memory: SharedArrayBuffer) => StandbyLine): void {
    const board = LeaseBoard.blank()
    board.advance('clientRanAt', this.clock.now())
    board.advance('clientRenewedAt', this.renewedAt)
    this.standby = { board, line: post(board.memory) }
  }

  /** Takes in what the standby has done, so the answer is true even before the event loop turns again. */
  hasPassed(): boolean {
    // First, or a pause between the two readings would hide the renewals that were made during it.
    const now = this.clock.now()
    const sentAt = this.standby?.board.read('standbyRenewedAt') ?? -Infinity
    if (sentAt <= this.renewedAt) return now >= this.at
    // One at a time: a listener may ask again, and must then find the rest still to be acted on.
    for (let recall; (recall = this.standby?.line.takeRecall());) this.events.recalled(recall)
    this.extend(sentAt)
    return this.hasPassed()
  }

  onRenewed(sentAt: number, recalls: Recall[] = []): void {
    // Before the extension, which a revoked grant does not share in.
    for (const recall of recalls) this.events.recalled(recall)
    // Their listeners may have taken any time.
    if (recalls.length > 0 && this.hasPassed()) return
    this.standby?.board.advance('clientRenewedAt', sentAt)
    this.extend(sentAt)
  }

  /** The standby counts `maxStall` from the last of these. */
  onTurn(): void {
    this.standby?.board.advance('clientRanAt', this.clock.now())
  }

  dismissStandby(): void {
    this.standby?.board.advance('endedAt', this.clock.now())
    this.standby?.line.close()
    this.standby = undefined
  }

  private extend(sentAt: number): void {
    this.renewedAt = Math.max(this.renewedAt, sentAt)
    this.at = this.renewedAt + this.lastsMs
    this.events.extended()
  }
}
