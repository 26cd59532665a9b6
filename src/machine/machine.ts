import type { CallEvent } from '../api/calls.js'
import type { Command, LeaseEvent, Recall } from '../api/commands.js'
import { CLUSTER_VERSION } from '../api/versions.js'
import { assertDefined } from '../base/assert.js'
import { AuthTokens } from './core/auth-tokens.js'
import { Batches } from './core/batches.js'
import { Cleanups } from './core/cleanups.js'
import { Counters } from './core/counters.js'
import { DeferredBatches } from './core/deferred-batches.js'
import { HttpCalls } from './core/http/calls.js'
import { HttpRequestTracker } from './core/http/request-tracker.js'
import { isTaskRequester, type Lease, Leases } from './core/leases.js'
import { Operations, throwUnknownCommand } from './core/operations.js'
import { checkOpenLease } from './core/permission.js'
import { Recalls } from './core/recalls.js'
import { Settings } from './core/settings.js'
import { WorkLimit } from './core/work-limit.js'
import { MemoryBudget } from './memory/budget.js'
import { requestSizing } from './memory/session-sizes.js'
import { createBroker } from './messaging/broker.js'
import { Messaging } from './messaging/messaging.js'
import { Departures } from './sessions/departures.js'
import { Enrolment } from './sessions/enrolment.js'
import { Grants } from './sessions/grants.js'
import { RequestTable } from './sessions/request-table.js'
import { Requests } from './sessions/requests.js'
import type { Request } from './sessions/rows.js'
import { PatienceTimers } from './sessions/scheduler/patience-timers.js'
import { Scheduler } from './sessions/scheduler/scheduler.js'
import { WaitQueues } from './sessions/scheduler/wait-queues.js'
import { SessionAdmin } from './sessions/session-admin.js'
import { SessionCloser } from './sessions/session-closer.js'
import { SessionTable } from './sessions/session-table.js'
import { SessionViews } from './sessions/views.js'
import { type StateRecord, Store } from './store.js'
import { Workflows } from './workflows/workflows.js'

/** Listing this many recalls or waits in the answer to a renewal takes one unit of an entry's work limit. */
const LISTED_PER_UNIT = 16

export interface ClientEvent {
  client: string
  event: LeaseEvent | CallEvent
}

/** The replicated state. Given the same entries, every replica makes the same changes and the same notices. */
export class Machine {
  readonly store = new Store()
  readonly settings = new Settings(this.store)
  readonly memory = new MemoryBudget(this.store, this.settings)
  readonly tokens = new AuthTokens(this.store)
  readonly views: SessionViews
  readonly httpRequests: HttpRequestTracker
  readonly messaging: Messaging
  readonly workflows: Workflows
  private readonly counters = new Counters(this.store)
  private readonly work = new WorkLimit(this.settings)
  private readonly cleanups = new Cleanups(this.store, this.counters, this.work)
  private readonly deferred = new DeferredBatches(this.store, this.counters)
  private readonly leaseEndings = this.cleanups.define<{ expired: boolean }>('lease', (id, { expired }) =>
    this.cleanUpLease(this.leaseWith(Number(id)), expired),
  )
  private readonly leases: Leases
  private readonly sessionTable: SessionTable
  private readonly recalls: Recalls
  private readonly requestTable: RequestTable
  private readonly patienceTimers: PatienceTimers
  private readonly waitQueues: WaitQueues
  private readonly grants: Grants
  private readonly scheduler: Scheduler
  private readonly requests: Requests
  private readonly operations: Operations
  private readonly batches: Batches
  private readonly calls: HttpCalls
  private readonly departures: Departures
  private readonly enrolment: Enrolment
  private clientEvents: ClientEvent[] = []
  private now = 0

