import type { Failure } from '../../api/errors.js'
import type { policyOperations } from '../../api/policy-operations.js'
import type { sessionOperations } from '../../api/session-operations.js'
import type { Core } from '../core/core.js'
import type { HandlersOf, Module, Steps } from '../core/module.js'
import type { Recalls } from '../core/recalls.js'
import { requestSizing } from '../memory/session-sizes.js'
import { Departures } from './departures.js'
import { Enrolment } from './enrolment.js'
import { Grants } from './grants.js'
import { LateGrants } from './late-grants.js'
import { pauseRate, resumeRate } from './rates.js'
import { CANCELLED, findCancellable } from './queue-policies.js'
import { Quotas } from './quotas.js'
import { RequestActivities } from './request-activities.js'
import { RequestTable } from './request-table.js'
import { Requests } from './requests.js'
import type { Participant, Request } from './rows.js'
import { PatienceTimers } from './scheduler/patience-timers.js'
import { Scheduler } from './scheduler/scheduler.js'
import { WaitQueues } from './scheduler/wait-queues.js'
import { SessionAdmin } from './session-admin.js'
import { SessionCloser } from './session-closer.js'
import { SessionTable } from './session-table.js'
import { type ChannelUpdates, SessionUpdater } from './updates/updater.js'
import { WaiterMover } from './updates/waiters.js'
import { SessionViews } from './views.js'

/** How sessions reach the modules that are built on them. */
export interface SessionHooks {
  onGranted: (grant: Request) => void
  /** Reports a request that has ended because its participant has left. */
  onAborted: (request: Request) => void
  onEnrolled: (participant: Participant, now: number) => void
  isHttpGrant: (lease: number, fence: number) => boolean
  closeChannels: (session: string, error: Failure) => Steps
  channelUpdates: ChannelUpdates
  qualitiesIn: ConstructorParameters<typeof SessionViews>[2]
}

/** The module of sessions: their participants, and the requests, waits and grants for their actions. */
export class Sessions implements Module {
  readonly sessionTable: SessionTable
  readonly requestTable: RequestTable
  readonly waitQueues: WaitQueues
  readonly grants: Grants
  readonly scheduler: Scheduler
  readonly requests: Requests
  readonly enrolment: Enrolment
  readonly views: SessionViews
  readonly updater: SessionUpdater
  private readonly patienceTimers: PatienceTimers
  private readonly departures: Departures
  private readonly lateGrants: LateGrants
  private readonly closer: SessionCloser
  private readonly admin: SessionAdmin
  private readonly quotas: Quotas

  readonly handlers: HandlersOf<typeof sessionOperations | typeof policyOperations> = {
    create: ({ session, definition }) => this.sessionTable.create(session, definition),
    'update-session': (operation) => this.updater.update(operation),
    enroll: (operation, { lease, seq, now }) =>
      this.hooks.onEnrolled(this.enrolment.enroll(lease, seq, operation), now),
    retract: (operation, { lease }) => this.enrolment.retract(lease, operation),
    leave: (operation, { lease }) => this.enrolment.leave(lease, operation),
    request: (operation, { lease, seq, now, token }) => this.requests.acquire(lease, seq, operation, now, token?.name),
    end: ({ request, as, charges }, { lease }) => this.requests.end(lease.id, request, as, charges),
    'pause-rate': ({ name, ms }, { now }) => pauseRate(this.sessionTable, name, now + ms),
    'resume-rate': ({ name }) => resumeRate(this.sessionTable, name),
    cancel: ({ request, timedOut }, { lease }) =>
      this.requests.cancel(lease.id, request, timedOut ? 'timeout' : 'withdrawn'),
    refresh: (operation, { lease, now }) => this.lateGrants.refresh(lease, operation, now),
    resolve: (operation) => this.admin.resolve(operation),
    set: (operation) => this.admin.set(operation),
    'set-quota': (operation) => this.quotas.set(operation),
    'unset-quota': (operation) => this.quotas.unset(operation),
    'cancel-waiter': (operation, { token }) =>
      this.requests.drop(findCancellable(this.requestTable, this.core.leases, operation, token), CANCELLED),
    'close-session': (operation, { now }) => this.admin.close(operation, now),
  }

