import type { ClientCommand, LeaseEvent, Operation, Recall, Reply, ReplyOf } from '../../api/commands.js'
import { PetrelError } from '../../api/errors.js'
import { GrantAges } from '../../api/grant-age.js'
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
  /** When the caller began, if that was before this call. `retryFor` counts from then. */
  beganAt?: number
  /** This function runs if the call was sent and goes unanswered, just before the caller is told so. */
  inDoubt?: () => void
}

export interface LeaseOptions {
  connection: Connection
  /** The clock for renewals and the deadline, which goes on during a stall as the cluster's does. */
  realClock: Clock
  /** The clock for the timeouts of calls, which stands still during a stall. */
  clock: StallFreeClock
  name: string | undefined
  ttlMs: number
  retryForMs: number
  postToKeeper: ((lease: number, memory: SharedArrayBuffer) => KeeperPort) | undefined
}

/**
 * One lease, from the request that opens it until it ends. The lease renews itself, sends the client's operations
 * through its `Pipeline`, and routes the cluster's events to whatever waits for them. A lease that has ended is never
 * revived: the client opens a new one.
 */
export class Lease {
  id: number | undefined
  readonly lifetime = new Lifetime()
  readonly clock: StallFreeClock
  readonly grantAges: GrantAges
  /** The requests and messages that await an outcome, by the sequence number of their operation. */
  readonly waits = new Map<number, Wait>()
  readonly renewalWatchers = new Set<() => void>()
  /** Each worker's listener for the recall of its jobs, by the sequence number of the worker's `work` operation. */
  readonly jobWatchers = new Map<number, (position: number, reason: PetrelError) => void>()
  /** The error for new requests, once the client has begun to close. */
  closing: PetrelError | undefined
  private readonly recallWatchers = new Map<number, (reason: PetrelError) => void>()
  private readonly pipeline: Pipeline
  private readonly timer: DeadlineTimer
  private readonly overdueTimer: DeadlineTimer
  private readonly timing: LeaseTiming
  private readonly deadline: LeaseDeadline
  private renewAt = -Infinity
  /**
   * The waits whose grants the client may have missed:
   * 1. The cluster grants a queued request, and the node announces the grant.
   * 2. The connection or the leader changes at the time `since`, and the announcement is lost.
   * 3. The next renewals name these waits in `resync`, and the cluster announces their grants again.
   * Announcing every grant again instead would stall a cluster that holds many, just when it has a new leader.
   */
  private unsynced = { waits: new Set<number>(), since: 0 }
  private tickScheduled = false
  private openCalls = 0
  private openedTooLate = false

  /**
   * `lastId` is the id of the client's previous lease. A node that lags replays old events, so only a higher id can be
   * this lease's.
   */
  constructor(
    private readonly options: LeaseOptions,
    readonly lastId: number,
  ) {
    this.clock = options.clock
    this.grantAges = new GrantAges(options.realClock)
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

  /** Whether some caller is still waiting for an outcome. */
  get awaited(): boolean {
    return this.openCalls + this.waits.size > 0
  }

  /** The sequence number that the next operation will get. */
  get nextSeq(): number {
    return this.pipeline.nextSeq
  }

  get endsAt(): number {
    return this.deadline.at
  }

  get isRenewalDue(): boolean {
    return this.deadline.at - this.options.realClock.now() < this.timing.lastsMs - this.timing.renewMs
  }

  /** The cluster version that the connected node has announced. The true version may be higher. */
  get clusterVersion(): number {
    return this.options.connection.node?.notice?.clusterVersion ?? 1
  }

  /** Whether the cluster is answering, so that an unanswered call is merely queued behind this client's other calls. */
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

  /**
   * Returns whether the lease still lasts, and ends it if its deadline has passed. The method reads the clock because a
   * process that wakes from a pause may run other code before its timers.
   */
  isAlive(): boolean {
    if (this.deadline.hasPassed()) {
      this.end(new PetrelError('LEASE_LOST', `the lease was not renewed within its TTL of ${this.options.ttlMs} ms`))
    }
    return this.lifetime.reason === undefined
  }

  /** Queues an operation. It is sent soon, in one batch with any others that are submitted meanwhile. */
  submit(operation: Operation, handler: CallHandler, beganAt = this.clock.now()): Call {
    const call = this.pipeline.add(operation, handler, beganAt)
    this.scheduleTick()
    return call
  }

  /**
   * Submits an operation. The promise resolves with the reply, or rejects if the cluster refuses or does not answer.
   */
  call<Type extends Operation['type']>(
    operation: Operation & { type: Type },
    { beganAt, late, inDoubt }: CallOptions = {},
  ): Promise<ReplyOf<Type>> {
    return new Promise((resolve, reject) => {
      if (!this.isAlive()) throw new NeverSent(this.lifetime.reason?.message ?? '')
      const replied = (reply: Reply): void => {
        this.openCalls--
        if (reply.status === 'failed') reject(PetrelError.from(reply.error))
        // The machine's handlers are checked against the same definitions as this type.
        else resolve(reply as ReplyOf<Type>)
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

  /**
   * Submits a clean-up that nobody waits for. If the operation never arrives, the end of the lease has the same effect.
   */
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

  /**
   * The connection or the leader has changed, so the lease renews at once and sends every unanswered operation again.
   */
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
        return this.waits.get(event.request)?.onAnnounced?.(event.fence, event.done, event.spending)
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
    // The grant is gone already, so the client confirms at once. Its holder may never end it, and every renewal would
    // then repeat the recall.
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
        ? { type: 'open', ttl: ttlMs, tag: now, name: connection.node?.notice?.takesNames && this.options.name }
        : { type: 'renew', lease: this.id, tag: now, ack: this.pipeline.ack, resync }
    connection.sendEncoded(JSON.stringify(command))
    this.renewAt = now + this.timing.retryMs + connection.allowanceMs / 2
  }
}
