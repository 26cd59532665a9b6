import { Alarm, type Clock } from '../base/clock.js'
import type { ClientCommand, Recall } from '../wire/commands.js'
import type { ServerMessage } from '../wire/frames.js'
import { seededRandom } from './backoff.js'
import { Connection } from './connection.js'
import type { Dial } from './dial.js'
import { type LeaseTiming, leaseTiming } from './lease-timing.js'
import { type Duty, LeaseBoard } from './standby-link.js'

export interface StandbyMeans {
  clock: Clock
  dial: Dial
  /** The client must be able to take the recall by the time this returns. */
  passOn(recall: Recall): void
  /** Called when the lease of a blocked client has run out while its standby could reach no node. */
  cannotConnect?(problem: string): void
}

/** Renews one lease while its client's own renewals are overdue. Only for that time does it have a connection. */
export class Standby {
  private readonly board: LeaseBoard
  private readonly timing: LeaseTiming
  private readonly alarm: Alarm
  /** From 0 to 1. It keeps the standbys of many clients from all connecting at once. */
  private readonly jitter: number
  private connection: Connection | undefined
  private renewAt = -Infinity
  /** Why the last turn had no node, if the client was blocked then. A client that runs reports outages itself. */
  private problem: string | undefined
  /** Every renewal repeats a recall until the client has confirmed it. */
  private passedOn = new Set<number>()

  constructor(
    private readonly duty: Duty,
    private readonly means: StandbyMeans,
  ) {
    this.board = new LeaseBoard(duty.memory)
    this.timing = leaseTiming(duty.ttlMs)
    this.jitter = seededRandom(`standby of ${duty.clientKey}`)()
    this.alarm = new Alarm(means.clock, () => this.turn())
    this.turn()
  }

  stop(): void {
    this.alarm.clear()
    this.disconnect()
  }

  private get deadline(): number {
    return Math.max(this.board.read('clientRenewedAt'), this.board.read('standbyRenewedAt')) + this.timing.lastsMs
  }

  private turn(): void {
    const { board, timing, duty } = this
    const now = this.means.clock.now()
    if (board.read('endedAt') > -Infinity) return this.stop()
    const overdueAt = board.read('clientRenewedAt') + timing.overdueMs
    const giveUpAt = Math.min(this.deadline, board.read('clientRanAt') + duty.maxStallMs)
    if (now < overdueAt || now >= giveUpAt) {
      this.disconnect()
      return this.alarm.ringBy(now < overdueAt ? overdueAt : now + timing.renewMs)
    }
    const stepInAt = overdueAt + this.holdBackMs(now)
    if (!this.connection && now < stepInAt) return this.alarm.ringBy(Math.min(stepInAt, now + timing.retryMs))
    this.connection ??= this.connect()
    this.problem = this.connection.node || this.isClientRunning(now) ? undefined : this.connection.problem
    if (this.connection.usable && now >= this.renewAt) {
      const renew: ClientCommand = { type: 'renew', lease: duty.lease, tag: now, ack: 0, standby: true }
      this.connection.sendEncoded(JSON.stringify(renew))
      this.renewAt = now + timing.retryMs
    }
    this.alarm.ringBy(this.connection.usable ? this.renewAt : now + timing.retryMs)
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
    return now - this.board.read('clientRanAt') < Math.max(2 * retryMs, slackMs)
  }

  private connect(): Connection {
    const { clientKey, access, cluster, endpoints, discover, ttlMs } = this.duty
    const { clock, dial } = this.means
    const changed = (): void => {
      this.renewAt = -Infinity
      this.turn()
    }
    return new Connection(
      { clientKey, access, cluster, endpoints, discover, ttlMs, clock, dial, standby: true },
      { message: (message) => this.onMessage(message), changed },
    )
  }

  private disconnect(): void {
    if (this.problem && this.means.clock.now() >= this.deadline) this.means.cannotConnect?.(this.problem)
    this.problem = undefined
    this.connection?.close()
    this.connection = undefined
  }

  private onMessage(message: ServerMessage): void {
    if (message.type !== 'renewed' || message.lease !== this.duty.lease) return
    if (this.means.clock.now() >= this.deadline) return
    const { tag, recalls = [] } = message
    // First, so that a client which sees the renewal can also see what it does not cover.
    for (const recall of recalls) if (!this.passedOn.has(recall.seq)) this.means.passOn(recall)
    this.passedOn = new Set(recalls.map(({ seq }) => seq))
    this.board.advance('standbyRenewedAt', tag)
    this.renewAt = Math.max(this.renewAt, tag + this.timing.renewMs)
  }
}
