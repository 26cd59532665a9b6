import { present } from '../base/assert.js'
import type { CallEvent } from '../wire/calls.js'
import type { Command, LeaseEvent, Recall } from '../wire/commands.js'
import { CLUSTER_VERSION } from '../wire/versions.js'
import { Batches } from './batches.js'
import { Calls } from './calls/calls.js'
import { Deputy } from './calls/deputy.js'
import { Cleanups } from './cleanups.js'
import { Counters } from './counters.js'
import { DeferredBatches } from './deferred.js'
import { isTicket, type Lease, Leases } from './leases.js'
import { Mail } from './mail.js'
import { MemoryBudget } from './memory/budget.js'
import { requestSizing } from './memory/session-sizes.js'
import { Operations, unreadable } from './operations.js'
import { refusalToOpen } from './permission.js'
import { makeEngine } from './queue/engine.js'
import { Recalls } from './recalls.js'
import { Closings } from './sessions/closings.js'
import { Departures } from './sessions/departures.js'
import { Directory, type SessionObserver } from './sessions/directory.js'
import { Enrolment } from './sessions/enrolment.js'
import { Grants } from './sessions/grants.js'
import { Ledger } from './sessions/ledger.js'
import { Operator } from './sessions/operator.js'
import { Patiences } from './sessions/patience.js'
import { Requests } from './sessions/requests.js'
import type { Request } from './sessions/rows.js'
import { Scheduler } from './sessions/scheduler.js'
import { Views } from './sessions/views.js'
import { Waiting } from './sessions/waiting.js'
import { Settings } from './settings.js'
import { type StateRecord, Store } from './store.js'
import { Tokens } from './tokens.js'
import { WorkLimit } from './work.js'
import { Workflows } from './workflows/workflows.js'

/** Listing this many recalls or waits in the answer to a renewal takes one unit of an entry's work limit. */
const LISTED_PER_UNIT = 16

export interface Notice {
  client: string
  event: LeaseEvent | CallEvent
}

/** The replicated state. Given the same entries, every replica makes the same changes and the same notices. */
export class Machine {
  readonly store = new Store()
  readonly settings = new Settings(this.store)
  readonly memory = new MemoryBudget(this.store, this.settings)
  readonly tokens = new Tokens(this.store)
  readonly views: Views
  readonly deputy: Deputy
  readonly mail: Mail
  readonly workflows: Workflows
  private readonly counters = new Counters(this.store)
  private readonly work = new WorkLimit(this.settings)
  private readonly cleanups = new Cleanups(this.store, this.counters, this.work)
  private readonly deferred = new DeferredBatches(this.store, this.counters)
  private readonly leaseEndings = this.cleanups.define<{ expired: boolean }>('lease', (id, { expired }) =>
    this.cleanUpLease(this.leaseWith(Number(id)), expired),
  )
  private readonly leases: Leases
  private readonly directory: Directory
  private readonly recalls: Recalls
  private readonly ledger: Ledger
  private readonly patiences: Patiences
  private readonly waiting: Waiting
  private readonly grants: Grants
  private readonly scheduler: Scheduler
  private readonly requests: Requests
  private readonly operations: Operations
  private readonly batches: Batches
  private readonly calls: Calls
  private readonly departures: Departures
  private readonly enrolment: Enrolment
  private notices: Notice[] = []
  private now = 0

