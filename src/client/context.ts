import type { ClientCommand, Operation, ReplyOf } from '../api/commands.js'
import { PetrelError } from '../api/errors.js'
import type { QueryResults, Query, ServerMessage } from '../api/frames.js'
import { validateQuery } from '../api/queries.js'
import { checkNewNames } from '../api/new-names.js'
import { TRACEPARENT_FEATURE } from '../api/traceparent.js'
import { checkVersion, missingFeatureOf } from '../api/version-gate.js'
import { describeMissingFeature } from '../api/versions.js'
import { Connection, type ConnectionOptions } from './connection/connection.js'
import { Queries } from './connection/queries.js'
import { StallFreeClock, TICK_MS } from './connection/stall-free-clock.js'
import type { KeeperThread } from './lease/keeper-link.js'
import { Lease, type LeaseOptions } from './lease/lease.js'
import { NeverSent } from './lease/pipeline.js'
import { InboxRouter } from './messaging/inbox-router.js'
import type { VirtualTime } from './platform.js'
import { Watches } from './sessions/watches.js'
import type { Tracing } from './tracing/tracing.js'
import { WorkflowWatchers } from './workflows/watchers.js'

/**
 * How long `close` waits for running handlers. A worker or instance that was already stopping is waited for without a
 * limit.
 */
export const CLOSE_GRACE_MS = 5000
/** Closing waits this many times, for this long each. Whatever it cannot finish ends when the lease expires. */
const CLOSE_TRIES = 3
const CLOSE_TRY_MS = 500

export interface ClientContextOptions extends ConnectionOptions {
  name: string | undefined
  retryForMs: number
  maxStallMs: number
  thread: KeeperThread | undefined
  tracing: Tracing
  virtualTime?: VirtualTime
}

/**
 * What all the calls of one client share: the connection, the queries, the watches and the current lease. The context
 * routes each message from the node to the part that it is for, and opens a new lease when one is needed.
 */
export class ClientContext {
  readonly connection: Connection
  readonly queries: Queries
  readonly watches: Watches
  readonly workflowWatchers: WorkflowWatchers
  readonly inboxRouter = new InboxRouter()
  readonly clock: StallFreeClock
  private lease: Lease | undefined
  /** The highest version that the cluster is known to have turned on. */
  private clusterVersion = 1
  private closing: Promise<void> | undefined
  private onConnected: (() => void) | undefined
  private refusal: PetrelError | undefined
  private pendingClose: { lease: number; confirm: () => void } | undefined

  constructor(readonly options: ClientContextOptions) {
    const clock = (this.clock = new StallFreeClock(options.clock, options.virtualTime !== undefined))
    this.connection = new Connection(
      { ...options, clock: options.virtualTime?.pollClock ?? clock },
      {
        message: (message) => this.onMessage(message),
        changed: (moved) => {
          this.noteClusterVersion()
          this.onConnected?.()
          if (moved) this.watches.onMoved()
          if (moved) this.inboxRouter.onMoved()
          if (moved) this.workflowWatchers.onMoved()
          this.queries.onChange(moved)
          this.lease?.onChange()
          this.sendPendingClose()
        },
        isUrgent: () => this.closed || this.queries.busy || this.lease?.busy === true,
        isRenewalDue: () => this.lease?.isRenewalDue === true,
        refused: (error) => {
          this.refusal = error
          this.onConnected?.()
          // A node that is full may soon have room, so only a refused token fails the calls that are under way.
          if (error.code !== 'FORBIDDEN') return
          this.queries.failAll(error)
          this.workflowWatchers.failAll(error)
          this.lease?.end(error)
        },
      },
    )
    this.queries = new Queries(this.connection, clock, options.retryForMs)
    this.watches = new Watches(this.connection)
    this.workflowWatchers = new WorkflowWatchers(this.connection)
  }

  get closed(): boolean {
    return this.closing !== undefined
  }

  /** The cluster version that the connected node has announced, or between connections the highest that is known. */
  get announcedVersion(): number {
    const notice = this.connection.node?.notice
    return notice ? (notice.clusterVersion ?? 1) : this.clusterVersion
  }

  /** Resolves once a node has answered. If none does in time, it closes the client and rejects. */
  async connected(): Promise<void> {
    const connectedWithin = (ms: number): Promise<boolean> => this.within(ms, (done) => (this.onConnected = done))
    let isOver = await connectedWithin(this.options.retryForMs)
    // A node whose name is still being looked up has not been tried yet, so the wait goes on. The lookup has its own
    // time limit.
    while (!isOver && !this.connection.node && this.connection.isDelayedByLookup)
      isOver = await connectedWithin(TICK_MS)
    this.onConnected = undefined
    if (this.connection.node) return this.threadStarted()
    const { problem } = this.connection
    await this.close()
    throw this.refusal ?? new PetrelError('UNAVAILABLE', problem)
  }

