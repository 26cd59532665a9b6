import { PetrelError } from '../api/errors.js'
import type { Limits } from '../api/limits.js'
import type { Recoveries } from '../api/views/cluster.js'
import type { Clock } from '../base/clock.js'
import type { ClientEvent } from '../machine/machine.js'
import type { Logger, Relay } from '../replica/interfaces.js'
import { Authenticator } from './authenticator.js'
import { ChangeChecks } from './change-checks.js'
import { ClientMemory } from './client-memory.js'
import { type Addresses, ClusterView } from './cluster-view.js'
import { Commands } from './commands.js'
import { type DefinitionCompiler, Definitions } from './definitions.js'
import type { ClusterChange, Frontend } from './frontend.js'
import { History } from './history/history.js'
import type { HistoryStore } from './history/store.js'
import { BestEffortRouter } from './messaging/best-effort-router.js'
import { QueryHandler } from './query-handler.js'
import { ScheduleQueries } from './schedules/schedule-queries.js'
import type { NodeReplica } from './state-machine.js'
import { Subscriptions } from './subscriptions.js'

/** The estimated heap that one connection takes, together with the standby connection of the same client. */
const CONNECTION_BYTES = 8192

export interface ClientServiceOptions {
  cluster: string
  replica: NodeReplica
  compiler: DefinitionCompiler
  relay: Relay
  logger: Logger
  clock: Clock
  /** The most memory to hold for clients outside the replicated state. The default is no bound. */
  clientMemoryBytes?: number
  /** Lists, by name, the members that are no longer at the addresses with which they joined. */
  addresses?: Map<string, Partial<Addresses>>
  tokensRequired?: boolean
  /** Returns milliseconds since 1970, for the histories of runs. Without it, histories are dated by log time. */
  wallClock?: () => number
  /** Where this node records its history. A node without one can answer only with what other members have. */
  historyStore?: HistoryStore
  recoveries?: () => Recoveries | undefined
}

/**
 * Everything that a node does for its clients, whatever their transport. Any number of front ends attach to the service.
 * They call its parts to serve requests, and the service passes them the results of each entry that the replica applies.
 * The service holds no state that a client would miss after moving to another node.
 */
export class ClientService {
  readonly replica: NodeReplica
  readonly view: ClusterView
  readonly authenticator: Authenticator
  readonly commands: Commands
  readonly definitions: Definitions
  readonly changeChecks: ChangeChecks
  readonly queryHandler: QueryHandler
  readonly subscriptions: Subscriptions
  readonly bestEffortRouter: BestEffortRouter
  readonly memory: ClientMemory
  readonly history: History
  private readonly frontends: Frontend[] = []
  /** The count of revocations and the limits at the time when the front ends were last told of a change. */
  private announced: { revocations: number; limits: Limits; version: number }

  constructor(options: ClientServiceOptions) {
    const { replica, cluster, clock, logger, tokensRequired = false, clientMemoryBytes = Infinity } = options
    this.replica = replica
    this.memory = new ClientMemory(clientMemoryBytes, clock, logger)
    this.view = new ClusterView(replica, cluster, options.addresses, options.recoveries)
    this.authenticator = new Authenticator(replica, cluster, tokensRequired)
    this.commands = new Commands(replica, options.wallClock)
    this.definitions = new Definitions(options.compiler, {
      current: () => replica.machine.settings.version,
      catchUp: () => this.confirmVersion(),
    })
    this.changeChecks = new ChangeChecks(replica, options.compiler)
    const wallClock = options.wallClock ?? (() => replica.machine.time ?? 0)
    const schedules = new ScheduleQueries(replica, clock, wallClock)
    this.history = new History(replica, options.historyStore, clock, wallClock)
    this.queryHandler = new QueryHandler(
      replica,
      this.view,
      this.definitions,
      this.changeChecks,
      schedules,
      this.history,
    )
    this.subscriptions = new Subscriptions(replica, this.memory, logger, (error) => {
      for (const frontend of this.frontends) frontend.onSubscriptionsLost?.(error)
    })
    this.bestEffortRouter = new BestEffortRouter(replica, this.subscriptions.inboxes, options.relay)
    const { limits, version } = replica.machine.settings
    this.announced = { revocations: 0, limits, version }
    replica.listener = {
      hasClients: () => this.hasClients(),
      onApplied: (events) => this.onApplied(events),
      onResync: () => this.onResync(),
    }
  }

  attach(frontend: Frontend): void {
    this.frontends.push(frontend)
  }

  /** How many connections the clients of all front ends are using. */
  get clientCount(): number {
    let count = 0
    for (const frontend of this.frontends) count += frontend.clientCount
    return count
  }

  /** How many clients this node takes: as many as the cluster's limit allows and its heap has room for. */
  get connectionLimit(): number {
    const { connections } = this.replica.machine.settings.limits
    return Math.min(connections, Math.floor(this.memory.budget / CONNECTION_BYTES))
  }

  private hasClients(): boolean {
    for (const frontend of this.frontends) if (frontend.hasClients()) return true
    return false
  }

  private onApplied(events: ClientEvent[]): void {
    this.history.onApplied()
    this.subscriptions.publishBeforeReplies()
    for (const { client, event } of events) for (const frontend of this.frontends) frontend.onEvent(client, event)
    this.subscriptions.publishAfterReplies()
    const { tokens, settings } = this.replica.machine
    if (settings.limits !== this.announced.limits || settings.version !== this.announced.version)
      this.announce('limits')
    else if (tokens.revocations !== this.announced.revocations) this.announce('revocation')
  }

  private onResync(): void {
    this.subscriptions.resync()
    this.announce('resync')
  }

  private announce(change: ClusterChange): void {
    const { tokens, settings } = this.replica.machine
    this.announced = { revocations: tokens.revocations, limits: settings.limits, version: settings.version }
    for (const frontend of this.frontends) frontend.onClusterChange(change)
  }

  /** Resolves once this node has applied any upgrade that was committed before the call. */
  private confirmVersion(): Promise<void> {
    return new Promise((resolve, reject) =>
      this.replica.read((isCurrent) => {
        if (isCurrent) resolve()
        else reject(new PetrelError('UNAVAILABLE', 'no majority of the cluster confirmed its version'))
      }),
    )
  }
}
