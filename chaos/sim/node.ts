import { assertDefined } from '../../src/base/assert.js'
import { CorruptionError } from '../../src/base/corruption.js'
import { Gateway } from '../../src/frontends/websocket/gateway.js'
import { Machine, type ClientEvent } from '../../src/machine/machine.js'
import type { Member, MemberId, Membership } from '../../src/raft/types.js'
import type { DiskWrite, StoredState } from '../../src/replica/interfaces.js'
import { Replica, type ReplicaSettings } from '../../src/replica/replica.js'
import type { Evidence } from '../../src/replica/rollback/evidence.js'
import { ClientService } from '../../src/service/client-service.js'
import { saveHistoryFirst } from '../../src/service/history/checkpoint-gate.js'
import { DEFAULT_HISTORY, HistoryStore } from '../../src/service/history/store.js'
import { ScheduleTicker } from '../../src/service/schedules/ticker.js'
import { WallClockReporter } from '../../src/service/wall-clock-reporter.js'
import type { DefinitionCompiler } from '../../src/service/definitions.js'
import { MACHINE_TYPE, type NodeReplica } from '../../src/service/state-machine.js'
import { DefinitionChecker, prepareOther } from '../../src/spec/check/definition-checker.js'
import { prepareDefinition } from '../../src/spec/definition.js'
import { verifyDefinition } from '../../src/spec/verify.js'
import type { FolderMarker } from '../../src/storage/folder-status.js'
import type { Prng } from '../random.js'
import { SimDisk } from './disk.js'
import { SimProcess, type EventLoop } from './event-loop.js'
import type { Fate } from './fate.js'
import { SimHistoryFolder } from './history-files.js'
import type { SimNetwork } from './network.js'
import { SimIoError } from './storage-backend.js'
import { Violation } from './violation.js'

/** The events that a node reports, for the checks and the faults to act on. */
export interface NodeEvents {
  syncing(node: SimNode): void
  written(node: SimNode, write: DiskWrite): void
  applied(node: SimNode, notices: ClientEvent[]): void
  logged(node: SimNode, message: string): void
  /** The node is the leader, and is about to append this membership. */
  proposed(node: SimNode, membership: Membership): void
  started(node: SimNode): void
  /** The node has stopped because of damage or removal, and will never run again. */
  ended(node: SimNode): void
}

/** The simulated environment that all nodes and clients of one cluster share. */
export interface SimContext {
  eventLoop: EventLoop
  network: SimNetwork
  settings: ReplicaSettings
  prng: Prng
  events: NodeEvents
  latencyMs: () => number
  diskLatencyMs: (node: number) => number
  /** The fraction of syncs that are quick enough for a node to perform inline, blocking its thread. */
  quickSyncs: number
  clockRate: () => number
  wallClock: ((node: MemberId) => number) | undefined
}

/** The objects that belong to one process of a node, and are replaced at each restart. */
interface NodeIncarnation {
  process: SimProcess
  replica: NodeReplica
  service: ClientService
  gateway: Gateway
  evidence: Evidence
  /** Each of these functions tells one connected client that the node has died. */
  hangUps: Set<() => void>
}

/**
 * `diverge` sets the connection limit to this value, which no workload sets and no run reaches. The change alters the
 * state hash permanently, but no response to any client.
 */
const STRAY_LIMIT = 9973

/** The history is small, so that a run fills several segments. */
const SMALL_HISTORY = { ...DEFAULT_HISTORY, maxBytes: 2 * 1024 * 1024 }

const checker = new DefinitionChecker()

const compiler: DefinitionCompiler = {
  prepare: (query) => Promise.resolve(query).then(() => prepareOther(query) ?? prepareDefinition(query)),
  prepareProtocol: (query) => Promise.resolve().then(() => ({ definition: prepareDefinition(query), warnings: [] })),
  checkChange: (session, change) => Promise.resolve().then(() => checker.checkChange(session, change)),
  verify: (operation, version) => Promise.resolve().then(() => verifyDefinition(operation, version)),
}

/** A simulated node, which runs the real replica, gateway and storage code on a simulated clock, disk and network. */
export class SimNode {
  readonly disk: SimDisk
  readonly historyFolder = new SimHistoryFolder()
  readonly endpoint: string
  /** Every message that the node has logged, across all its restarts. */
  readonly log: string[] = []
  verdict: FolderMarker | undefined
  /** True if the node's state has differed from the other nodes' since its last start. */
  hasDiverged = false
  /** The time at which the node last responded to a leader. */
  answeredAt = -Infinity
  private lastRun: NodeIncarnation | undefined
  private starting: Promise<void> | undefined

  constructor(
    readonly id: MemberId,
    readonly name: string,
    state: StoredState,
    private readonly context: SimContext,
  ) {
    this.endpoint = addressesOf(name).endpoint
    this.disk = new SimDisk(id, state, {
      latencyMs: () => context.diskLatencyMs(id),
      isQuick: () => context.prng.chance(context.quickSyncs),
      syncing: () => context.events.syncing(this),
      written: (write) => context.events.written(this, write),
    })
  }

  get up(): boolean {
    return this.lastRun?.process.alive ?? false
  }

  get run(): NodeIncarnation {
    return assertDefined(this.lastRun, `a run of ${this.name}`)
  }

  get replica(): NodeReplica {
    return this.run.replica
  }

  /** Whether the node may stop because of damage, now or at its next start. */
  get isSuspect(): boolean {
    return this.disk.harmed || this.hasDiverged
  }

