import type { Recall } from '../../api/commands.js'
import type { Clock } from '../../base/clock.js'
import { SharedLeaseTimes, type KeeperPort } from './keeper-link.js'

export interface LeaseDeadlineEvents {
  recalled(recall: Recall): void
  extended(): void
}

/** Tracks when a lease runs out, counting the renewals of both the client's own thread and its `LeaseKeeper`. */
export class LeaseDeadline {
  /** The deadline on the client's real clock, or Infinity until the lease is open. */
  at = Infinity
  /** When the latest confirmed renewal was sent. */
  private renewedAt = -Infinity
  private keeper: { sharedTimes: SharedLeaseTimes; port: KeeperPort } | undefined

  constructor(
    private readonly clock: Clock,
    private readonly lastsMs: number,
    private readonly events: LeaseDeadlineEvents,
  ) {}

  /** Hands a lease that has just been opened to the keeper thread. */
  share(post: (memory: SharedArrayBuffer) => KeeperPort): void {
    const sharedTimes = SharedLeaseTimes.blank()
    sharedTimes.advance('clientRanAt', this.clock.now())
    sharedTimes.advance('clientRenewedAt', this.renewedAt)
    this.keeper = { sharedTimes, port: post(sharedTimes.memory) }
  }

  /**
   * Returns whether the lease has run out. The method first takes in the keeper's renewals and recalls, so the answer
   * is right even in the middle of a stall.
   */
  hasPassed(): boolean {
    // The clock is read before the keeper's last renewal. In the other order:
    // 1. This thread reads the keeper's last renewal, and is then paused.
    // 2. The keeper renews the lease several times.
    // 3. This thread reads the clock, compares it with the old renewal, and gives up a lease that is alive.
    const now = this.clock.now()
    const sentAt = this.keeper?.sharedTimes.read('keeperRenewedAt') ?? -Infinity
    if (sentAt <= this.renewedAt) return now >= this.at
    // Recalls are taken one at a time, because a listener may call this method again and must then find the rest still
    // pending.
    for (let recall; (recall = this.keeper?.port.takeRecall());) this.events.recalled(recall)
    this.extend(sentAt)
    return this.hasPassed()
  }

  onRenewed(sentAt: number, recalls: Recall[] = []): void {
    // Recalls are handled before the deadline moves, because the renewal does not extend a grant that has been revoked.
    for (const recall of recalls) this.events.recalled(recall)
    // The listeners of a recall may have blocked for any length of time, and a lease that has run out is never
    // extended.
    if (recalls.length > 0 && this.hasPassed()) return
    this.keeper?.sharedTimes.advance('clientRenewedAt', sentAt)
    this.extend(sentAt)
  }

  /** Notes that the client's event loop is running. The keeper counts `maxStall` from the latest such note. */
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
