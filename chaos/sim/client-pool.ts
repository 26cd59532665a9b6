import { PetrelError } from '../../src/api/errors.js'
import type { SessionView } from '../../src/api/views/sessions.js'
import { assertDefined } from '../../src/base/assert.js'
import { connectOn, type ConnectOptions } from '../../src/client/connect.js'
import type { RecordChange } from '../../src/replica/interfaces.js'
import { GrantChecks } from './checks/grants.js'
import type { ClientHost } from './client-host.js'
import type { ClientPlan } from './client-plan.js'
import type { SimCluster } from './cluster.js'
import { addressesOf, type SimNode } from './node.js'
import type { Trace } from './trace.js'
import { SimUser } from './user.js'
import { check } from './violation.js'
import { WORKLOADS, type WorkloadName } from './workloads/index.js'
import type { Workload } from './workloads/workload.js'

/** A slot holds one client process at a time. When that process crashes or closes, a new one takes over the slot. */
export interface ClientSlot {
  readonly number: number
  /** The only node that this slot's clients may use, if they are pinned to one. */
  readonly pinnedTo: SimNode | undefined
  host: ClientHost
  user: SimUser | undefined
  busy: boolean
  /** The start time of the latest step that the cluster served for this slot. */
  servedSince: number
}

/**
 * Runs the simulated clients of one run through their workloads, and checks the sessions after each committed entry.
 */
export class ClientPool {
  /**
   * Lets a workload partition its client from all nodes. The nemesis sets this function if the plan allows that fault.
   */
  cutOff: ((host: ClientHost, until: () => boolean) => boolean) | undefined
  readonly clientSlots: ClientSlot[]
  /** For each workload, the start time of the latest step that the cluster served. */
  readonly servedSince = new Map<WorkloadName, number>()
  /** The clients that have begun to close. Their last calls may still take effect. */
  readonly closing = new Set<SimUser>()
  served = 0
  private readonly workloads: Map<string, Workload>
  readonly grants: GrantChecks
  private readonly created = new Set<string>()
  /** The sessions that have changed since the machine last had no deferred work. */
  private readonly unsettled = new Set<string>()
  private working = true

  constructor(
    private readonly cluster: SimCluster,
    private readonly plan: ClientPlan,
    private readonly trace: Trace,
  ) {
    const { prng, nodes, reference } = cluster
    this.workloads = new Map(
      Object.entries(WORKLOADS).map(([name, make]) => [
        name,
        make({ reference, users: plan.users, drift: cluster.drift, prng, wallClock: () => cluster.now }),
      ]),
    )
    for (const name of plan.workloads) this.servedSince.set(name, -1)
    this.grants = new GrantChecks((session, actions) => this.workloadOf(session).mayRunTogether(actions))
    cluster.on('committed', (_entry, changes) => this.checkChanges(changes))
    this.clientSlots = Array.from({ length: plan.users }, (_, number) => {
      // Some clients are pinned to one node, so that they keep using it when it is cut off or deposed.
      const pinnedTo = number > 0 && !plan.gentle && prng.chance(0.5) ? prng.pick(nodes) : undefined
      return { number, pinnedTo, host: cluster.newHost(), user: undefined, busy: false, servedSince: -1 }
    })
    for (const clientSlot of this.clientSlots) this.startClient(clientSlot)
  }

  /** Starts a new client process in a slot whose previous process has ended. */
  replace(clientSlot: ClientSlot): void {
    clientSlot.host = this.cluster.newHost()
    this.startClient(clientSlot)
  }

  /** Closes a client without waiting for it. */
  close(user: SimUser): void {
    this.closing.add(user)
    user.client.close().then(
      () => this.closing.delete(user),
      (error: unknown) => this.cluster.eventLoop.fail(error),
    )
  }

  /** Tells every task to end after its current step. */
  stop(): void {
    this.working = false
  }

  async cleanUp(): Promise<void> {
    for (const name of this.plan.workloads) await this.workloadOf(name).cleanUp?.(this.cluster)
  }

  checkEnd(): void {
    const left = this.plan.workloads.reduce((sum, name) => sum + (this.workloadOf(name).checkEnd?.() ?? 0), 0)
    const { messages: size, bytes } = this.cluster.reference.messaging.views.counts()
    check(
      size === left && (left > 0 || bytes === 0),
      'nothing is left behind',
      () => `${size} messages are stored, and ${left} are in queues`,
    )
  }

  private startClient(clientSlot: ClientSlot): void {
    const { host } = clientSlot
    clientSlot.user = undefined
    clientSlot.busy = true
    this.work(clientSlot).then(
      () => (clientSlot.busy &&= clientSlot.host !== host),
      (error: unknown) => this.cluster.eventLoop.fail(error),
    )
  }

