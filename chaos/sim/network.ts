import type { MemberId } from '../../src/raft/types.js'
import type { Network, NetworkListener, PeerMessage, Relay } from '../../src/replica/interfaces.js'
import type { Prng } from '../random.js'
import type { SimProcess } from './event-loop.js'
import { canLink, hasRemoved, introductionsOf, knows, type LinkEnd } from './peer-authorization.js'

export interface Packet {
  from: MemberId
  to: MemberId
  message: PeerMessage
}

interface Host extends LinkEnd {
  process: SimProcess
  listener?: NetworkListener
  onCast?: (text: string) => void
  /** True once the notice of this node's removal has been scheduled. */
  dismissed: boolean
  /** `linked` has the peers to which a link is open. `told` has the peers whose link the node has been notified of. */
  linked: Set<Host>
  told: Map<MemberId, Host>
  /** For each peer, the time at which the last batch sent to it arrives. */
  busyUntil: Map<MemberId, number>
}

const LINK_EVENT_MS = 5
/** A node learns of its removal when it next dials or probes a peer, which may take several attempts. */
const DISMISSAL_MS = { min: 25, max: 3000 }
/** A reordered message may be delayed long enough to arrive after its term has ended. */
const MAX_REORDER_DELAY_MS = 4000

/**
 * The noise levels of a healthy network. The first three are the probabilities that a batch is lost, duplicated, or
 * overtaken by later batches. `delayMs` is the maximum extra delay.
 */
const QUIET = { loss: 0, repeats: 0, strays: 0, delayMs: 0 }

export type Noise = keyof typeof QUIET

/** Simulates the links between nodes, with loss, duplication, reordering, delay and partitions. */
export class SimNetwork {
  readonly noise = { ...QUIET }
  /** This hook sees each message as it is sent, whether or not the message is delivered. */
  onSend: (packet: Packet) => void = () => undefined
  relayDelayMs = (): number => this.latencyMs() + this.prng.next() * this.noise.delayMs
  private readonly noises = new Set<{ kind: Noise; level: number }>()
  private readonly filters = new Set<(packet: Packet) => boolean>()
  private readonly closures = new Set<(a: MemberId, b: MemberId) => boolean>()
  private readonly hosts = new Map<MemberId, Host>()

  constructor(
    private readonly prng: Prng,
    private readonly now: () => number,
    private readonly latencyMs: () => number,
  ) {}

  attach(id: MemberId, process: SimProcess): Network & { relay: Relay } {
    const host: Host = {
      id,
      key: undefined,
      members: [],
      lastId: 0,
      process,
      dismissed: false,
      linked: new Set(),
      told: new Map(),
      busyUntil: new Map(),
    }
    this.hosts.set(id, host)
    return {
      listen: (listener) => (host.listener = listener),
      setMembers: (members, lastId) => {
        Object.assign(host, { members, lastId })
        host.key ??= members.find((member) => member.id === id)?.key
        this.updateLinks()
      },
      signMembershipProof: () => [...introductionsOf(host), host.key ?? ''],
      send: (to, messages) => void (process.alive && this.send(host, to, messages)),
      relay: {
        listen: (listener) => (host.onCast = listener),
        broadcast: (text) => void (process.alive && this.relay(host, text)),
      },
    }
  }

  /** Closes a node's links, as the operating system does when a process dies. */
  detach(id: MemberId): void {
    this.hosts.delete(id)
    this.updateLinks()
  }

  /** Adds noise until the returned function is called. Where noises of one kind overlap, the highest level applies. */
  addNoise(kind: Noise, level: number): () => void {
    const added = { kind, level }
    const update = (): void => {
      this.noise[kind] = Math.max(0, ...[...this.noises].map((one) => (one.kind === kind ? one.level : 0)))
    }
    this.noises.add(added)
    update()
    return () => {
      this.noises.delete(added)
      update()
    }
  }

  /** Silently drops the matching packets until the returned function is called. */
  cut(matches: (packet: Packet) => boolean): () => void {
    this.filters.add(matches)
    return () => this.filters.delete(matches)
  }

  /** Works like `cut`, but the returned function also returns the packets that were dropped. */
  drop(matches: (packet: Packet) => boolean): () => Packet[] {
    const dropped: Packet[] = []
    const repairLinks = this.cut((packet) => matches(packet) && dropped.push(structuredClone(packet)) > 0)
    return () => {
      repairLinks()
      return dropped
    }
  }

  isolate(id: MemberId): () => Packet[] {
    return this.drop(({ from, to }) => from === id || to === id)
  }