  /** Tables are restored in the order of their creation, so the order in which the parts are built matters. */
  constructor(
    private readonly core: Core,
    recalls: Recalls,
    private readonly hooks: SessionHooks,
  ) {
    const { store, counters, settings, memory, work, cleanups, leases } = core
    const sessionTable = (this.sessionTable = new SessionTable(store, settings, work, core.calendar))
    const restore = (request: Request): void => this.requests.restore(request)
    const requestTable = (this.requestTable = new RequestTable(store, restore, requestSizing(sessionTable)))
    const patienceTimers = (this.patienceTimers = new PatienceTimers(counters, sessionTable, requestTable))
    const waitQueues = (this.waitQueues = new WaitQueues(
      counters,
      sessionTable,
      requestTable,
      patienceTimers,
      settings,
      work,
    ))
    const activities = new RequestActivities(core.activities, leases)
    const grants = (this.grants = new Grants(counters, sessionTable, requestTable, leases, recalls, work, activities))
    const scheduler = (this.scheduler = new Scheduler({
      ...{ sessionTable, waitQueues, grants, leases, work, cleanups, patienceTimers },
      announce: hooks.onGranted,
      dropIfAbandoned: (wait) => this.dropIfAbandoned(wait),
    }))
    this.quotas = new Quotas(cleanups, sessionTable, waitQueues, settings)
    const requests = (this.requests = new Requests(
      counters,
      sessionTable,
      requestTable,
      waitQueues,
      grants,
      scheduler,
      recalls,
      settings,
      work,
      memory,
      this.quotas,
      hooks.isHttpGrant,
    ))
    this.lateGrants = new LateGrants({
      counters,
      sessionTable,
      requestTable,
      waitQueues,
      grants,
      scheduler,
      requests,
      recalls,
    })
    this.departures = new Departures(cleanups, counters, sessionTable, requests, grants)
    this.departures.onAborted = hooks.onAborted
    const enrolment = (this.enrolment = new Enrolment(
      store,
      counters,
      sessionTable,
      this.departures,
      settings,
      recalls,
    ))
    const { closeChannels } = hooks
    this.closer = new SessionCloser({ cleanups, counters, sessionTable, requests, grants, enrolment, closeChannels })
    this.admin = new SessionAdmin(sessionTable, waitQueues, grants, this.closer, settings)
    const dropIfAbandoned = (wait: Request): boolean => this.dropIfAbandoned(wait)
    const waiterMover = new WaiterMover({ cleanups, sessionTable, waitQueues, requests, dropIfAbandoned })
    this.updater = new SessionUpdater({ ...core, sessionTable, enrolment, waiterMover, channels: hooks.channelUpdates })
    this.views = new SessionViews(sessionTable, waitQueues, hooks.qualitiesIn)
  }

  get nextDue(): number {
    if (this.scheduler.hasBacklog) return 0
    return Math.min(this.patienceTimers.nextDue, this.grants.nextDue, this.sessionTable.returnTimers.nextDue)
  }

  expire(now: number): void {
    this.sessionTable.returnTimers.expire(now)
    this.grants.expire(now)
    this.patienceTimers.expire(now, this.core.work.allowance)
  }

  settle(now: number): void {
    this.scheduler.runToFixpoint(now)
  }

  *endLease(lease: number): Steps {
    for (let request; (request = this.requestTable.firstOf(lease)); yield) {
      // An owned grant outlives its lease, but not its participant, whose own cleanup may not have reached it yet.
      if (this.core.cleanups.size > 0) this.departures.endIfLeft(request)
      if (this.requestTable.get(lease, request.seq)) this.requests.abandon(request)
    }
    yield* this.enrolment.endLease(lease)
  }

  *restore(): Steps {
    yield* this.waitQueues.indexRestored()
    yield* this.sessionTable.restoreTimers()
    yield* this.scheduler.restore()
  }

  withdrawWaits(lease: number): void {
    this.requests.withdrawWaitsOf(lease)
  }

  /**
   * Ends a wait that an unfinished cleanup has yet to reach, and returns whether it did. Without this check:
   *
   * 1. A lease with many waits ends, and its cleanup stops at the work limit.
   * 2. A holder releases what one of the remaining waits asks for.
   * 3. The scheduler grants that wait to a client that has gone. The same can follow a `leave` or a `close-session`.
   */
  private dropIfAbandoned(wait: Request): boolean {
    if (this.core.cleanups.size === 0) return false
    if (!this.core.leases.get(wait.lease)?.ended)
      return this.departures.endIfLeft(wait) || this.closer.dropIfClosed(wait)
    this.requests.abandon(wait)
    return true
  }
}