  private async work(clientSlot: ClientSlot): Promise<void> {
    const { cluster, plan, trace, grants } = this
    const { prng } = cluster
    const { host, pinnedTo } = clientSlot
    const ttlMs = prng.pick(plan.ttlsMs)
    const options: ConnectOptions = {
      endpoints: prng.shuffled(pinnedTo ? [pinnedTo.name] : plan.names).map((name) => addressesOf(name).endpoint),
      discover: !pinnedTo && prng.chance(0.8),
      ttl: ttlMs,
      retryFor: plan.gentle ? 10_000 : prng.pick([300, 2000, 10_000]),
    }
    let client
    while (!client) {
      if (!this.working || clientSlot.host !== host) return
      client = await connectOn(host, options).catch(unlessUnavailable)
    }
    const user = new SimUser(clientSlot.number, host, client, {
      prng,
      trace,
      grants,
      restMs: plan.restMs,
      ttlMs,
      outages: !plan.gentle,
      cutOff: (until) => this.cutOff?.(host, until) ?? false,
      isStranded: () =>
        pinnedTo !== undefined && !cluster.membership.members.some(({ name }) => name === pinnedTo.name),
      fail: (error) => cluster.eventLoop.fail(error),
    })
    if (clientSlot.host !== host) return client.close()
    clientSlot.user = user
    const repeat = async (work: () => Promise<unknown>, restMs: number): Promise<void> => {
      while (this.working && clientSlot.user === user) {
        await work()
        await user.sleep(prng.next() * 2 * restMs)
      }
    }
    const task = (): Promise<void> => repeat(() => this.step(clientSlot, user, prng.pick(plan.workloads)), plan.restMs)
    // Each client also holds a lock of its own nearly all the time, so that the end of almost every lease is checked.
    const holdOwnLock = (): Promise<boolean> =>
      user.hold(`lock/${user.name}`, 'lock', user.client.lock(user.name), { forMs: plan.stormMs / 4 })
    await Promise.all([repeat(holdOwnLock, 50), ...Array.from({ length: prng.pick([1, 2]) }, task)])
  }

  private async step(clientSlot: ClientSlot, user: SimUser, name: WorkloadName): Promise<void> {
    const workload = assertDefined(this.workloads.get(name), 'the workload')
    for (const [session, protocol] of Object.entries(workload.protocols)) {
      if (this.created.has(session)) continue
      // INVALID is allowed because another client may have created the session meanwhile, and begun to close it.
      if (!(await user.call(`create ${session}`, user.client.createSession(session, protocol), ['INVALID'])).ok) return
      this.created.add(session)
    }
    const beganAt = this.cluster.now
    if (!(await workload.step(user))) return
    this.served++
    clientSlot.servedSince = Math.max(clientSlot.servedSince, beganAt)
    this.servedSince.set(name, Math.max(this.servedSince.get(name) ?? 0, beganAt))
  }

  private checkChanges(changes: RecordChange[]): void {
    const sessions = new Map<string, SessionView | undefined>()
    for (const [key, value] of changes) {
      if (!key.startsWith('session:')) continue
      const name = JSON.parse(key.slice('session:'.length)) as string
      sessions.set(name, value === null ? undefined : this.cluster.reference.views.describe(name))
    }
    this.grants.changed(sessions)
    for (const [name, view] of sessions) {
      if (view) this.workloadOf(name).checkSession?.(view)
      if (view) this.unsettled.add(name)
      else this.unsettled.delete(name)
    }
    this.checkSettled(sessions)
    for (const name of this.plan.workloads) this.workloadOf(name).checkEntry?.()
  }

  /**
   * Runs the checks that must wait until the machine has no deferred work. `described` has the sessions that the last
   * entry changed.
   */
  private checkSettled(described: Map<string, SessionView | undefined>): void {
    const { reference } = this.cluster
    // A `nextDue` of 0 means that the machine has deferred work, and wants the next entry at once.
    if (reference.nextDue === 0) return
    for (const name of this.unsettled)
      this.workloadOf(name).checkSettled?.(described.get(name) ?? reference.views.describe(name))
    this.unsettled.clear()
  }

  private workloadOf(session: string): Workload {
    // The rates that tasks use belong to the workload of workflows, although their sessions are named after the recipe.
    const name = session.startsWith('rate/workflow/') ? 'workflow' : session.split('/')[0]
    return assertDefined(this.workloads.get(name ?? ''), `the workload of ${session}`)
  }
}

function unlessUnavailable(error: unknown): undefined {
  if (error instanceof PetrelError && error.code === 'UNAVAILABLE') return undefined
  throw error
}