  /** Closes the matching links until the returned function is called. Unlike with `cut`, both ends are notified. */
  close(matches: (a: MemberId, b: MemberId) => boolean): () => void {
    this.closures.add(matches)
    this.updateLinks()
    return () => {
      this.closures.delete(matches)
      this.updateLinks()
    }
  }

  /** Returns whether the node `id` has been notified that its link to `peer` is open. */
  hasOpened(id: MemberId, peer: MemberId): boolean {
    return this.hosts.get(id)?.told.has(peer) ?? false
  }

  /** Delivers packets, bypassing every filter. */
  inject(packets: Packet[]): void {
    for (const { from, to, message } of packets) this.injectBatch(from, to, [message])
  }

  /** Delivers messages as one batch, and therefore in order, bypassing every filter. */
  injectBatch(from: MemberId, to: MemberId, messages: PeerMessage[]): void {
    const host = this.hosts.get(to)
    if (host) deliver(from, host, JSON.stringify(messages), this.latencyMs())
  }

  private reaches(a: Host, b: Host): boolean {
    if (a === b || this.hosts.get(b.id) !== b) return false
    return ![...this.closures].some((matches) => matches(a.id, b.id) || matches(b.id, a.id))
  }

  /**
   * Returns whether an open link stays open. Peers are authorized only when a link opens, and after that only a removal
   * revokes the authorization.
   */
  private keepsLink(a: Host, b: Host): boolean {
    return this.reaches(a, b) && !hasRemoved(a, b) && !hasRemoved(b, a)
  }

  private dismissIfRemoved(host: Host): void {
    const tells = (peer: Host): boolean =>
      hasRemoved(peer, host) && peer.process.alive && knows(host, peer) && this.reaches(host, peer)
    if (host.dismissed || ![...this.hosts.values()].some(tells)) return
    host.dismissed = true
    host.process.input(this.prng.scale(DISMISSAL_MS.min, DISMISSAL_MS.max), () => host.listener?.removed())
  }

  private updateLinks(): void {
    for (const host of this.hosts.values()) {
      this.dismissIfRemoved(host)
      for (const peer of host.linked) {
        if (this.keepsLink(host, peer)) continue
        host.linked.delete(peer)
        host.process.input(LINK_EVENT_MS, () => {
          host.told.delete(peer.id)
          host.listener?.linkClosed(peer.id)
        })
      }
      for (const peer of this.hosts.values()) {
        if (host.linked.has(peer) || !this.keepsLink(host, peer) || !canLink(host, peer)) continue
        host.linked.add(peer)
        const report = peer.listener?.reportFor(host.id)
        host.process.input(LINK_EVENT_MS, () => {
          host.told.set(peer.id, peer)
          host.listener?.linkOpened(peer.id, report)
        })
      }
    }
  }

  private send(host: Host, to: MemberId, messages: PeerMessage[]): void {
    const { prng, noise } = this
    const passed = messages.filter((message) => this.passes({ from: host.id, to, message }))
    const peer = host.told.get(to)
    if (!peer || !host.linked.has(peer) || passed.length === 0 || prng.chance(noise.loss)) return
    const text = JSON.stringify(passed)
    const stray = (): void => deliver(host.id, peer, text, prng.scale(1, MAX_REORDER_DELAY_MS))
    if (prng.chance(noise.repeats)) stray()
    if (prng.chance(noise.strays)) return stray()
    const now = this.now()
    // Each batch arrives slightly after the previous one, since rounding could otherwise swap two batches of the same
    // instant.
    const at = Math.max(now + this.latencyMs() + prng.next() * noise.delayMs, (host.busyUntil.get(to) ?? 0) + 1e-6)
    host.busyUntil.set(to, at)
    deliver(host.id, peer, text, at - now)
  }

  /**
   * Relays a best-effort message to every linked peer. Each copy has its own delay, so messages can overtake each
   * other.
   */
  private relay(host: Host, text: string): void {
    for (const peer of host.linked) {
      if (!this.prng.chance(this.noise.loss)) peer.process.input(this.relayDelayMs(), () => peer.onCast?.(text))
    }
  }

  private passes(packet: Packet): boolean {
    this.onSend(packet)
    for (const drops of this.filters) if (drops(packet)) return false
    return true
  }
}

function deliver(from: MemberId, to: Host, text: string, delayMs: number): void {
  to.process.input(delayMs, () => to.listener?.received(from, JSON.parse(text) as PeerMessage[]))
}
