import { Alarm, type Clock } from '../base/clock.js'
import type { ClientCommand, LeaseEvent, Operation, Recall, Reply } from '../wire/commands.js'
import { PetrelError } from '../wire/errors.js'
import { LIMITS } from '../wire/limits.js'
import type { Connection } from './connection.js'
import { Lifetime, type Wait } from './lifetime.js'
import { type Call, type CallHandler, NeverSent, Pipeline } from './pipeline.js'

/** The client gives a lease up this much of its TTL early, for clocks that run at different rates. */
const DRIFT_MARGIN = 0.1
const RENEWALS_PER_TTL = 4
const RETRY_MS = 400
const BUSY_CHECK_MS = 100

export interface CallOptions extends Pick<CallHandler, 'late'> {
  beganAt?: number
  /** Runs before the caller hears that a call which was sent has gone unanswered. */
  inDoubt?: () => void
}

export interface LeaseOptions {
  connection: Connection
  clock: Clock
  ttlMs: number
  retryForMs: number
}

/** One lease, from asking for it until it ends. It is never revived. */
export class Lease {
  id: number | undefined
  readonly lifetime = new Lifetime()
  readonly clock: Clock
  /** By the number of the request. */
  readonly waits = new Map<number, Wait>()
  readonly renewalWatchers = new Set<() => void>()
  /** Set once the lease takes no more requests. */
  closing: PetrelError | undefined
  private readonly recallWatchers = new Map<number, (reason: PetrelError) => void>()
  private readonly pipeline: Pipeline
  private readonly alarm: Alarm
  private deadline = Infinity
  private renewAt = -Infinity
  /** Grants announced before this moment may have been missed. */
  private resyncSince: number | undefined
  private turnScheduled = false
  private openCalls = 0
  private openedTooLate = false

