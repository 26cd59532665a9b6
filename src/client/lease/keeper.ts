import type { ClientCommand, Recall } from '../../api/commands.js'
import type { ServerMessage } from '../../api/frames.js'
import { DeadlineTimer, type Clock } from '../../base/clock.js'
import { seededRandom } from '../connection/backoff.js'
import { Connection } from '../connection/connection.js'
import type { Dial } from '../connection/dial.js'
import { type KeepAliveConfig, SharedLeaseTimes } from './keeper-link.js'
import { type LeaseTiming, leaseTiming } from './timing.js'

export interface LeaseKeeperDeps {
  clock: Clock
  dial: Dial
  /** Passes a recall to the client's thread, which must be able to take it by the time that this method returns. */
  forwardRecall(recall: Recall): void
  /** Reports that the lease of a blocked client has run out while its keeper could reach no node. */
  cannotConnect?(problem: string): void
}

/**
 * Renews one lease from another thread while the client's own renewals are overdue, as when its event loop is blocked.
 * The keeper has a connection only during that time, and gives up once the client has been blocked for `maxStall`.
 */
export class LeaseKeeper {
  private readonly sharedTimes: SharedLeaseTimes
  private readonly timing: LeaseTiming
  private readonly timer: DeadlineTimer
  /** A random number from 0 to 1, which keeps the keepers of many clients from all connecting at once. */
  private readonly jitter: number
  private connection: Connection | undefined
  private renewAt = -Infinity
  /** Why the last tick had no node, if the client was blocked at the time. A running client reports outages itself. */
  private problem: string | undefined
  /**
   * The recalls that have been forwarded. The answer to every renewal repeats a recall until the client has confirmed
   * it.
   */
  private forwardedRecalls = new Set<number>()

  constructor(
    private readonly config: KeepAliveConfig,
    private readonly deps: LeaseKeeperDeps,
  ) {
    this.sharedTimes = new SharedLeaseTimes(config.memory)
    this.timing = leaseTiming(config.ttlMs)
    this.jitter = seededRandom(`standby of ${config.clientKey}`)()
    this.timer = new DeadlineTimer(deps.clock, () => this.tick())
    this.tick()
  }

  stop(): void {
    this.timer.clear()
    this.disconnect()
  }

  private get deadline(): number {
    return (
      Math.max(this.sharedTimes.read('clientRenewedAt'), this.sharedTimes.read('keeperRenewedAt')) + this.timing.lastsMs
    )
  }

  private tick(): void {
    const { sharedTimes, timing, config } = this
    const now = this.deps.clock.now()
    if (sharedTimes.read('endedAt') > -Infinity) return this.stop()
    const overdueAt = sharedTimes.read('clientRenewedAt') + timing.overdueMs
    const giveUpAt = Math.min(this.deadline, sharedTimes.read('clientRanAt') + config.maxStallMs)
    if (now < overdueAt || now >= giveUpAt) {
      this.disconnect()
      return this.timer.fireBy(now < overdueAt ? overdueAt : now + timing.renewMs)
    }
    const stepInAt = overdueAt + this.holdBackMs(now)
    if (!this.connection && now < stepInAt) return this.timer.fireBy(Math.min(stepInAt, now + timing.retryMs))
    this.connection ??= this.connect()
    this.problem = this.connection.node || this.isClientRunning(now) ? undefined : this.connection.problem
    if (this.connection.usable && now >= this.renewAt) {
      const renew: ClientCommand = { type: 'renew', lease: config.lease, tag: now, ack: 0, standby: true }
      this.connection.sendEncoded(JSON.stringify(renew))
      this.renewAt = now + timing.retryMs
    }
    this.timer.fireBy(this.connection.usable ? this.renewAt : now + timing.retryMs)
  }

  /**
   * Returns how long the keeper waits after a renewal is overdue. The wait is longer if the client's thread is running:
   * such a client is late only because of a failover, and is already looking for a node. A second connection for each
   * such client would double the load just when the nodes have least to spare.
   */
  private holdBackMs(now: number): number {
    return (this.isClientRunning(now) ? 1.25 + this.jitter / 2 : this.jitter) * this.timing.slackMs
  }

  private isClientRunning(now: number): boolean {
    const { retryMs, slackMs } = this.timing
    return now - this.sharedTimes.read('clientRanAt') < Math.max(2 * retryMs, slackMs)
  }

  private connect(): Connection {
    const { clientKey, access, cluster, endpoints, discover, ttlMs } = this.config
    const { clock, dial } = this.deps
    const changed = (): void => {
      this.renewAt = -Infinity
      this.tick()
    }
    return new Connection(
      { clientKey, access, cluster, endpoints, discover, ttlMs, clock, dial, standby: true },
      { message: (message) => this.onMessage(message), changed },
    )
  }

  private disconnect(): void {
    if (this.problem && this.deps.clock.now() >= this.deadline) this.deps.cannotConnect?.(this.problem)
    this.problem = undefined
    this.connection?.close()
    this.connection = undefined
  }

  private onMessage(message: ServerMessage): void {
    if (message.type !== 'renewed' || message.lease !== this.config.lease) return
    if (this.deps.clock.now() >= this.deadline) return
    const { tag, recalls = [] } = message
    // Recalls are forwarded before the renewal is published. In the other order:
    // 1. The cluster revokes a grant, and this renewal extends the lease but not that grant.
    // 2. The client's thread sees the renewal, finds no recall yet, and takes the grant to be safe until the new
    //    deadline.
    // 3. The cluster gives the tokens to another client at the old deadline.
    for (const recall of recalls) if (!this.forwardedRecalls.has(recall.seq)) this.deps.forwardRecall(recall)
    this.forwardedRecalls = new Set(recalls.map(({ seq }) => seq))
    this.sharedTimes.advance('keeperRenewedAt', tag)
    this.renewAt = Math.max(this.renewAt, tag + this.timing.renewMs)
  }
}
