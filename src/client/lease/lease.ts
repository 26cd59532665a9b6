import type { ClientCommand, LeaseEvent, Operation, Recall, Reply } from '../../api/commands.js'
import { PetrelError } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { jobPositionOfRecall } from '../../api/runs.js'
import { DeadlineTimer, type Clock } from '../../base/clock.js'
import type { Connection } from '../connection/connection.js'
import type { StallFreeClock } from '../connection/stall-free-clock.js'
import { LeaseDeadline } from './deadline.js'
import type { KeeperPort } from './keeper-link.js'
import { Lifetime, type Wait } from './lifetime.js'
import { type Call, type CallHandler, NeverSent, Pipeline } from './pipeline.js'
import { type LeaseTiming, leaseTiming } from './timing.js'

const BUSY_CHECK_MS = 100

export interface CallOptions extends Pick<CallHandler, 'late'> {
  beganAt?: number
  /** Runs before the caller hears that a call which was sent has gone unanswered. */
  inDoubt?: () => void
}

export interface LeaseOptions {
  connection: Connection
  /** For renewals and the deadline. */
  realClock: Clock
  /** For calls. */
  clock: StallFreeClock
  ttlMs: number
  retryForMs: number
  postToKeeper: ((lease: number, memory: SharedArrayBuffer) => KeeperPort) | undefined
}

/** One lease, from asking for it until it ends. It is never revived. */
export class Lease {
  id: number | undefined
  readonly lifetime = new Lifetime()
  readonly clock: StallFreeClock
  /** By the number of the request. */
  readonly waits = new Map<number, Wait>()
  readonly renewalWatchers = new Set<() => void>()
  /** By the number of a worker's `work`. */
  readonly jobWatchers = new Map<number, (position: number, reason: PetrelError) => void>()
  /** Set once the lease takes no more requests. */
  closing: PetrelError | undefined
  private readonly recallWatchers = new Map<number, (reason: PetrelError) => void>()
  private readonly pipeline: Pipeline
  private readonly timer: DeadlineTimer
  private readonly overdueTimer: DeadlineTimer
  private readonly timing: LeaseTiming
  private readonly deadline: LeaseDeadline
  private renewAt = -Infinity
  /**
   * The waits whose grants may have been announced before `since`, and missed. Only these are asked about: announcing
   * every grant again would stall a cluster that holds many, just when it has a new leader.
   */
  private unsynced = { waits: new Set<number>(), since: 0 }
  private tickScheduled = false
  private openCalls = 0
  private openedTooLate = false

  /** A node that lags replays old events, so only an id above `lastId` can be this lease's. */
  constructor(
    private readonly options: LeaseOptions,
    readonly lastId: number,
  ) {
    this.clock = options.clock
    this.pipeline = new Pipeline(this.clock, options.connection)
    this.timer = new DeadlineTimer(options.realClock, () => this.tick())
    this.overdueTimer = new DeadlineTimer(this.clock, () => this.giveUpOverdue())
    this.timing = leaseTiming(options.ttlMs)
    this.deadline = new LeaseDeadline(options.realClock, this.timing.lastsMs, {
      recalled: (recall) => this.onRecall(recall),
      extended: () => this.renewalWatchers.forEach((watcher) => watcher()),
    })
  }

  get busy(): boolean {
    return this.pipeline.busy
  }

  /** Some caller has yet to hear an outcome. */
  get awaited(): boolean {
    return this.openCalls + this.waits.size > 0
  }

  /** The number that the next operation will have. */
  get nextSeq(): number {
    return this.pipeline.nextSeq
  }

  get endsAt(): number {
    return this.deadline.at
  }

  get isRenewalDue(): boolean {
    return this.deadline.at - this.options.realClock.now() < this.timing.lastsMs - this.timing.renewMs
  }

  get backlogged(): boolean {
    return this.pipeline.moving && this.options.connection.usable && this.lifetime.reason === undefined
  }

