import type { Recall } from '../../api/commands.js'
import type { Clock } from '../../base/clock.js'
import { SharedLeaseTimes, type KeeperPort } from './keeper-link.js'

export interface LeaseDeadlineEvents {
  recalled(recall: Recall): void
  extended(): void
}

/** When a lease runs out, by the renewals of its client and those of its standby. */
export class LeaseDeadline {
  /** Infinity until the lease is open. */
  at = Infinity
  private renewedAt = -Infinity
  private keeper: { sharedTimes: SharedLeaseTimes; port: KeeperPort } | undefined

  constructor(
    private readonly clock: Clock,
    private readonly lastsMs: number,
    private readonly events: LeaseDeadlineEvents,
  ) {}

  /** For a lease that has just been opened. */
  share(post: (memory: SharedArrayBuffer) => KeeperPort): void {
    const sharedTimes = SharedLeaseTimes.blank()
    sharedTimes.advance('clientRanAt', this.clock.now())
    sharedTimes.advance('clientRenewedAt', this.renewedAt)
    this.keeper = { sharedTimes, port: post(sharedTimes.memory) }
  }

  /** Takes in what the standby has done, so the answer is true even before the event loop turns again. */
  hasPassed(): boolean {
    // First, or a pause between the two readings would hide the renewals that were made during it.
    const now = this.clock.now()
    const sentAt = this.keeper?.sharedTimes.read('keeperRenewedAt') ?? -Infinity
    if (sentAt <= this.renewedAt) return now >= this.at
    // One at a time: a listener may ask again, and must then find the rest still to be acted on.
    for (let recall; (recall = this.keeper?.port.takeRecall());) this.events.recalled(recall)
    this.extend(sentAt)
    return this.hasPassed()
  }

  onRenewed(sentAt: number, recalls: Recall[] = []): void {
    // Before the extension, which a revoked grant does not share in.
    for (const recall of recalls) this.events.recalled(recall)
    // Their listeners may have taken any time.
    if (recalls.length > 0 && this.hasPassed()) return
    this.keeper?.sharedTimes.advance('clientRenewedAt', sentAt)
    this.extend(sentAt)
  }

  /** The standby counts `maxStall` from the last of these. */
  onTick(): void {
    this.keeper?.sharedTimes.advance('clientRanAt', this.clock.now())
  }

  stopKeeper(): void {
    this.keeper?.sharedTimes.advance('endedAt', this.clock.now())
    this.keeper?.port.close()
    this.keeper = undefined
  }

  private extend(sentAt: number): void {
    this.renewedAt = Math.max(this.renewedAt, sentAt)
    this.at = this.renewedAt + this.lastsMs
    this.events.extended()
  }
}
