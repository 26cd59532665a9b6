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
  /** The client must be able to take the recall by the time this returns. */
  forwardRecall(recall: Recall): void
  /** Called when the lease of a blocked client has run out while its standby could reach no node. */
  cannotConnect?(problem: string): void
}

/** Renews one lease while its client's own renewals are overdue. Only for that time does it have a connection. */
export class LeaseKeeper {
  private readonly sharedTimes: SharedLeaseTimes
  private readonly timing: LeaseTiming
  private readonly timer: DeadlineTimer
  /** From 0 to 1. It keeps the standbys of many clients from all connecting at once. */
  private readonly jitter: number
  private connection: Connection | undefined
  private renewAt = -Infinity
  /** Why the last turn had no node, if the client was blocked then. A client that runs reports outages itself. */
  private problem: string | undefined
  /** Every renewal repeats a recall until the client has confirmed it. */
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
   * A client whose own thread runs is late only because the cluster is failing over, and is already looking for a node.
   * A second connection for each such client would double the load just when the nodes have least to spare.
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
    // First, so that a client which sees the renewal can also see what it does not cover.
    for (const recall of recalls) if (!this.forwardedRecalls.has(recall.seq)) this.deps.forwardRecall(recall)
    this.forwardedRecalls = new Set(recalls.map(({ seq }) => seq))
    this.sharedTimes.advance('keeperRenewedAt', tag)
    this.renewAt = Math.max(this.renewAt, tag + this.timing.renewMs)
  }
}
