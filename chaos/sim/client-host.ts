import { getOrAdd } from '../../src/base/collections.js'
import { callChains } from '../../src/client/async-context.js'
import type { Platform } from '../../src/client/platform.js'
import type { Socket, SocketEvents } from '../../src/client/connection/dial.js'
import type { Journal } from '../../src/client/workflows/journal.js'
import { SimProcess } from './event-loop.js'
import type { SimNode, SimContext } from './node.js'
import { JournalFolder } from './worker-journal.js'

/**
 * A pipe is one direction of a simulated TCP connection. Data arrives in order, and while the pipe is blocked the data
 * waits and is not lost.
 */
class Pipe {
  private readonly queue: (() => void)[] = []
  private overdue = 0

  constructor(
    private readonly receiver: SimProcess,
    private readonly delayMs: () => number,
    private readonly blocked: () => boolean,
  ) {}

  push(deliver: () => void): void {
    this.queue.push(deliver)
    this.carryOne()
  }

  retry(): void {
    for (; this.overdue > 0; this.overdue--) this.carryOne()
  }

  private carryOne(): void {
    this.receiver.input(this.delayMs(), () => (this.blocked() ? this.overdue++ : this.queue.shift()?.()))
  }
}

interface SimConnection {
  pipes: Pipe[]
  /** Tells both ends that the connection has closed. */
  reset: () => void
}

/** A simulated client process. It is the platform on which the real client library runs against simulated nodes. */
export class ClientHost implements Platform {
  readonly clock: SimProcess
  readonly callChains = callChains
  /** A frame for which this function returns true is silently dropped. */
  drops: (frame: { node: SimNode; toClient: boolean; text: string }) => boolean = () => false
  private readonly blocks = new Set<(node: SimNode, toClient: boolean) => boolean>()
  private readonly connections = new Set<SimConnection>()
  private keys = 0

  constructor(
    private readonly context: SimContext,
    private readonly nodes: SimNode[],
    readonly number: number,
    /** The workers' journals by path. All hosts share them, as if they shared one disk. */
    private readonly journals: Map<string, JournalFolder>,
  ) {
    this.clock = new SimProcess(context.eventLoop, context.clockRate())
  }

  newKey(): string {
    return `simulated-client-${this.number}-${++this.keys}`
  }

  openJournal(path: string): Promise<Journal> {
    return Promise.resolve(getOrAdd(this.journals, path, () => new JournalFolder(this.newKey())).open(this.clock))
  }

  crash(): void {
    this.clock.alive = false
    this.resetConnections()
  }

  resetConnections(): void {
    for (const { reset } of this.connections) reset()
  }

  /** Delays all matching traffic until the returned function is called. */
  block(matches: (node: SimNode, toClient: boolean) => boolean): () => void {
    this.blocks.add(matches)
    return () => {
      this.blocks.delete(matches)
      for (const { pipes } of this.connections) for (const pipe of pipes) pipe.retry()
    }
  }

  readonly dial = (endpoint: string, events: SocketEvents): Socket => {
    let open = true
    const node = this.nodes.find((candidate) => candidate.endpoint === endpoint && candidate.up)
    if (!node) {
      this.clock.input(this.context.latencyMs(), () => open && events.closed('nothing is listening'))
      return { send: () => undefined, close: () => (open = false) }
    }
    const { process, gateway, hangUps } = node.run
    const inward = this.pipe(process, node, false)
    const outward = this.pipe(this.clock, node, true)
    const toClient = (deliver: () => void): void => outward.push(() => open && deliver())
    const hangUp = (): void => toClient(() => events.closed('the connection closed'))
    const handler = gateway.accept({
      address: `10.0.0.${this.number}`,
      send: (text) => {
        if (process.alive && !this.drops({ node, toClient: true, text })) toClient(() => events.frame(text))
      },
      close: hangUp,
    })
    const closeAtNode = (): void => {
      hangUps.delete(hangUp)
      inward.push(() => {
        this.connections.delete(connection)
        handler.closed()
      })
    }
    const reset = (): void => {
      hangUp()
      closeAtNode()
    }
    const connection = { pipes: [inward, outward], reset }
    this.connections.add(connection)
    hangUps.add(hangUp)
    toClient(() => events.opened())
    return {
      send: (text) => {
        if (this.clock.alive && !this.drops({ node, toClient: false, text })) inward.push(() => handler.frame(text))
      },
      close: () => {
        open = false
        closeAtNode()
      },
    }
  }

  private pipe(receiver: SimProcess, node: SimNode, toClient: boolean): Pipe {
    const { network, prng, latencyMs } = this.context
    const blocked = (): boolean => this.blocks.size > 0 && [...this.blocks].some((matches) => matches(node, toClient))
    return new Pipe(receiver, () => latencyMs() + prng.next() * network.noise.delayMs, blocked)
  }
}