  /** For a large state, give it no records: pass them to `store.load` as they come, and then step through `restore`. */
  constructor(records?: Iterable<StateRecord>) {
    const { store, counters, settings, memory, tokens, work, cleanups, deferred } = this
    const leases = (this.leases = new Leases(this.store, counters, memory))
    const sessionTable = (this.sessionTable = new SessionTable(this.store, settings, work))
    const recalls = (this.recalls = new Recalls(
      this.store,
      (lease, recall) => this.announceRecall(lease, recall),
      (key) => this.grants.onRecallSettled(key),
    ))
    const requestTable = (this.requestTable = new RequestTable(
      this.store,
      (request) => this.requests.restore(request),
      requestSizing(sessionTable),
    ))
    this.patienceTimers = new PatienceTimers(counters, sessionTable, requestTable)
    const waitQueues = (this.waitQueues = new WaitQueues(
      counters,
      sessionTable,
      requestTable,
      this.patienceTimers,
      settings,
      work,
    ))
    const grants = (this.grants = new Grants(counters, sessionTable, requestTable, this.leases, recalls, work))
    this.scheduler = new Scheduler({
      ...{ sessionTable, waitQueues, grants, leases, work, cleanups, patienceTimers: this.patienceTimers },
      announce: (grant) => this.announce(grant),
      dropIfAbandoned: (wait) =>
        cleanups.size > 0 && (this.dropIfEnded(wait) || departures.endIfLeft(wait) || sessionCloser.dropIfClosed(wait)),
    })
    const isHttpGrant = (lease: number, fence: number): boolean => this.httpRequests.hasGrant(lease, fence)
    this.requests = new Requests(
      counters,
      sessionTable,
      requestTable,
      waitQueues,
      grants,
      this.scheduler,
      recalls,
      settings,
      work,
      memory,
      isHttpGrant,
    )
    const { scheduler, requests } = this
    const departures = (this.departures = new Departures(cleanups, counters, sessionTable, requests, grants))
    const enrolment = (this.enrolment = new Enrolment(store, counters, sessionTable, departures, settings, recalls))
    const sessionCloser = new SessionCloser({
      ...{ cleanups, counters, sessionTable, requests, grants, enrolment },
      closeChannels: (session, error) => messaging.channels.close(session, error),
    })
    const sessionAdmin = new SessionAdmin(sessionTable, waitQueues, grants, sessionCloser, settings)
    const core = { store, counters, settings, memory, work, cleanups, tokens, leases, recalls }
    const components = { ...core, sessionTable, requestTable, scheduler, requests, enrolment }
    const broker = createBroker(core, (lease, seq) => this.announceAdmitted(lease, [seq]))
    const messaging: Messaging = (this.messaging = new Messaging(store, broker, components))
    const announce = (inbox: string): void => store.feed.inboxChanged(inbox)
    const workflows = (this.workflows = new Workflows({ ...core, requests, announce }))
    const operations = (this.operations = new Operations({ ...components, sessionAdmin, messaging, workflows }))
    const emit = this.emit.bind(this)
    const setWall = (wall: number | undefined): void => workflows.setTime(this.now, wall)
    this.batches = new Batches({ ...core, operations, deferred, setWall, emit })
    const httpRequests = (this.httpRequests = new HttpRequestTracker({ ...components, operations, emit }))
    departures.onAborted = (request) => httpRequests.onAborted(request)
    const endLease = (lease: Lease): void => this.closeLease(lease)
    this.calls = new HttpCalls({ ...components, operations, httpRequests, endLease })
    this.views = new SessionViews(sessionTable, waitQueues, (session) => messaging.channels.qualitiesIn(session))
    if (!records) return
    this.store.load(records)
    Array.from(this.restore())
  }

  /** The state of a new cluster, which starts at the newest version. A state without any record is at version 1. */
  static forNewCluster(): Machine {
    const machine = new Machine()
    machine.settings.upgrade(CLUSTER_VERSION)
    return machine
  }

  /** Builds the state from the loaded records, in short steps. */
  *restore(): Generator<undefined, undefined> {
    yield* this.store.restore()
    yield* this.waitQueues.indexRestored()
    yield* this.scheduler.restore()
    yield* this.messaging.restore()
  }

  /** The log time at which something expires, or Infinity. It is 0 while earlier entries have left work for the next. */
  get nextDue(): number {
    const { leases, patienceTimers, grants, calls, messaging, workflows } = this
    if (this.scheduler.hasBacklog || this.cleanups.size > 0 || this.batches.hasDeferred) return 0
    return Math.min(
      leases.nextDue,
      patienceTimers.nextDue,
      grants.nextDue,
      calls.nextDue,
      messaging.nextDue,
      workflows.nextDue,
    )
  }