  /** For a large state, give it no records: pass them to `store.load` as they come, and then step through `restore`. */
  constructor(records?: Iterable<StateRecord>) {
    const { store, counters, settings, memory, tokens, work, cleanups, deferred } = this
    const leases = (this.leases = new Leases(this.store, counters, memory))
    const directory = (this.directory = new Directory(this.store, settings, work))
    const recalls = (this.recalls = new Recalls(
      this.store,
      (lease, recall) => this.announceRecall(lease, recall),
      (key) => this.grants.onRecallSettled(key),
    ))
    const ledger = (this.ledger = new Ledger(
      this.store,
      (request) => this.requests.restore(request),
      requestSizing(directory),
    ))
    this.patiences = new Patiences(counters, directory, ledger)
    const waiting = (this.waiting = new Waiting(counters, directory, ledger, this.patiences, settings, work))
    const grants = (this.grants = new Grants(counters, directory, ledger, this.leases, recalls, work))
    this.scheduler = new Scheduler({
      ...{ directory, waiting, grants, leases, work, cleanups, patiences: this.patiences },
      announce: (grant) => this.announce(grant),
      dropIfAbandoned: (wait) =>
        cleanups.size > 0 && (this.dropIfEnded(wait) || departures.endIfLeft(wait) || closings.dropIfClosed(wait)),
    })
    const goesByFence = (lease: number, fence: number): boolean => this.deputy.hasGrant(lease, fence)
    this.requests = new Requests(
      counters,
      directory,
      ledger,
      waiting,
      grants,
      this.scheduler,
      recalls,
      settings,
      work,
      memory,
      goesByFence,
    )
    const { scheduler, requests } = this
    const departures = (this.departures = new Departures(cleanups, counters, directory, requests, grants))
    const enrolment = (this.enrolment = new Enrolment(store, counters, directory, departures, settings, recalls))
    const closings = new Closings({
      ...{ cleanups, counters, directory, requests, grants, enrolment },
      closeChannels: (session, error) => mail.channels.close(session, error),
    })
    const operator = new Operator(directory, waiting, grants, closings, settings)
    const core = { store, counters, settings, memory, work, cleanups, tokens, leases, recalls }
    const parts = { ...core, directory, ledger, scheduler, requests, enrolment }
    const engine = makeEngine(core, (lease, seq) => this.announceAdmitted(lease, [seq]))
    const mail: Mail = (this.mail = new Mail(store, engine, parts))
    const announce = (inbox: string): void => engine.queues.observer?.(inbox)
    const workflows = (this.workflows = new Workflows({ ...core, requests, announce }))
    const operations = (this.operations = new Operations({ ...parts, operator, mail, workflows }))
    const tell = this.tell.bind(this)
    const setWall = (wall: number | undefined): void => workflows.setTime(this.now, wall)
    this.batches = new Batches({ ...core, operations, deferred, setWall, tell })
    const deputy = (this.deputy = new Deputy({ ...parts, operations, tell }))
    departures.onAborted = (request) => deputy.onAborted(request)
    const endLease = (lease: Lease): void => this.closeLease(lease)
    this.calls = new Calls({ ...parts, operations, deputy, endLease })
    this.views = new Views(directory, waiting, (session) => mail.channels.qualitiesIn(session))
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
    yield* this.waiting.fileRestored()
    yield* this.scheduler.restore()
    yield* this.mail.restore()
  }

  /** The log time at which something expires, or Infinity. It is 0 while earlier entries have left work for the next. */
  get nextDue(): number {
    const { leases, patiences, grants, calls, mail, workflows } = this
    if (this.scheduler.hasBacklog || this.cleanups.size > 0 || this.batches.hasDeferred) return 0
    return Math.min(leases.nextDue, patiences.nextDue, grants.nextDue, calls.nextDue, mail.nextDue, workflows.nextDue)
  }

  /** Applies one log entry: first what is due by its stamp or left from earlier entries, and then its commands. */
  apply(stamp: number, commands: Command[]): Notice[] {
    this.setTime(stamp)
    const hasStepsLeft = this.workflows.dispatch.beginEntry()
    this.work.beginPhase()
    if (this.nextDue <= stamp) this.catchUp()
    else if (hasStepsLeft) this.settle()
    this.work.beginPhase()
    for (const command of commands) this.execute(command)
    this.deputy.confirm()
    this.store.meter.finishEntry()
    return this.notices.splice(0)
  }

  get counts(): Record<'sessions' | 'leases' | 'waiters' | 'lastFence', number> {
    const { directory, leases, waiting, counters } = this
    return { sessions: directory.size, leases: leases.size, waiters: waiting.size, lastFence: counters.last('fence') }
  }

  get receiptCount(): number {
    return this.calls.receiptCount
  }

