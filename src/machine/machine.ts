import type { Command } from '../api/commands.js'
import { throwUnknownType } from '../api/operations.js'
import { CLUSTER_VERSION } from '../api/versions.js'
import { Batches } from './core/batches.js'
import type { ClientEvent } from './core/client-events.js'
import { createCore } from './core/core.js'
import type { Steps } from './core/module.js'
import { Modules } from './modules.js'
import type { SessionTable } from './sessions/session-table.js'
import type { SessionUpdater } from './sessions/updates/updater.js'
import { type StateRecord, Store } from './store.js'

export type { ClientEvent }

/**
 * The replicated state machine. It is synchronous and pure: given the same log entries, every replica makes the same
 * changes and emits the same events. The features are in the modules that modules.ts lists.
 */
export class Machine {
  readonly store = new Store()
  private readonly core = createCore(this.store)
  private readonly modules = new Modules(this.core)
  private readonly batches = new Batches({
    ...this.core,
    operations: this.modules.operations,
    setWall: (wall) => this.modules.setWall(wall),
  })

  // Code outside the machine reads the state through these.
  readonly settings = this.core.settings
  readonly memory = this.core.memory
  readonly calendar = this.core.calendar
  readonly tokens = this.core.tokens
  readonly views = this.modules.sessions.views
  readonly sessionUpdates: Pick<SessionUpdater, 'preview'> = this.modules.sessions.updater
  readonly sessionTable: Pick<SessionTable, 'get' | 'protocols'> = this.modules.sessions.sessionTable
  readonly messaging = this.modules.messaging
  readonly workflows = this.modules.workflows
  readonly schedules = this.modules.schedules
  readonly httpRequests = this.modules.httpRequests

  /** For a large state, give no records here. Pass them to `store.load` as they come, and then step through `restore`. */
  constructor(records?: Iterable<StateRecord>) {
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
  *restore(): Steps {
    yield* this.store.restore()
    yield* this.modules.restore()
  }

  /** The log time at which something expires, or Infinity. It is 0 while earlier entries have left work for the next. */
  get nextDue(): number {
    return this.core.cleanups.size > 0 || this.batches.hasDeferred ? 0 : this.modules.nextDue
  }

  /**
   * Applies one log entry, whose log time is `stamp`. First comes whatever is due by then or is left from earlier
   * entries, and then come the entry's commands.
   */
  apply(stamp: number, commands: Command[]): ClientEvent[] {
    const { modules } = this
    const { work, events } = this.core
    modules.setTime(stamp)
    // The leader puts a correction of the calendar first in an entry, and it also dates what the entry's timers do.
    if (commands[0]?.type === 'report-time') this.calendar.setFromLeader(commands[0].wall)
    const hasStepsLeft = this.workflows.dispatcher.beginEntry()
    work.beginPhase()
    if (this.nextDue <= stamp || modules.sessions.sessionTable.returnTimers.hasDue(stamp)) {
      modules.expire(stamp)
      work.beginPhase()
      this.batches.resume(stamp)
    } else if (hasStepsLeft) modules.settle(stamp)
    work.beginPhase()
    for (const command of commands) this.execute(command, stamp)
    this.httpRequests.confirm()
    this.store.meter.finishEntry()
    return events.take()
  }

  /**
   * The log time of the latest entry, from which views work out how long a wait for a rate will last. It is not part of
   * the stored state, so after a restore it is undefined until it is set or an entry is applied.
   */
  get time(): number | undefined {
    return this.modules.sessions.sessionTable.now
  }

  set time(stamp: number | undefined) {
    this.modules.sessions.sessionTable.now = stamp
  }

  get counts(): Record<'sessions' | 'leases' | 'waiters' | 'lastFence', number> {
    const { sessionTable, waitQueues } = this.modules.sessions
    return {
      sessions: sessionTable.size,
      leases: this.core.leases.size,
      waiters: waitQueues.size,
      lastFence: this.core.counters.last('fence'),
    }
  }

  get receiptCount(): number {
    return this.modules.httpCalls.receiptCount
  }

  /**
   * Prepares a copy of one cluster's state to found another at log time `stamp`. The old clients cannot reach the new
   * cluster, so nothing may be granted to them. They may have renewed since the copy was made, so each lease gets its
   * whole TTL again. Like any new cluster, this one starts at the newest version.
   */
  resetForNewCluster(stamp: number, fenceAbove: number): void {
    const { modules } = this
    const { work, cleanups, counters, leases, deferred } = this.core
    modules.setTime(stamp)
    work.beginPhase(Infinity)
    cleanups.resume()
    counters.raise('fence', fenceAbove)
    this.memory.heaps.forget()
    modules.resetForNewCluster()
    this.tokens.removeAll(({ kind }) => kind === 'node')
    for (const lease of leases.all()) {
      modules.withdrawWaits(lease.id)
      deferred.remove(lease.id)
      leases.renew(lease, lease.next, stamp)
    }
    modules.settle(stamp)
    modules.operations.execute(undefined, undefined, { type: 'upgrade', version: CLUSTER_VERSION }, 0, stamp)
  }

  /** Whether the lease is this client's. */
  hasLease(client: string, id: number): boolean {
    return this.core.leases.of(client, id) !== undefined
  }

  /**
   * Renews a lease outside the log, and returns whether a `renew` command would have done so. Only the test kit may call
   * this: its one node skips the renewals that a live client would have sent until `stamp`.
   */
  renewUnlogged(id: number, stamp: number): boolean {
    const lease = this.core.leases.get(id)
    if (!lease || lease.ended || this.isLeaseRevoked(id)) return false
    this.core.leases.renew(lease, 0, stamp)
    return true
  }

  /** Whether the lease was opened with a token that has since been revoked. Such a lease is left to run out. */
  isLeaseRevoked(id: number): boolean {
    const token = this.core.leases.get(id)?.token ?? null
    return token !== null && !this.tokens.get(token)
  }

  private execute(command: Command, now: number): void {
    const { client, version = 1 } = command
    const { leases, work, events } = this.core
    const { leaseCommands, httpCalls } = this.modules
    if (version > CLUSTER_VERSION)
      throw new Error(`the log holds a command of version ${version}, so upgrade this node`)
    if (command.type === 'report-heap') return this.memory.heaps.apply(command)
    if (command.type === 'record-member-change') return this.core.activities.memberChanged(command)
    this.modules.setWall(command.wall)
    this.memory.update()
    if (command.type === 'advance-schedules') {
      this.schedules.ticks.advance(command)
      return this.modules.settle(now)
    }
    if (command.type === 'report-time') {
      this.calendar.setFromLeader(command.wall)
      this.workflows.applyTimeReport(command.wall)
      return this.modules.settle(now)
    }
    // An entry that is out of time may drop a call, because the node that sent it repeats it until it is answered.
    if (command.type === 'call')
      return work.isOverrun ? undefined : events.emit(client, httpCalls.execute(command, now))
    if (command.type === 'open') return leaseCommands.open(command, now)
    const lease = leases.of(client, command.lease)
    if (!lease) return events.emit(client, { type: 'ended', lease: command.lease })
    // The holder may not have heard that its token was revoked, so its lease is left to run out and is not ended early.
    if (this.isLeaseRevoked(lease.id)) return
    switch (command.type) {
      case 'renew':
        return leaseCommands.renew(lease, command, now)
      case 'close':
        return leaseCommands.close(lease, now)
      case 'batch':
        return this.batches.execute(lease, command, now)
      default:
        return throwUnknownType((command satisfies never as Command).type)
    }
  }
}
