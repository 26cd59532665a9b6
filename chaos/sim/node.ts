import { Gateway, type ProtocolReader } from '../../src/replica/gateway.js'
import type { StoredState } from '../../src/replica/ports.js'
import { Replica, type ReplicaSettings } from '../../src/replica/replica.js'
import { compileDefinition, prepareDefinition } from '../../src/spec/definition.js'
import { Platter, SimDisk } from './disk.js'
import type { SimNetwork } from './network.js'
import { SimProcess, type Timeline } from './time.js'

export interface World {
  timeline: Timeline
  network: SimNetwork
  settings: ReplicaSettings
  random: () => number
  diskLatencyMs: (node: number) => number
  fail: (error: unknown) => void
}

interface Run {
  process: SimProcess
  disk: SimDisk
  replica: Replica
  gateway: Gateway
  /** Tells each connected client that the node has died. */
  hangUps: Set<() => void>
}

const protocols: ProtocolReader = {
  prepare: (query) => Promise.resolve(query).then(prepareDefinition),
  verify: (definition) => void compileDefinition(definition),
}

/** The real replica and gateway, on a simulated clock, disk and network. */
export class SimNode {
  readonly platter: Platter
  readonly endpoint: string
  /** What it has logged, over all its runs. */
  readonly log: string[] = []
  run: Run

  constructor(
    readonly id: number,
    state: StoredState,
    private readonly world: World,
  ) {
    this.endpoint = endpointOf(id)
    this.platter = new Platter(state)
    this.run = this.boot()
  }

  get up(): boolean {
    return this.run.process.alive
  }

  get replica(): Replica {
    return this.run.replica
  }

  /** A power cut. */
  crash(): void {
    if (!this.up) return
    this.run.process.alive = false
    this.world.network.detach(this.id)
    for (const hangUp of this.run.hangUps) hangUp()
  }

  restart(): void {
    this.crash()
    this.run = this.boot()
  }

  private boot(): Run {
    const { id, platter } = this
    const { timeline, settings, random, diskLatencyMs, fail: onFailure } = this.world
    const process = new SimProcess(timeline)
    const disk = new SimDisk(platter, process, () => diskLatencyMs(this.id))
    const network = this.world.network.attach(id, process)
    const record = (_fields: object, message: string): void => void this.log.push(message)
    const logger = { info: record, warn: record }
    const stored = platter.load()
    const replica = new Replica({ id, stored, settings, clock: process, random, disk, network, logger, onFailure })
    const gateway = new Gateway({ cluster: 'simulated', replica, protocols, logger })
    return { process, disk, replica, gateway, hangUps: new Set() }
  }
}

export function endpointOf(id: number): string {
  return `n${id}:7401`
}