  /**
   * Whether the state still has the change that `diverge` made. Installing a snapshot removes the change, and so does a
   * restart before the next checkpoint.
   */
  get differs(): boolean {
    return this.replica.machine.settings.limits.connections === STRAY_LIMIT
  }

  /** Changes the node's state outside the log, in a way that no checksum can detect. */
  diverge(): void {
    this.hasDiverged = true
    this.replica.machine.settings.setLimits({ connections: STRAY_LIMIT })
  }

  end(verdict: FolderMarker): void {
    this.verdict = verdict
    this.stop(true)
    this.context.network.detach(this.id)
    this.hangUp()
    this.context.events.ended(this)
  }

  /** Kills the process and closes its sockets. Its unsynced writes stay in the page cache. */
  kill(): void {
    this.stop(false)
  }

  /** Cuts the host's power. With `silently`, peers and clients are not notified until the node is back. */
  crash(fateOf: () => Fate = () => 'lost', silently = false): void {
    this.stop(silently)
    this.disk.backend.cutPower(fateOf)
  }

  restart(): Promise<void> {
    this.crash()
    return this.start()
  }

  /**
   * Starts the node. Starting takes no simulated time, so the caller need not await it before running the simulation
   * on.
   */
  start(): Promise<void> {
    if (this.up || this.verdict) return Promise.resolve()
    return (this.starting ??= this.boot()
      .catch((error: unknown) =>
        error instanceof CorruptionError && this.disk.harmed
          ? this.stopAt(error)
          : this.fail('a node starts again after any crash', error),
      )
      .finally(() => (this.starting = undefined)))
  }

  private stop(silently: boolean): void {
    if (!this.up) return
    this.run.process.alive = false
    if (silently) return
    this.context.network.detach(this.id)
    this.hangUp()
  }

  private hangUp(): void {
    for (const hangUp of this.lastRun?.hangUps ?? []) hangUp()
    this.lastRun?.hangUps.clear()
  }

  private onFailure(error: unknown): void {
    if (error instanceof SimIoError) this.kill()
    else if (!(error instanceof CorruptionError)) this.fail('a node stops only when its disk fails', error)
    else if (this.isSuspect) this.stopAt(error)
    else this.fail('only a damaged node is taken out', error)
  }

  private stopAt({ message }: CorruptionError): void {
    this.record(`is damaged: ${message}`)
    this.end('damaged')
  }

  private record(message: string): void {
    this.log.push(message)
    this.context.events.logged(this, message)
  }

  /**
   * Wraps the log's `append` to report each membership proposal. The checks need the leader's state at that instant,
   * which no message or disk write shows.
   */
  private reportProposals({ raft }: NodeReplica): void {
    const append = raft.log.append.bind(raft.log)
    raft.log.append = (entry) => {
      if (entry.membership && raft.leaderState) this.context.events.proposed(this, entry.membership)
      append(entry)
    }
  }

  private fail(promise: string, error: unknown): void {
    const wrapped = Object.assign(new Violation(promise, `${this.name}: ${String(error)}`), { cause: error })
    this.context.eventLoop.fail(error instanceof Violation ? error : wrapped)
  }

  private async boot(): Promise<void> {
    const { id } = this
    const { eventLoop, settings, prng, events, clockRate } = this.context
    const process = new SimProcess(eventLoop, clockRate())
    const { stored, disk, evidence } = await this.disk.open(process, prng.next)
    this.hangUp()
    const network = this.context.network.attach(id, process)
    const record = (_fields: object, message: string): void => this.record(message)
    const logger = { info: record, warn: record }
    const onFailure = (error: unknown): void => this.onFailure(error)
    const onRemoved = (): void => this.end('removed')
    const historyStore = await HistoryStore.open({
      files: this.historyFolder.openIn(process),
      cluster: 'simulated',
      settings: SMALL_HISTORY,
      clock: process,
      wallClock: () => this.context.wallClock?.(id) ?? eventLoop.now,
      logger,
    })
    const parts = {
      clock: process,
      random: prng.next,
      disk: saveHistoryFirst(disk, historyStore),
      evidence,
      network,
      logger,
    }
    const machine = new Machine()
    machine.store.load(stored.records)
    const replica: NodeReplica = new Replica({
      id,
      stored,
      machine,
      machineType: MACHINE_TYPE,
      settings,
      onFailure,
      onRemoved,
      ...parts,
    })
    this.disk.started(stored)
    this.reportProposals(replica)
    const { relay } = network
    const wallClock = this.context.wallClock?.bind(null, id)
    const service = new ClientService({
      cluster: 'simulated',
      replica,
      compiler,
      relay,
      logger,
      clock: process,
      wallClock,
      historyStore,
    })
    new WallClockReporter(replica, process, wallClock ?? (() => this.context.eventLoop.now))
    new ScheduleTicker(replica, process, wallClock ?? (() => this.context.eventLoop.now))
    const gateway = new Gateway(service, process, logger)
    const served = assertDefined(replica.listener, "the service's listener")
    replica.listener = {
      ...served,
      onApplied: (notices) => {
        events.applied(this, notices)
        served.onApplied(notices)
      },
    }
    this.lastRun = { process, replica, service, gateway, evidence, hangUps: new Set() }
    this.hasDiverged = this.differs
    events.started(this)
  }
}

export function addressesOf(name: string): Pick<Member, 'endpoint' | 'peer'> {
  return { endpoint: `${name}:7401`, peer: `${name}:7402` }
}
