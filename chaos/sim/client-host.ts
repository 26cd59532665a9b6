import type { Platform } from '../../src/client/client.js'
import type { Socket, SocketEvents } from '../../src/client/dial.js'
import type { SimNode } from './node.js'
import { SimProcess, type Timeline } from './time.js'

const LATENCY_MS = 0.25

/** A process that runs the real client library against simulated nodes. */
export class ClientHost implements Platform {
  readonly clock: SimProcess
  /** Frames for which this holds are lost in silence. */
  drops: (frame: { node: SimNode; toClient: boolean; text: string }) => boolean = () => false
  private keys = 0

  constructor(
    timeline: Timeline,
    private readonly nodes: SimNode[],
    private readonly number: number,
  ) {
    this.clock = new SimProcess(timeline)
  }

  newKey(): string {
    return `simulated-client-${this.number}-${++this.keys}`
  }

  crash(): void {
    this.clock.alive = false
  }

  readonly dial = (endpoint: string, events: SocketEvents): Socket => {
    let open = true
    const toClient = (deliver: () => void): void => void this.clock.input(LATENCY_MS, () => open && deliver())
    const hangUp = (): void => toClient(() => events.closed('the connection closed'))
    const node = this.nodes.find((candidate) => candidate.endpoint === endpoint && candidate.up)
    if (!node) {
      toClient(() => events.closed('nothing is listening'))
      return { send: () => undefined, close: () => (open = false) }
    }
    const { process, gateway, hangUps } = node.run
    const handler = gateway.accept({
      address: `10.0.0.${this.number}`,
      send: (text) => this.drops({ node, toClient: true, text }) || toClient(() => events.frame(text)),
      close: hangUp,
    })
    hangUps.add(hangUp)
    toClient(() => events.opened())
    return {
      send: (text) =>
        this.drops({ node, toClient: false, text }) || process.input(LATENCY_MS, () => handler.frame(text)),
      close: () => {
        open = false
        hangUps.delete(hangUp)
        process.input(LATENCY_MS, () => handler.closed())
      },
    }
  }
}