  get problem(): string {
    const { connection, ttlMs } = this.options
    if (this.backlogged)
      return 'it waited behind other calls of this client, which the cluster is still working through'
    const tooSlow = this.id === undefined && this.openedTooLate && connection.usable
    return tooSlow ? `the cluster takes over half of the ${ttlMs} ms TTL to answer, so raise ttl` : connection.problem
  }

  /** Looks at the clock, because a process that has been paused runs other code before its timers. */
  isAlive(): boolean {
    if (this.deadline.hasPassed()) {
      this.end(new PetrelError('LEASE_LOST', `the lease was not renewed within its TTL of ${this.options.ttlMs} ms`))
    }
    return this.lifetime.reason === undefined
  }

  submit(operation: Operation, handler: CallHandler, beganAt = this.clock.now()): Call {
    const call = this.pipeline.add(operation, handler, beganAt)
    this.scheduleTick()
    return call
  }

  /** Resolves with the reply, and rejects with a refusal. */
  call(operation: Operation, { beganAt, late, inDoubt }: CallOptions = {}): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (!this.isAlive()) throw new NeverSent(this.lifetime.reason?.message ?? '')
      const replied = (reply: Reply): void => {
        this.openCalls--
        if (reply.status === 'failed') reject(PetrelError.from(reply.error))
        else resolve(reply)
      }
      const failed = (error: PetrelError): void => {
        this.openCalls--
        if (call.sent && !this.lifetime.reason) inDoubt?.()
        reject(error)
      }
      const call = this.submit(operation, { replied, failed, late }, beganAt)
      this.openCalls++
    })
  }

  /** For clean-up that nobody waits for. If it never arrives, the end of the lease does the same. */
  post(operation: Operation): void {
    this.submit(operation, { replied: () => undefined, failed: () => undefined })
  }

  /** Listens for the recall of a grant or an enrolment, once, until the returned function is called. */
  watchRecall(seq: number, watcher: (reason: PetrelError) => void): () => void {
    this.recallWatchers.set(seq, watcher)
    return () => this.recallWatchers.get(seq) === watcher && this.recallWatchers.delete(seq)
  }

  abandon(call: Call): void {
    this.pipeline.abandon(call, this.problem)
  }

  onBusy(): void {
    this.pipeline.slowDown()
  }

  onChange(): void {
    this.pipeline.rewind()
    this.unsynced = { waits: new Set(this.waits.keys()), since: this.options.realClock.now() }
    this.renewAt = -Infinity
    this.scheduleTick()
  }

  onEvent(event: LeaseEvent): void {
    if (!this.isAlive()) return
    if (event.type === 'opened') return this.onOpened(event.lease, event.tag)
    if (event.type === 'not-opened') return this.id === undefined ? this.end(PetrelError.from(event.error)) : undefined
    if (event.lease !== this.id) return
    switch (event.type) {
      case 'renewed':
        if (event.resync && event.tag >= this.unsynced.since) this.onResynced(event.resync)
        return this.onRenewed(event.tag, event.recalls)
      case 'recalled':
        return this.onRecall(event.recall)
      case 'replies':
        this.pipeline.onReplies(event.seq, event.replies)
        if (this.pipeline.busy) this.scheduleTick()
        return
      case 'granted':
        return this.waits.get(event.request)?.onAnnounced?.(event.fence, event.done)
      case 'admitted':
        return event.requests.forEach((seq) => this.waits.get(seq)?.onAdmitted?.())
      case 'ended':
        return this.end(new PetrelError('LEASE_LOST', 'the cluster has ended the lease'))
    }
  }

  beginClosing(reason: PetrelError): void {
    this.closing = reason
    for (const wait of this.waits.values()) wait.withdrawNow(reason)
  }

  end(reason: PetrelError): void {
    if (this.lifetime.reason) return
    this.timer.clear()
    this.overdueTimer.clear()
    this.deadline.stopKeeper()
    this.lifetime.end(reason)
    for (const wait of this.waits.values()) wait.onOwnerEnded(reason)
    const outage = reason.code === 'LEASE_LOST' && !this.options.connection.usable
    this.pipeline.failAll(outage ? `${reason.message}: ${this.problem}` : reason.message)
  }

  private onRecall({ seq, error, gone, worker }: Recall): void {
    if (worker !== undefined) return this.jobWatchers.get(worker)?.(jobPositionOfRecall(seq), PetrelError.from(error))
    const watcher = this.recallWatchers.get(seq)
    this.recallWatchers.delete(seq)
    if (watcher) watcher(PetrelError.from(error))
    else this.waits.get(seq)?.onRecalled?.(PetrelError.from(error))
    // A handle that its owner has dropped would otherwise be recalled with every renewal.
    if (gone) this.post({ type: 'cancel', request: seq })
  }

  private onOpened(id: number, tag: number): void {
    if (this.id !== undefined || id <= this.lastId) return
    const { realClock, ttlMs, postToKeeper } = this.options
    this.openedTooLate = realClock.now() - tag > ttlMs / 2
    if (this.openedTooLate) return
    this.id = id
    this.unsynced.waits.clear()
    this.onRenewed(tag)
    if (postToKeeper) this.deadline.share((memory) => postToKeeper(id, memory))
    this.tick()
  }

  private onResynced(seqs: number[]): void {
    const { waits } = this.unsynced
    if (seqs.filter((seq) => waits.delete(seq)).length === 0 || waits.size === 0) return
    this.renewAt = -Infinity
    this.scheduleTick()
  }

  private onRenewed(sentAt: number, recalls?: Recall[]): void {
    this.deadline.onRenewed(sentAt, recalls)
    if (this.unsynced.waits.size === 0) this.renewAt = Math.max(this.renewAt, sentAt + this.timing.renewMs)
  }

  private scheduleTick(): void {
    if (this.tickScheduled) return
    this.tickScheduled = true
    this.clock.soon(() => {
      this.tickScheduled = false
      this.tick()
    })
  }

  private tick(): void {
    const { connection, realClock } = this.options
    if (!this.isAlive()) return
    this.deadline.onTick()
    const now = realClock.now()
    if (connection.usable) {
      if (now >= this.renewAt) this.renew(now)
      if (this.id !== undefined) for (const batch of this.pipeline.takeBatches(this.id)) connection.sendEncoded(batch)
    }
    const checkAt = this.pipeline.busy || !connection.usable ? now + BUSY_CHECK_MS : Infinity
    this.timer.fireBy(Math.min(this.deadline.at, checkAt, connection.usable ? this.renewAt : Infinity))
    if (this.pipeline.busy) this.overdueTimer.fireBy(this.clock.now() + BUSY_CHECK_MS)
  }

  private giveUpOverdue(): void {
    if (!this.isAlive()) return
    const overdue = this.pipeline.overdue(this.options.retryForMs)
    if (this.id === undefined && overdue.length > 0) return this.end(new PetrelError('UNAVAILABLE', this.problem))
    for (const call of overdue) this.abandon(call)
    if (this.pipeline.busy) this.overdueTimer.fireBy(this.clock.now() + BUSY_CHECK_MS)
  }

  private renew(now: number): void {
    const { connection, ttlMs } = this.options
    const { waits } = this.unsynced
    const resync = waits.size > 0 ? [...waits].slice(0, LIMITS.resyncedWaits) : undefined
    const command: ClientCommand =
      this.id === undefined
        ? { type: 'open', ttl: ttlMs, tag: now }
        : { type: 'renew', lease: this.id, tag: now, ack: this.pipeline.ack, resync }
    connection.sendEncoded(JSON.stringify(command))
    this.renewAt = now + this.timing.retryMs + connection.allowanceMs / 2
  }
}