  checkOpen(): void {
    if (this.closing) throw closedError()
  }

  /** Runs `work` under the current lease, and under a new one if that lease ends before the work has been sent. */
  async withLease<T>(work: (lease: Lease, beganAt: number) => Promise<T>): Promise<T> {
    const beganAt = this.clock.now()
    for (;;) {
      this.checkOpen()
      const lease = this.currentLease()
      try {
        return await work(lease, beganAt)
      } catch (error) {
        if (!(error instanceof NeverSent)) throw error
        const { reason } = lease.lifetime
        if (reason?.code === 'LIMIT' || reason?.code === 'FORBIDDEN') throw reason
        if (this.clock.now() - beganAt >= this.options.retryForMs) throw error
      }
    }
  }

  /**
   * Submits an operation under the client's lease. The promise resolves with the reply, or rejects with the refusal.
   */
  operate<Type extends Operation['type']>(operation: Operation & { type: Type }): Promise<ReplyOf<Type>> {
    const call = (): Promise<ReplyOf<Type>> =>
      this.withLease((lease, beganAt) => lease.call<Type>(operation, { beganAt }))
    const callIfSupported = (): Promise<ReplyOf<Type>> => this.confirmVersionFor(operation)?.then(call) ?? call()
    return checkNewNames(operation, (query) => this.query(query))?.then(callIfSupported) ?? callIfSupported()
  }

  /**
   * A node closes the connection on an operation that the cluster's version lacks, so the library asks first. This
   * returns undefined if the version is already known to have the operation, and otherwise rejects if it does not.
   */
  confirmVersionFor(operation: Operation): Promise<void> | undefined {
    if (!missingFeatureOf(operation, this.clusterVersion)) return undefined
    return this.readClusterVersion().then(() => checkVersion(operation, this.clusterVersion))
  }

  /** Rejects unless the cluster has a feature that is not an operation, such as a query that an older node lacks. */
  async confirmVersion(needed: { feature: string; version: number }): Promise<void> {
    if (this.clusterVersion < needed.version) await this.readClusterVersion()
    if (this.clusterVersion < needed.version)
      throw new PetrelError('INVALID', describeMissingFeature(needed, this.clusterVersion))
  }

  /**
   * Returns the `traceparent` to send with a run or a message: the one that the caller gives, or else that of the active
   * span. Cluster version 1 cannot store it, and a trace is no reason to refuse work, so there it is left out.
   */
  traceparentToSend(given?: unknown): string | undefined {
    const traceparent = this.options.tracing.traceparentFor(given)
    return this.announcedVersion < TRACEPARENT_FEATURE.since ? undefined : traceparent
  }

  query<Q extends Query>(query: Q): Promise<QueryResults[Q['type']]> {
    this.checkOpen()
    return this.queries.ask(query)
  }

  /**
   * Validates a query that contains a caller's arguments, and sends it. A node closes the connection on a malformed
   * query.
   */
  queryChecked<Q extends Query>(query: Q, subject: string): Promise<QueryResults[Q['type']]> {
    return this.query(validateQuery(query, subject) as Q)
  }

  /** Calls a function that the program has given to the library, such as the handler of a task. */
  runHandler<T>(handler: () => T | Promise<T>): T | Promise<T> {
    const { virtualTime } = this.options
    return virtualTime ? virtualTime.runHandler(handler) : handler()
  }

  /** Marks a call that may have to wait for time to pass, such as a request for a rate. */
  trackWait<T>(call: Promise<T>, description: string, runId?: string): Promise<T> {
    return this.options.virtualTime?.trackWait(call, description, runId) ?? call
  }

  close(): Promise<void> {
    return (this.closing ??= this.shutDown())
  }

  private noteClusterVersion(): void {
    this.clusterVersion = Math.max(this.clusterVersion, this.connection.node?.notice?.clusterVersion ?? 1)
  }

  private async readClusterVersion(): Promise<void> {
    // `status` gives one node's own view, so a read that a majority confirms first brings that node up to date.
    await this.query({ type: 'limits' })
    const { clusterVersion } = await this.query({ type: 'status', hash: false })
    this.clusterVersion = Math.max(this.clusterVersion, clusterVersion)
  }