  /**
   * Makes a copy of one cluster's state fit to found another at log time `stamp`. The old clients cannot reach the new
   * cluster, so nothing may be granted to them. They may have renewed since, so each lease gets its whole TTL again.
   * Like any new cluster, it starts at the newest version.
   */
  disown(stamp: number, fenceAbove: number): void {
    this.setTime(stamp)
    this.work.beginPhase(Infinity)
    this.cleanups.resume()
    this.counters.raise('fence', fenceAbove)
    this.memory.heaps.forget()
    this.calls.disown()
    this.workflows.crew.disown()
    this.tokens.removeAll(({ kind }) => kind === 'node')
    for (const lease of this.leases.all()) {
      this.requests.withdrawWaitsOf(lease.id)
      this.deferred.remove(lease.id)
      Array.from(this.mail.engine.admissions.endLease(lease.id))
      this.leases.renew(lease, lease.next, stamp)
    }
    this.settle()
    this.operations.answer(undefined, undefined, { type: 'upgrade', version: CLUSTER_VERSION }, 0, stamp)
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

  observe(observer: SessionObserver): void {
    this.directory.observer = observer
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
    this.patiences.expire(now, work.allowance)
    this.mail.expire(now)
    this.workflows.expire()
    work.beginPhase()
    this.cleanups.resume()
    work.beginPhase()
    this.settle()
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
      return this.work.isOverrun ? undefined : this.tell(client, this.calls.execute(command, this.now))
    }
    if (command.type === 'open') {
      const { tokens, leases, settings, memory } = this
      const error = refusalToOpen({ tokens, leases, settings, memory }, command.token, command.ttl)
      if (error) return this.tell(client, { type: 'not-opened', error })
      return this.tell(client, { type: 'opened', lease: this.leases.open(command, this.now).id, tag: command.tag })
    }
    const lease = this.leases.of(client, command.lease)
    if (!lease) return this.tell(client, { type: 'ended', lease: command.lease })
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
        return unreadable(command)
    }
  }

  private renew(lease: Lease, { ack, tag, resync, standby }: Extract<Command, { type: 'renew' }>): void {
    // The answer lists every recall. An entry that is out of time leaves a long list to the client's next renewal.
    const units = Math.floor((this.recalls.countOf(lease.id) + (resync?.length ?? 0)) / LISTED_PER_UNIT)
    if (this.work.isOverrun && units > this.work.allowance) return
    this.work.spend(units)
    this.leases.renew(lease, ack, this.now)
    const recalls = this.recalls.of(lease.id)
    this.tell(lease.client, {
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
    const { admissions } = this.mail.engine
    const admitted = seqs.filter(
      (seq) => seq < lease.next && !admissions.isOutside(lease.id, seq) && !this.ledger.get(lease.id, seq),
    )
    if (admitted.length > 0) this.announceAdmitted(lease.id, admitted)
  }

  private closeLease(lease: Lease): void {
    this.work.beginCleanup()
    this.endLease(lease, false)
    this.settle()
  }

  private endLease(lease: Lease, expired: boolean): void {
    this.leases.end(lease)
    this.deferred.remove(lease.id)
    this.leaseEndings.start(String(lease.id), { expired })
  }

  private *cleanUpLease(lease: Lease, expired: boolean): Generator<undefined, undefined> {
    yield* this.mail.endLease(lease.id, expired)
    yield* this.workflows.crew.endLease(lease.id)
    for (let request; (request = this.ledger.firstOf(lease.id)); yield) {
      // An owned grant outlives its lease, but not its participant, whose own cleanup may not have reached it yet.
      if (this.cleanups.size > 0) this.departures.endIfLeft(request)
      if (this.ledger.get(lease.id, request.seq)) this.requests.abandon(request)
    }
    yield* this.enrolment.endLease(lease.id)
    yield* this.recalls.endLease(lease.id)
    yield* this.deputy.endLease(lease.id)
    this.leases.remove(lease)
    this.tell(lease.client, { type: 'ended', lease: lease.id })
  }

  /** Withdraws a wait whose lease has ended, if the lease's cleanup has yet to reach it. */
  private dropIfEnded(request: Request): boolean {
    const hasEnded = this.leases.get(request.lease)?.ended === true
    if (hasEnded) this.requests.abandon(request)
    return hasEnded
  }

  private settle(): void {
    this.operations.settle(this.now)
  }

  private announce(grant: Request): void {
    const { lease, seq, fence, state } = grant
    if (isTicket(lease)) return void this.workflows.parts.holds.news.push(lease)
    this.deputy.onGranted(grant, this.now)
    this.tell(this.leaseWith(lease).client, { type: 'granted', lease, request: seq, fence, done: state === 'done' })
  }

  private announceAdmitted(lease: number, requests: number[]): void {
    const last = this.notices.at(-1)?.event
    if (last?.type === 'admitted' && last.lease === lease) last.requests.push(...requests)
    else this.tell(this.leaseWith(lease).client, { type: 'admitted', lease, requests })
  }

  private announceRecall(id: number, recall: Recall): void {
    if (isTicket(id)) return void this.workflows.parts.holds.news.push(id)
    const lease = this.leaseWith(id)
    this.deputy.onRecalled(lease, recall, this.now)
    this.tell(lease.client, { type: 'recalled', lease: id, recall })
  }

  private leaseWith(id: number): Lease {
    return present(this.leases.get(id), 'the lease')
  }

  private tell(client: string, event: Notice['event']): void {
    this.notices.push({ client, event })
  }
}
