import { randomUUID } from 'node:crypto'
import type { Clock } from '../base/clock.js'
import { callChains } from '../client/async-context.js'
import type { Client } from '../client/client.js'
import type { Socket, SocketEvents } from '../client/connection/dial.js'
import { type KeeperThread, SharedLeaseTimes } from '../client/lease/keeper-link.js'
import type { Platform, VirtualTime } from '../client/platform.js'
import { loadOpenTelemetry } from '../client/tracing/load-api.js'
import type { Journal } from '../client/workflows/journal.js'
import type { Activity } from './activity.js'
import { type EventLoop, PollClock } from './event-loop.js'
import { explainRun } from './explain-run.js'
import type { Journals } from './memory-storage.js'
import type { TestNode } from './node.js'
import type { StuckCallWarning } from './stuck-call-warning.js'

/** What all the clients of one test cluster share. */
export interface ClusterParts {
  loop: EventLoop
  node: TestNode
  activity: Activity
  warning: StuckCallWarning
  journals: Journals
  date: () => number
}

/** The platform on which one real client runs against a test cluster. It stands for the client's process. */
export class ClientHost implements Platform {
  isAlive = true
  /** The client that runs on this host, once it has connected. */
  client: Client | undefined
  readonly clock: Clock
  readonly virtualTime: VirtualTime
  readonly callChains = callChains
  readonly loadOpenTelemetry = loadOpenTelemetry
  private readonly pollClock: PollClock
  private readonly sockets = new Set<Socket>()
  private readonly leases = new Map<number, SharedLeaseTimes>()

  constructor(
    private readonly parts: ClusterParts,
    private readonly name: string,
  ) {
    const { loop, activity, warning, date } = parts
    const ifAlive = (task: () => void) => () => void (this.isAlive && task())
    this.clock = {
      now: () => loop.now,
      soon: (task) => loop.soon(ifAlive(task)),
      after: (ms, task) => loop.after(ms, ifAlive(task)),
    }
    this.pollClock = new PollClock(this.clock)
    this.virtualTime = {
      pollClock: this.pollClock,
      date,
      runHandler: (handler) =>
        this.isAlive ? activity.runHandler(this, handler) : new Promise<never>(() => undefined),
      trackWait: (call, description, runId) =>
        activity.trackWait(warning.watch(call, `${description} (${name})`, () => this.explainWait(runId))),
    }
  }

  newKey(): string {
    return randomUUID()
  }

  defaultName(): string {
    return this.name
  }

  instanceDefaults(): { name: string; site: string } {
    return { name: this.name, site: 'main' }
  }

  openJournal(folder: string): Promise<Journal> {
    return Promise.resolve().then(() => this.parts.journals.open(folder, this))
  }

  /**
   * A real client that has not run for a while learns from its keeper thread that its lease was renewed meanwhile. The
   * host takes the place of that thread, so that the client accepts a jump of any length.
   */
  startKeeper(): KeeperThread {
    return {
      started: Promise.resolve(),
      post: ({ lease, memory }) => {
        this.leases.set(lease, new SharedLeaseTimes(memory))
        // A socket in this process loses nothing, so the client itself has received every recall.
        return { takeRecall: () => undefined, close: () => this.leases.delete(lease) }
      },
    }
  }

  /** Renews the client's lease on the node only, as of a time that the clock may not reach. */
  renewOnNode(at: number): void {
    for (const lease of this.leases.keys()) this.parts.node.renew(lease, at)
  }

  /** Gives the node and the client the effect of all the renewals that the clock has just jumped over. */
  onJump(): void {
    const { loop, node } = this.parts
    for (const [lease, sharedTimes] of this.leases) {
      if (node.renew(lease, loop.now)) sharedTimes.advance('keeperRenewedAt', loop.now)
    }
    if (this.sockets.size === 0) this.reconnectSoon()
  }

  /** Stops the client as if its process had been killed. The system closes its sockets, and nothing else is sent. */
  crash(): void {
    this.isAlive = false
    this.leases.clear()
    this.parts.activity.forget(this)
    for (const socket of this.sockets) socket.close()
  }

  readonly dial = (_endpoint: string, events: SocketEvents): Socket => {
    const { loop, node } = this.parts
    const toClient = (deliver: () => void): void => {
      node.noteChange()
      this.clock.soon(() => this.sockets.has(socket) && deliver())
    }
    const toNode = (deliver: () => void): void =>
      loop.input(() => {
        node.noteChange()
        deliver()
      })
    const handler = node.gateway.accept({
      address: '127.0.0.1',
      send: (text) => toClient(() => events.frame(text)),
      close: () => {
        toClient(() => events.closed('the connection closed'))
        this.reconnectSoon()
      },
    })
    const socket: Socket = {
      send: (text) => void (this.sockets.has(socket) && toNode(() => handler.frame(text))),
      close: () => void (this.sockets.delete(socket) && toNode(() => handler.closed())),
    }
    if (this.isAlive) this.sockets.add(socket)
    toClient(() => events.opened())
    return socket
  }

  private async explainWait(runId: string | undefined): Promise<string[]> {
    if (!this.isAlive) return [`${this.name} has crashed, so its calls never settle.`]
    return this.client && runId !== undefined ? explainRun(this.client, runId) : []
  }

  /** The node hangs up on a client whose token has been revoked, and the client must dial again to learn why. */
  private reconnectSoon(): void {
    this.clock.soon(() => this.pollClock.fireAll())
  }
}
