import { present } from '../../src/base/assert.js'
import { Machine, type Notice } from '../../src/machine/machine.js'
import type { ProtocolReader } from '../../src/replica/desk.js'
import { Gateway } from '../../src/replica/gateway.js'
import type { DiskWrite, StoredState } from '../../src/replica/ports.js'
import { Replica, type ReplicaSettings } from '../../src/replica/replica.js'
import { compileDefinition, prepareDefinition } from '../../src/spec/definition.js'
import { SimDisk } from './disk.js'
import { DriveError, type Fate } from './drive.js'
import type { SimNetwork } from './network.js'
import type { Dice } from '../random.js'
import { SimProcess, type Timeline } from './time.js'
import { Violation } from './violation.js'

/** What a node does that checks and faults can follow. */
export interface NodeEvents {
  syncing(node: SimNode): void
  written(node: SimNode, write: DiskWrite): void
  applied(node: SimNode, notices: Notice[]): void
  logged(node: SimNode, message: string): void
}

export interface World {
  timeline: Timeline
  network: SimNetwork
  settings: ReplicaSettings
  dice: Dice
  events: NodeEvents
  latencyMs: () => number
  diskLatencyMs: (node: number) => number
  /** The share of syncs for which a node may stand still. */
  quickSyncs: number
  clockRate: () => number
}

interface Run {
  process: SimProcess
  replica: Replica
  gateway: Gateway
  /** Tells each connected client that the node has died. */
  hangUps: Set<() => void>
}

const protocols: ProtocolReader = {
  prepare: (query) => Promise.resolve(query).then(prepareDefinition),
  verify: (definition) => void compileDefinition(definition),
}

/** The real replica, gateway and storage, on a simulated clock, drive and network. */
export class SimNode {
  readonly disk: SimDisk
  readonly name: string
  readonly endpoint: string
  /** What it has logged, over all its runs. */
  readonly log: string[] = []
  private lastRun: Run | undefined
  private starting: Promise<void> | undefined

  constructor(
    readonly id: number,
    state: StoredState,
    private readonly world: World,
  ) {
    this.name = `n${id}`
    this.endpoint = endpointOf(id)
    this.disk = new SimDisk(id, state, {
      latencyMs: () => world.diskLatencyMs(id),
      isQuick: () => world.dice.chance(world.quickSyncs),
      syncing: () => world.events.syncing(this),
      written: (write) => world.events.written(this, write),
    })
  }

  get up(): boolean {
    return this.lastRun?.process.alive ?? false
  }

  get run(): Run {
    return present(this.lastRun, `a run of ${this.name}`)
  }

  get replica(): Replica {
    return this.run.replica
  }

  /** The process dies and its sockets close. What it wrote stays in the page cache. */
  kill(): void {
    this.stop(false)
  }

  /** The host dies. `silently`: its peers and clients hear nothing until it is back. */
  crash(fateOf: () => Fate = () => 'lost', silently = false): void {
    this.stop(silently)
    this.disk.drive.cutPower(fateOf)
  }

  restart(): Promise<void> {
    this.crash()
    return this.start()
  }

  /** Takes no simulated time, so there is no need to await it before time runs on. */
  start(): Promise<void> {
    if (this.up) return Promise.resolve()
    return (this.starting ??= this.boot()
      .catch((error: unknown) => this.fail('a node starts again after any crash', error))
      .finally(() => (this.starting = undefined)))
  }

  private stop(silently: boolean): void {
    if (!this.up) return
    this.run.process.alive = false
    if (silently) return
    this.world.network.detach(this.id)
    this.hangUp()
  }

  private hangUp(): void {
    for (const hangUp of this.lastRun?.hangUps ?? []) hangUp()
    this.lastRun?.hangUps.clear()
  }

  private fail(promise: string, error: unknown): void {
    const wrapped = Object.assign(new Violation(promise, `${this.name}: ${String(error)}`), { cause: error })
    this.world.timeline.fail(error instanceof Violation ? error : wrapped)
  }

  private async boot(): Promise<void> {
    const { id } = this
    const { timeline, settings, dice, events, clockRate } = this.world
    const process = new SimProcess(timeline, clockRate())
    const { stored, disk } = await this.disk.open(process)
    this.hangUp()
    const network = this.world.network.attach(id, process)
    const record = (_fields: object, message: string): void => {
      this.log.push(message)
      events.logged(this, message)
    }
    const logger = { info: record, warn: record }
    const onFailure = (error: unknown): void =>
      error instanceof DriveError ? this.kill() : this.fail('a node stops only when its disk fails', error)
    const parts = { clock: process, random: dice.next, disk, network, logger }
    const machine = new Machine()
    machine.store.load(stored.records)
    const replica = new Replica({ id, stored, machine, settings, onFailure, onRemoved: () => this.kill(), ...parts })
    const gateway = new Gateway({ cluster: 'simulated', replica, protocols, logger })
    const served = present(replica.listener, "the gateway's listener")
    replica.listener = {
      ...served,
      applied: (notices) => {
        events.applied(this, notices)
        served.applied(notices)
      },
    }
    this.lastRun = { process, replica, gateway, hangUps: new Set() }
  }
}

export function endpointOf(id: number): string {
  return `n${id}:7401`
}