  /** Applies one log entry: first what is due by its stamp or left from earlier entries, and then its commands. */
  apply(stamp: number, commands: Command[]): ClientEvent[] {
    this.setTime(stamp)
    const hasStepsLeft = this.workflows.dispatcher.beginEntry()
    this.work.beginPhase()
    if (this.nextDue <= stamp) this.catchUp()
    else if (hasStepsLeft) this.runToFixpoint()
    this.work.beginPhase()
    for (const command of commands) this.execute(command)
    this.httpRequests.confirm()
    this.store.meter.finishEntry()
    return this.clientEvents.splice(0)
  }

  get counts(): Record<'sessions' | 'leases' | 'waiters' | 'lastFence', number> {
    const { sessionTable, leases, waitQueues, counters } = this
    return {
      sessions: sessionTable.size,
      leases: leases.size,
      waiters: waitQueues.size,
      lastFence: counters.last('fence'),
    }
  }

  get receiptCount(): number {
    return this.calls.receiptCount
  }

  /**
   * Makes a copy of one cluster's state fit to found another at log time `stamp`. The old clients cannot reach the new
   * cluster, so nothing may be granted to them. They may have renewed since, so each lease gets its whole TTL again.
   * Like any new cluster, it starts at the newest version.
   */
  resetForNewCluster(stamp: number, fenceAbove: number): void {
    this.setTime(stamp)
    this.work.beginPhase(Infinity)
    this.cleanups.resume()
    this.counters.raise('fence', fenceAbove)
    this.memory.heaps.forget()
    this.calls.resetForNewCluster()
    this.workflows.workerLifecycle.resetForNewCluster()
    this.tokens.removeAll(({ kind }) => kind === 'node')
    for (const lease of this.leases.all()) {
      this.requests.withdrawWaitsOf(lease.id)
      this.deferred.remove(lease.id)
      Array.from(this.messaging.broker.flowControl.endLease(lease.id))
      this.leases.renew(lease, lease.next, stamp)
    }
    this.runToFixpoint()
    this.operations.execute(undefined, undefined, { type: 'upgrade', version: CLUSTER_VERSION }, 0, stamp)
  }

  /** Whether the lease is this client's. */
  hasLease(client: string, id: number): boolean {
    return this.leases.of(client, id) !== undefined
  }

  /** Whether the lease was opened with a token that has since been revoked. Such a lease is left to run out. */
  isLeaseRevoked(id: number): boolean {
    const token = this.leases.get(id)?.token ?? null
    return token !== null && !this.tokens.get(token)
  }

  private setTime(stamp: number): void {
    this.now = this.cleanups.now = stamp
    this.workflows.setTime(stamp)
  }

  /** Leases end before anything is granted, or a waiter could be handed tokens as its own lease runs out. */
  private catchUp(): void {
    const { now, work } = this
    while (!work.isSpent && this.leases.nextDue <= now) {
      // Cluster version 1 has no work limit, and ends them all in the order of their ids.
      for (const lease of this.leases.takeExpired(now, work.allowance === Infinity ? Infinity : 1))
        this.endLease(lease, true)
      work.spend()
    }
    this.grants.expire(now)
    this.patienceTimers.expire(now, work.allowance)
    this.messaging.expire(now)
    this.workflows.expire()
    work.beginPhase()
    this.cleanups.resume()
    work.beginPhase()
    this.runToFixpoint()
    this.calls.expire(now)
    work.beginPhase()
    this.batches.resume(now)
  }

  private execute(command: Command): void {
    const { client, version = 1 } = command
    if (version > CLUSTER_VERSION)
      throw new Error(`the log holds a command of version ${version}, so upgrade this node`)
    if (command.type === 'report-heap') return this.memory.heaps.apply(command)
    this.workflows.setTime(this.now, command.wall)
    this.memory.update()
    if (command.type === 'call') {
      // The node that sent the call sends it again until it is answered.
      return this.work.isOverrun ? undefined : this.emit(client, this.calls.execute(command, this.now))
    }
    if (command.type === 'open') {
      const { tokens, leases, settings, memory } = this
      const error = checkOpenLease({ tokens, leases, settings, memory }, command.token, command.ttl)
      if (error) return this.emit(client, { type: 'not-opened', error })
      return this.emit(client, { type: 'opened', lease: this.leases.open(command, this.now).id, tag: command.tag })
    }
    const lease = this.leases.of(client, command.lease)
    if (!lease) return this.emit(client, { type: 'ended', lease: command.lease })
    // Its holder may not have heard of the revocation, so the lease is left to run out.
    if (this.isLeaseRevoked(lease.id)) return
    switch (command.type) {
      case 'renew':
        return this.renew(lease, command)
      case 'close':
        return this.closeLease(lease)
      case 'batch':
        return this.batches.execute(lease, command, this.now)
      default:
        return throwUnknownCommand(command)
    }
  }

