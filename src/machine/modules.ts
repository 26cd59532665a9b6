// Builds the feature modules, connects them to each other, and fixes the order in which each phase calls them. Those
// orders decide which fences and arrival numbers are given out, so changing one needs a new cluster version.
import { PetrelError } from '../api/errors.js'
import type { adminOperations } from '../api/admin-operations.js'
import type { Recall } from '../api/commands.js'
import type { LongOperation } from '../api/shorthand.js'
import { subjectOf } from './act-subjects.js'
import type { Subject } from './core/activities.js'
import type { Core } from './core/core.js'
import { HttpCalls } from './core/http/calls.js'
import { HttpRequestTracker } from './core/http/request-tracker.js'
import { LeaseCommands } from './core/lease-commands.js'
import { isTaskRequester, type Lease } from './core/leases.js'
import type { Handlers, HandlersOf, Module, Steps } from './core/module.js'
import { Operations } from './core/operations.js'
import { Recalls } from './core/recalls.js'
import { checkMemory } from './memory/check-memory.js'
import { createBroker } from './messaging/broker.js'
import { Messaging } from './messaging/messaging.js'
import { Schedules } from './schedules/schedules.js'
import type { Request } from './sessions/rows.js'
import { Sessions } from './sessions/sessions.js'
import { Workflows } from './workflows/workflows.js'

/** The feature modules of one machine, which calls them only through this class. */
export class Modules {
  readonly recalls: Recalls
  readonly sessions: Sessions
  readonly messaging: Messaging
  readonly workflows: Workflows
  readonly schedules: Schedules
  readonly httpRequests: HttpRequestTracker
  readonly httpCalls: HttpCalls
  readonly operations: Operations
  readonly leaseCommands: LeaseCommands
  readonly handlers: Handlers
  /** The log time of the entry that is being applied. */
  private now = 0
  private readonly order: {
    /** The order for the phases that have none of their own. */
    usual: Module[]
    expireBeforeSettling: Module[]
    expireAfterSettling: Module[]
    endLease: Pick<Module, 'endLease'>[]
    resetForNewCluster: Module[]
  }

  /** Tables are restored in the order of their creation, so a module is built after those on which it depends. */
  constructor(private readonly core: Core) {
    const { store, leases, events } = core
    const recalls = (this.recalls = new Recalls(
      store,
      (lease, recall) => this.announceRecall(lease, recall),
      (key) => sessions.grants.onRecallSettled(key),
    ))
    const sessions: Sessions = (this.sessions = new Sessions(core, recalls, {
      onGranted: (grant) => this.announceGrant(grant),
      onAborted: (request) => this.httpRequests.onAborted(request),
      onEnrolled: (participant, now) => this.messaging.channels.onEnrol(participant, now),
      isHttpGrant: (lease, fence) => this.httpRequests.hasGrant(lease, fence),
      closeChannels: (session, error) => this.messaging.channels.close(session, error),
      channelUpdates: {
        check: (session, after) => this.messaging.channels.checkUpdate(session, after),
        apply: (session) => this.messaging.channels.update(session),
      },
      qualitiesIn: (session) => this.messaging.channels.qualitiesIn(session),
    }))
    const { sessionTable, requestTable, scheduler, requests, enrolment } = sessions
    const parts = { ...core, recalls, sessionTable, requestTable, scheduler, requests, enrolment }
    const broker = createBroker(parts, (lease, seq) => events.emitAdmitted(leases.find(lease), [seq]))
    const messaging = (this.messaging = new Messaging(store, broker, parts))
    const announce = (inbox: string): void => store.feed.inboxChanged(inbox)
    const workflows = (this.workflows = new Workflows({ ...core, recalls, requests, announce }))
    this.schedules = new Schedules(workflows.components)
    const operations = (this.operations = new Operations(core, this))
    const leaseCommands = (this.leaseCommands = new LeaseCommands(core, this))
    const httpRequests = (this.httpRequests = new HttpRequestTracker({ ...parts, operations }))
    const http = (this.httpCalls = new HttpCalls({ ...core, operations, leaseCommands, httpRequests }))

    this.handlers = {
      ...sessions.handlers,
      ...messaging.handlers,
      ...workflows.handlers,
      ...this.schedules.handlers,
      ...this.adminHandlers(),
      skip: () => {},
      refuse: ({ reason }) => {
        throw new PetrelError('INVALID', reason)
      },
    }
    this.order = {
      usual: [sessions, messaging, workflows, http],
      expireBeforeSettling: [sessions, messaging, workflows],
      // An HTTP caller's wait times out only if this entry could not grant it.
      expireAfterSettling: [http],
      endLease: [messaging, workflows, sessions, recalls, http],
      resetForNewCluster: [http, workflows, sessions, messaging],
    }
  }

