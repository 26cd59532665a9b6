import type { MemberId } from '../../src/raft/types.js'
import type { Network, NetworkListener, PeerMessage, Relay } from '../../src/replica/ports.js'
import type { Dice } from '../random.js'
import { canLink, hasRemoved, introductionsOf, knows, type Party } from './admission.js'
import type { SimProcess } from './time.js'

export interface Packet {
  from: MemberId
  to: MemberId
  message: PeerMessage
}

interface Host extends Party {
  process: SimProcess
  listener?: NetworkListener
  onCast?: (text: string) => void
  /** Word of its removal is on the way. */
  dismissed: boolean
  /** The peers to which it has a link, and those to which it has been told that it has. */
  linked: Set<Host>
  told: Map<MemberId, Host>
  /** By peer: when its last batch arrives there. */
  busyUntil: Map<MemberId, number>
}

const LINK_EVENT_MS = 5
/** A node hears of its removal when it next dials or inquires, which may take several tries. */
const DISMISSAL_MS = { least: 25, most: 3000 }
/** Long enough for a message to outlive its term. */
const LONGEST_STRAY_MS = 4000

/** The chances that a batch is lost, repeated, or overtaken by later ones, and the most by which any is delayed. */
const QUIET = { loss: 0, repeats: 0, strays: 0, delayMs: 0 }

export type Noise = keyof typeof QUIET

/** The links between simulated nodes. */
export class SimNetwork {
  readonly noise = { ...QUIET }
  /** Sees each message as it is sent, whatever becomes of it. */
  onSend: (packet: Packet) => void = () => undefined
  relayDelayMs = (): number => this.latencyMs() + this.dice.next() * this.noise.delayMs
  private readonly noises = new Set<{ kind: Noise; level: number }>()
  private readonly filters = new Set<(packet: Packet) => boolean>()
  private readonly closures = new Set<(a: MemberId, b: MemberId) => boolean>()
  private readonly hosts = new Map<MemberId, Host>()

  constructor(
    private readonly dice: Dice,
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
      introduce: () => [...introductionsOf(host), host.key ?? ''],
      send: (to, messages) => void (process.alive && this.send(host, to, messages)),
      relay: {
        listen: (listener) => (host.onCast = listener),
        broadcast: (text) => void (process.alive && this.relay(host, text)),
      },
    }
  }

  /** The system closes a dead process's sockets. */
  detach(id: MemberId): void {
    this.hosts.delete(id)
    this.updateLinks()
  }

  /** Lasts until the returned function is called. Where noises of one kind overlap, the loudest counts. */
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

  /** Loses what matches in silence, until the returned function is called. */
  cut(matches: (packet: Packet) => boolean): () => void {
    this.filters.add(matches)
    return () => this.filters.delete(matches)
  }

  /** Like `cut`, but the returned function also gives back what was dropped. */
  drop(matches: (packet: Packet) => boolean): () => Packet[] {
    const dropped: Packet[] = []
    const mend = this.cut((packet) => matches(packet) && dropped.push(structuredClone(packet)) > 0)
    return () => {
      mend()
      return dropped
    }
  }

  isolate(id: MemberId): () => Packet[] {
    return this.drop(({ from, to }) => from === id || to === id)
  }

  /** Closes the links that match, so that both ends hear of it, until the returned function is called. */
  close(matches: (a: MemberId, b: MemberId) => boolean): () => void {
    this.closures.add(matches)
    this.updateLinks()
    return () => {
      this.closures.delete(matches)
      this.updateLinks()
    }
  }

  /** Whether the first has been told that it has a link to the second. */
  hasOpened(id: MemberId, peer: MemberId): boolean {
    return this.hosts.get(id)?.told.has(peer) ?? false
  }

  /** Delivers packets past every filter. */
  inject(packets: Packet[]): void {
    for (const { from, to, message } of packets) this.injectBatch(from, to, [message])
  }

  /** Delivers messages past every filter, in one batch and so in order. */
  injectBatch(from: MemberId, to: MemberId, messages: PeerMessage[]): void {
    const host = this.hosts.get(to)
    if (host) deliver(from, host, JSON.stringify(messages), this.latencyMs())
  }

  private reaches(a: Host, b: Host): boolean {
    if (a === b || this.hosts.get(b.id) !== b) return false
    return ![...this.closures].some((matches) => matches(a.id, b.id) || matches(b.id, a.id))
  }

  /** Admission is judged once, and only a removal ends it. */
  private keepsLink(a: Host, b: Host): boolean {
    return this.reaches(a, b) && !hasRemoved(a, b) && !hasRemoved(b, a)
  }

  private dismissIfRemoved(host: Host): void {
    const tells = (peer: Host): boolean =>
      hasRemoved(peer, host) && peer.process.alive && knows(host, peer) && this.reaches(host, peer)
    if (host.dismissed || ![...this.hosts.values()].some(tells)) return
    host.dismissed = true
    host.process.input(this.dice.scale(DISMISSAL_MS.least, DISMISSAL_MS.most), () => host.listener?.removed())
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
    const { dice, noise } = this
    const passed = messages.filter((message) => this.passes({ from: host.id, to, message }))
    const peer = host.told.get(to)
    if (!peer || !host.linked.has(peer) || passed.length === 0 || dice.chance(noise.loss)) return
    const text = JSON.stringify(passed)
    const stray = (): void => deliver(host.id, peer, text, dice.scale(1, LONGEST_STRAY_MS))
    if (dice.chance(noise.repeats)) stray()
    if (dice.chance(noise.strays)) return stray()
    const now = this.now()
    // A little after the batch before it, since rounding could otherwise put two of one instant out of order.
    const at = Math.max(now + this.latencyMs() + dice.next() * noise.delayMs, (host.busyUntil.get(to) ?? 0) + 1e-6)
    host.busyUntil.set(to, at)
    deliver(host.id, peer, text, at - now)
  }

  /** Each takes its own time, so they overtake each other. */
  private relay(host: Host, text: string): void {
    for (const peer of host.linked) {
      if (!this.dice.chance(this.noise.loss)) peer.process.input(this.relayDelayMs(), () => peer.onCast?.(text))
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