  /** Waits for the keeper thread, since on a loaded machine a thread can take longer to start than a lease lasts. */
  private async threadStarted(): Promise<void> {
    const { thread, retryForMs } = this.options
    if (thread) await this.within(retryForMs, (done) => void thread.started.then(done))
  }

  private currentLease(): Lease {
    if (this.lease?.isAlive()) return this.lease
    const { connection, clock } = this
    const { name, ttlMs, retryForMs, virtualTime } = this.options
    const realClock = virtualTime?.pollClock ?? this.options.clock
    const postToKeeper = this.keeperPoster()
    const lastId = this.lease?.id ?? this.lease?.lastId ?? 0
    return (this.lease = new Lease({ connection, clock, realClock, name, ttlMs, retryForMs, postToKeeper }, lastId))
  }

  private keeperPoster(): LeaseOptions['postToKeeper'] {
    const { thread, clientKey, access, discover, ttlMs, maxStallMs } = this.options
    if (!thread) return undefined
    return (lease, memory) => {
      const { cluster, node, knownEndpoints } = this.connection
      const endpoints = [...new Set([...(node ? [node.endpoint] : []), ...knownEndpoints])]
      return thread.post({ lease, memory, clientKey, access, cluster, endpoints, discover, ttlMs, maxStallMs })
    }
  }

  private onMessage(message: Exclude<ServerMessage, { type: 'cluster' }>): void {
    if (message.type === 'pong' || message.type === 'error') return
    if (message.type === 'busy') return this.lease?.onBusy()
    if (message.type === 'answer' || message.type === 'refusal') return this.queries.onAnswer(message)
    if (message.type === 'picture' || message.type === 'events') return this.watches.onMessage(message)
    if (message.type === 'deliveries' || message.type === 'cast') return this.inboxRouter.onMessage(message)
    if (message.type === 'bulletin') return this.workflowWatchers.onNotification(message)
    if (message.type === 'ended' && message.lease === this.pendingClose?.lease) this.pendingClose.confirm()
    this.lease?.onEvent(message)
  }

  private async shutDown(): Promise<void> {
    const { lease } = this
    // Closing has three steps:
    // 1. The client withdraws its waits, and lets its submitted calls finish. If the lease ended first, a release that
    //    is under way would become an abort.
    // 2. The client ends the lease on its own side, which aborts the signals of the remaining grants.
    // 3. The client asks the cluster to close the lease. It skips this if the calls did not finish or the lease was
    //    lost, and the lease then expires by itself, which gives any work that is still stopping its full time.
    if (lease?.isAlive()) lease.beginClosing(closedError())
    const drained = !lease?.busy || (await this.drain(lease))
    const id = drained && lease?.isAlive() ? lease.id : undefined
    lease?.end(closedError())
    for (let tries = 0; id !== undefined && tries < CLOSE_TRIES; tries++) {
      const confirmed = await this.within(CLOSE_TRY_MS, (confirm) => {
        this.pendingClose = { lease: id, confirm }
        this.sendPendingClose()
      })
      if (confirmed) break
    }
    this.queries.failAll(closedError())
    this.workflowWatchers.failAll(closedError())
    this.connection.close()
  }

  /**
   * Waits for the submitted calls, and returns whether all were answered. A call that somebody awaits gets its usual
   * time, and the rest get only the closing tries.
   */
  private async drain(lease: Lease): Promise<boolean> {
    if (!lease.isAlive()) return false
    const answered = new Promise<boolean>((resolve) => {
      lease.submit({ type: 'skip' }, { replied: () => resolve(true), failed: () => resolve(false) })
    })
    for (let tries = 0; tries < CLOSE_TRIES;) {
      if (!lease.awaited) tries++
      if (await this.within(CLOSE_TRY_MS, (done) => void answered.then(done))) return answered
    }
    return false
  }

  private sendPendingClose(): void {
    if (!this.pendingClose) return
    this.connection.sendEncoded(
      JSON.stringify({ type: 'close', lease: this.pendingClose.lease } satisfies ClientCommand),
    )
  }

  /** Calls `start`, and resolves to whether it calls `done` within `ms`. */
  within(ms: number, start: (done: () => void) => void): Promise<boolean> {
    return new Promise((resolve) => {
      const cancel = this.clock.after(ms, () => resolve(false))
      start(() => {
        cancel()
        resolve(true)
      })
    })
  }
}

export function closedError(): PetrelError {
  return new PetrelError('CLOSED', 'the client is closed')
}