  get nextDue(): number {
    let due = this.core.leases.nextDue
    for (const module of this.order.usual) due = Math.min(due, module.nextDue)
    return due
  }

  setTime(now: number): void {
    this.now = this.core.cleanups.now = this.core.calendar.logTime = this.sessions.sessionTable.now = now
    this.workflows.setTime(now)
  }

  /** Sets the reading of the wall clock that came with the current command, to date the events in a run's history. */
  setWall(wall: number | undefined): void {
    this.workflows.setTime(this.now, wall)
  }

  /** Handles the deadlines that have passed, and continues the cleanups that earlier entries have left unfinished. */
  expire(now: number): void {
    const { work, cleanups } = this.core
    // Leases end before anything is granted, or a waiter could be handed tokens just as its own lease runs out.
    this.leaseCommands.expire(now)
    for (const module of this.order.expireBeforeSettling) module.expire(now)
    work.beginPhase()
    cleanups.resume()
    work.beginPhase()
    this.settle(now)
    for (const module of this.order.expireAfterSettling) module.expire(now)
  }

  /**
   * Messaging goes first, because evicting a slow receiver can free tokens. Sessions and workflows then take turns,
   * because a grant lets a task start, and a task can ask for a grant or end one.
   */
  settle(now: number): void {
    this.messaging.settle(now)
    do this.sessions.settle(now)
    while (this.workflows.settle())
  }

  *endLease(lease: number, expired: boolean): Steps {
    for (const module of this.order.endLease) yield* module.endLease(lease, expired)
  }

  *restore(): Steps {
    for (const module of this.order.usual) if (module.restore) yield* module.restore()
  }

  resetForNewCluster(): void {
    for (const module of this.order.resetForNewCluster) module.resetForNewCluster?.()
  }

  withdrawWaits(lease: number): void {
    for (const module of this.order.usual) module.withdrawWaits?.(lease)
  }

  checkMemory(operation: LongOperation): void {
    checkMemory(this.core.memory, this.sessions.sessionTable, this.messaging, operation)
  }

  subjectOf(operation: LongOperation): Subject {
    return subjectOf(operation, this.workflows, this.schedules)
  }

  resync(lease: Lease, seqs: number[]): void {
    const { requests, requestTable } = this.sessions
    for (const grant of requests.grantsAmong(lease.id, seqs)) this.announceGrant(grant)
    const { flowControl } = this.messaging.broker
    const admitted = seqs.filter(
      (seq) => seq < lease.next && !flowControl.isBlockedOrRefused(lease.id, seq) && !requestTable.get(lease.id, seq),
    )
    if (admitted.length > 0) this.core.events.emitAdmitted(lease, admitted)
  }

  private adminHandlers(): HandlersOf<typeof adminOperations> {
    const { tokens, settings } = this.core
    return {
      'create-token': (operation) => tokens.create(operation),
      'revoke-token': ({ nameOrId }, { token }) => tokens.revoke(nameOrId, token !== undefined),
      'set-limits': ({ limits }) => settings.setLimits(limits),
      upgrade: ({ version }) => {
        // The new version's rules may allow a grant or a step that the old rules held back.
        if (version > settings.version) this.sessions.scheduler.reviewAll()
        // The leader reports its clock only once it has applied the upgrade, and requests may be dated before that.
        if (version > settings.version) this.core.calendar.setFromCommand(this.workflows.components.historyWriter.wall)
        settings.upgrade(version)
        this.workflows.dispatcher.onUpgrade()
      },
    }
  }

  private announceGrant(grant: Request): void {
    const { leases, events } = this.core
    const { lease, seq, fence, state, spending } = grant
    if (isTaskRequester(lease)) return this.workflows.onTaskRequestChanged(lease)
    this.httpRequests.onGranted(grant, this.now)
    const [type, done] = ['granted', state === 'done'] as const
    // Both forms are written out, because adding a key to a copy of an object is slow, and this runs for every grant.
    const announcement = spending
      ? { type, lease, request: seq, fence, done, spending }
      : { type, lease, request: seq, fence, done }
    events.emit(leases.find(lease).client, announcement)
  }

  private announceRecall(id: number, recall: Recall): void {
    const { leases, events } = this.core
    if (isTaskRequester(id)) return this.workflows.onTaskRequestChanged(id)
    const lease = leases.find(id)
    this.httpRequests.onRecalled(lease, recall, this.now)
    events.emit(lease.client, { type: 'recalled', lease: id, recall })
  }
}
