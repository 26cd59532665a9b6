import type { MemberId } from '../../src/raft/types.js'
import type { Network, NetworkListener, PeerMessage } from '../../src/replica/ports.js'
import type { SimProcess } from './time.js'

export interface Packet {
  from: MemberId
  to: MemberId
  message: PeerMessage
}

const LATENCY_MS = 0.25
const LINK_EVENT_MS = 5

/** The links between simulated nodes. */
export class SimNetwork {
  /** The chance that a batch is lost, the chance that it is repeated, and the most by which it is delayed. */
  noise = { loss: 0, repeats: 0, delayMs: 0 }
  private readonly filters = new Set<(packet: Packet) => boolean>()
  private readonly hosts = new Map<MemberId, { process: SimProcess; listener: NetworkListener }>()

  constructor(private readonly random: () => number) {}

  attach(id: MemberId, process: SimProcess): Network {
    return {
      listen: (listener) => {
        for (const [peer, host] of this.hosts) {
          host.process.input(LINK_EVENT_MS, () => host.listener.linkOpened(id))
          process.input(LINK_EVENT_MS, () => listener.linkOpened(peer))
        }
        this.hosts.set(id, { process, listener })
      },
      setMembers: () => undefined,
      send: (to, messages) => this.send(id, to, messages),
    }
  }

  /** The operating system closes a dead process's sockets. */
  detach(id: MemberId): void {
    this.hosts.delete(id)
    for (const peer of this.hosts.keys()) this.closeLink(peer, id)
  }

  closeLink(at: MemberId, peer: MemberId): void {
    const host = this.hosts.get(at)
    host?.process.input(LINK_EVENT_MS, () => host.listener.linkClosed(peer))
  }

  /** Drops what matches, until the returned function is called. It also gives back what was dropped. */
  drop(matches: (packet: Packet) => boolean): () => Packet[] {
    const dropped: Packet[] = []
    const filter = (packet: Packet): boolean => matches(packet) && dropped.push(structuredClone(packet)) > 0
    this.filters.add(filter)
    return () => {
      this.filters.delete(filter)
      return dropped
    }
  }

  isolate(id: MemberId): () => Packet[] {
    return this.drop(({ from, to }) => from === id || to === id)
  }

  heal(): void {
    this.filters.clear()
    this.noise = { loss: 0, repeats: 0, delayMs: 0 }
  }

  /** Delivers packets past every filter. */
  inject(packets: Packet[]): void {
    for (const { from, to, message } of packets) this.deliver(from, to, JSON.stringify([message]))
  }

  private send(from: MemberId, to: MemberId, messages: PeerMessage[]): void {
    const passed = messages.filter((message) => ![...this.filters].some((drops) => drops({ from, to, message })))
    if (passed.length === 0 || this.random() < this.noise.loss) return
    const text = JSON.stringify(passed)
    this.deliver(from, to, text)
    if (this.random() < this.noise.repeats) this.deliver(from, to, text)
  }

  private deliver(from: MemberId, to: MemberId, text: string): void {
    const host = this.hosts.get(to)
    const delay = LATENCY_MS + this.random() * this.noise.delayMs
    host?.process.input(delay, () => host.listener.received(from, JSON.parse(text) as PeerMessage[]))
  }
}