  private renew(lease: Lease, { ack, tag, resync, standby }: Extract<Command, { type: 'renew' }>): void {
    // The answer lists every recall. An entry that is out of time leaves a long list to the client's next renewal.
    const units = Math.floor((this.recalls.countOf(lease.id) + (resync?.length ?? 0)) / LISTED_PER_UNIT)
    if (this.work.isOverrun && units > this.work.allowance) return
    this.work.spend(units)
    this.leases.renew(lease, ack, this.now)
    const recalls = this.recalls.of(lease.id)
    this.emit(lease.client, {
      type: 'renewed',
      lease: lease.id,
      tag,
      ...(resync && { resync }),
      ...(standby && { standby }),
      ...(recalls && { recalls }),
    })
    if (resync) this.resync(lease, resync)
  }

  private resync(lease: Lease, seqs: number[]): void {
    for (const grant of this.requests.grantsAmong(lease.id, seqs)) this.announce(grant)
    const { flowControl } = this.messaging.broker
    const admitted = seqs.filter(
      (seq) =>
        seq < lease.next && !flowControl.isBlockedOrRefused(lease.id, seq) && !this.requestTable.get(lease.id, seq),
    )
    if (admitted.length > 0) this.announceAdmitted(lease.id, admitted)
  }

  private closeLease(lease: Lease): void {
    this.work.beginCleanup()
    this.endLease(lease, false)
    this.runToFixpoint()
  }

  private endLease(lease: Lease, expired: boolean): void {
    this.leases.end(lease)
    this.deferred.remove(lease.id)
    this.leaseEndings.start(String(lease.id), { expired })
  }

  private *cleanUpLease(lease: Lease, expired: boolean): Generator<undefined, undefined> {
    yield* this.messaging.endLease(lease.id, expired)
    yield* this.workflows.workerLifecycle.endLease(lease.id)
    for (let request; (request = this.requestTable.firstOf(lease.id)); yield) {
      // An owned grant outlives its lease, but not its participant, whose own cleanup may not have reached it yet.
      if (this.cleanups.size > 0) this.departures.endIfLeft(request)
      if (this.requestTable.get(lease.id, request.seq)) this.requests.abandon(request)
    }
    yield* this.enrolment.endLease(lease.id)
    yield* this.recalls.endLease(lease.id)
    yield* this.httpRequests.endLease(lease.id)
    this.leases.remove(lease)
    this.emit(lease.client, { type: 'ended', lease: lease.id })
  }

  /** Withdraws a wait whose lease has ended, if the lease's cleanup has yet to reach it. */
  private dropIfEnded(request: Request): boolean {
    const hasEnded = this.leases.get(request.lease)?.ended === true
    if (hasEnded) this.requests.abandon(request)
    return hasEnded
  }

  private runToFixpoint(): void {
    this.operations.runToFixpoint(this.now)
  }

  private announce(grant: Request): void {
    const { lease, seq, fence, state } = grant
    if (isTaskRequester(lease)) return void this.workflows.components.taskGrants.pendingEvents.push(lease)
    this.httpRequests.onGranted(grant, this.now)
    this.emit(this.leaseWith(lease).client, { type: 'granted', lease, request: seq, fence, done: state === 'done' })
  }

  private announceAdmitted(lease: number, requests: number[]): void {
    const last = this.clientEvents.at(-1)?.event
    if (last?.type === 'admitted' && last.lease === lease) last.requests.push(...requests)
    else this.emit(this.leaseWith(lease).client, { type: 'admitted', lease, requests })
  }

  private announceRecall(id: number, recall: Recall): void {
    if (isTaskRequester(id)) return void this.workflows.components.taskGrants.pendingEvents.push(id)
    const lease = this.leaseWith(id)
    this.httpRequests.onRecalled(lease, recall, this.now)
    this.emit(lease.client, { type: 'recalled', lease: id, recall })
  }

  private leaseWith(id: number): Lease {
    return assertDefined(this.leases.get(id), 'the lease')
  }

  private emit(client: string, event: ClientEvent['event']): void {
    this.clientEvents.push({ client, event })
  }
}