  /** A node that lags replays old events, so only an id above `lastId` can be this lease's. */
  constructor(
    private readonly options: LeaseOptions,
    readonly lastId: number,
  ) {
    this.clock = options.clock
    this.pipeline = new Pipeline(this.clock)
    this.alarm = new Alarm(this.clock, () => this.turn())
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

  get timeLeftMs(): number {
    return this.deadline - this.clock.now()
  }

  get problem(): string {
    const { connection, ttlMs } = this.options
    const tooSlow = this.id === undefined && this.openedTooLate && connection.usable
    return tooSlow ? `the cluster takes over half of the ${ttlMs} ms TTL to answer, so raise ttl` : connection.problem
  }

  /** Looks at the clock, because a process that has been paused runs other code before its timers. */
  isAlive(): boolean {
    if (this.clock.now() >= this.deadline) {
      this.end(new PetrelError('LEASE_LOST', `the lease was not renewed within its TTL of ${this.options.ttlMs} ms`))
    }
    return this.lifetime.reason === undefined
  }

  submit(operation: Operation, handler: CallHandler, beganAt = this.clock.now()): Call {
    const call = this.pipeline.add(operation, handler, beganAt)
    this.scheduleTurn()
    return call
  }

  /** Resolves with the reply, and rejects with a refusal. */
  call(operation: Operation, { beganAt, late, inDoubt }: CallOptions = {}): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (!this.isAlive()) throw new NeverSent(this.lifetime.reason?.message ?? '')
      this.openCalls++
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
    })
  }

  /** For clean-up that nobody waits for. If it never arrives, the end of the lease does the same. */
  post(operation: Operation): void {
    this.submit(operation, { replied: () => undefined, failed: () => undefined })
  }

  /** Listens for the recall of a request or an enrolment, once, until the returned function is called. */
  watchRecall(seq: number, watcher: (reason: PetrelError) => void): () => void {
    this.recallWatchers.set(seq, watcher)
    return () => this.recallWatchers.get(seq) === watcher && this.recallWatchers.delete(seq)
  }

  abandon(call: Call): void {
    this.pipeline.abandon(call, this.problem)
  }

  onChange(): void {
    this.pipeline.rewind()
    this.resyncSince = this.clock.now()
    this.renewAt = -Infinity
    this.scheduleTurn()
  }

  onEvent(event: LeaseEvent): void {
    if (!this.isAlive()) return
    if (event.type === 'opened') return this.onOpened(event.lease, event.tag)
    if (event.type === 'full') {
      if (this.id === undefined)
        this.end(new PetrelError('LIMIT', `the cluster has its ${LIMITS.leases} leases in use`))
      return
    }
    if (event.lease !== this.id) return
    switch (event.type) {
      case 'renewed':
        if (event.resync && event.tag >= (this.resyncSince ?? Infinity)) this.resyncSince = undefined
        // Before the extension, which a revoked grant does not share in.
        for (const recall of event.recalls ?? []) this.onRecall(recall)
        return this.extend(event.tag)
      case 'recalled':
        return this.onRecall(event.recall)
      case 'replies':
        this.pipeline.onReplies(event.seq, event.replies)
        if (this.pipeline.busy) this.scheduleTurn()
        return
      case 'granted':
        return this.waits.get(event.request)?.onAnnounced(event.fence, event.done)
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
    this.alarm.clear()
    this.lifetime.end(reason)
    const outage = reason.code === 'LEASE_LOST' && !this.options.connection.usable
    this.pipeline.failAll(outage ? `${reason.message}: ${this.problem}` : reason.message)
  }

  private onRecall({ seq, error }: Recall): void {
    const watcher = this.recallWatchers.get(seq)
    this.recallWatchers.delete(seq)
    watcher?.(PetrelError.from(error))
  }

  private onOpened(id: number, tag: number): void {
    if (this.id !== undefined || id <= this.lastId) return
    this.openedTooLate = this.clock.now() - tag > this.options.ttlMs / 2
    if (this.openedTooLate) return
    this.id = id
    this.deadline = -Infinity
    this.resyncSince = undefined
    this.extend(tag)
    this.turn()
  }

  /** Counts from when the renewal was sent. The cluster counts from when it was logged, which is later. */
  private extend(sentAt: number): void {
    const { ttlMs } = this.options
    this.deadline = Math.max(this.deadline, sentAt + ttlMs * (1 - DRIFT_MARGIN))
    if (this.resyncSince === undefined) this.renewAt = Math.max(this.renewAt, sentAt + ttlMs / RENEWALS_PER_TTL)
    for (const watcher of this.renewalWatchers) watcher()
  }

  private scheduleTurn(): void {
    if (this.turnScheduled) return
    this.turnScheduled = true
    this.clock.soon(() => {
      this.turnScheduled = false
      this.turn()
    })
  }

  private turn(): void {
    const { connection, retryForMs } = this.options
    if (!this.isAlive()) return
    const overdue = this.pipeline.overdue(retryForMs)
    if (this.id === undefined && overdue.length > 0) return this.end(new PetrelError('UNAVAILABLE', this.problem))
    for (const call of overdue) this.abandon(call)
    const now = this.clock.now()
    if (connection.usable) {
      if (now >= this.renewAt) this.renew(now)
      if (this.id !== undefined) for (const batch of this.pipeline.takeBatches(this.id)) connection.sendEncoded(batch)
    }
    const checkAt = this.pipeline.busy || !connection.usable ? now + BUSY_CHECK_MS : Infinity
    this.alarm.ringBy(Math.min(this.deadline, checkAt, connection.usable ? this.renewAt : Infinity))
  }

  private renew(now: number): void {
    const { connection, ttlMs } = this.options
    const command: ClientCommand =
      this.id === undefined
        ? { type: 'open', ttl: ttlMs, tag: now }
        : { type: 'renew', lease: this.id, tag: now, ack: this.pipeline.ack, resync: this.resyncSince !== undefined }
    connection.sendEncoded(JSON.stringify(command))
    this.renewAt = now + Math.min(RETRY_MS, ttlMs / RENEWALS_PER_TTL)
  }
}
