import './polyfill.js'
import { isIP } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { yamux } from '@chainsafe/libp2p-yamux'
import { privateKeyFromProtobuf } from '@libp2p/crypto/keys'
import type { Connection, Libp2p, Stream } from '@libp2p/interface'
import { tcp } from '@libp2p/tcp'
import { type Multiaddr, multiaddr } from '@multiformats/multiaddr'
import { createLibp2p } from 'libp2p'
import { messageOf, assertDefined } from '../base/assert.js'
import { lookup, prefetchHost, resolveHost } from '../base/resolver.js'
import type { Member, MemberId } from '../raft/types.js'
import type { LinkReport, Logger, Network, NetworkListener, PeerMessage } from '../replica/interfaces.js'
import { BestEffortRelay, RELAY_PROTOCOL } from './best-effort-relay.js'
import {
  decodeHello,
  decodeHandshakeReply,
  encodeHandshake,
  isRemoved,
  authorizePeer,
  type KnownMembers,
} from './handshake.js'
import { abortConnection } from './abort-connection.js'
import { signMembershipProof } from './membership-proof.js'
import { Link } from './link.js'
import { coalescingNoise } from './libp2p-patches.js'

const PROTOCOL = '/petrel/raft'
const DIAL_TIMEOUT_MS = 3000
const REDIAL_MS = { first: 25, max: 200 }
/**
 * A removed node is no longer dialled, so it must ask. A node that has no link to a member with a higher id dials that
 * member this often, only to learn whether it has been removed itself.
 */
const REMOVAL_PROBE_MS = 1000
const STREAM_WINDOW_BYTES = 4 * 1024 * 1024
/** By default libp2p admits five connections a second from one host, and the nodes of a local cluster share a host. */
const INBOUND_CONNECTIONS = 256

interface Address {
  host: string
  port: number
}

export interface PeerNetworkOptions {
  id: MemberId
  cluster: string
  privateKey: Uint8Array
  /** The addresses to listen on. Their hosts must be IP addresses, not names. */
  listen: Address | Address[]
  addressOf(member: Member): Address
  logger: Logger
}

/** A small libp2p service, because only services can make libp2p listen on further addresses after it has started. */
type Listening = { listenOn(address: Multiaddr): Promise<void> }
const listening = (components: { transportManager: { listen(addresses: Multiaddr[]): Promise<void> } }): Listening => ({
  listenOn: (address) => components.transportManager.listen([address]),
})

/** libp2p passes these options on to `net.connect`, although its type names only a few of them. */
const DIAL_OPTIONS = { noDelay: true, lookup }

function toMultiaddr({ host, port }: Address): string {
  return `/${{ 4: 'ip4', 6: 'ip6' }[isIP(host)] ?? 'dns'}/${host}/tcp/${port}`
}

/**
 * Keeps a libp2p link to each other member. Of each pair, the member with the higher id dials, because it joined later
 * and so is sure to know the other.
 */
export class PeerNetwork implements Network {
  readonly relay = new BestEffortRelay({
    peers: () => this.links.keys(),
    connect: async (id) => (await this.connect(assertDefined(this.memberWith(id), 'the member'))).connection,
    isMember: (key) => this.known.members.some((member) => member.key === key),
  })
  private known: KnownMembers = { members: [], lastId: 0 }
  private listener: NetworkListener | undefined
  /** The links that have passed the handshake, by member. */
  private readonly links = new Map<MemberId, Link>()
  /** Every link, including those that are still in their handshake. */
  private readonly allLinks = new Set<Link>()
  private readonly dialling = new Set<MemberId>()
  private stopped = false

  private constructor(
    private readonly libp2p: Libp2p<{ listening: Listening }>,
    private readonly options: PeerNetworkOptions,
  ) {}

  static async start(options: PeerNetworkOptions): Promise<PeerNetwork> {
    const libp2p = await createLibp2p({
      start: false,
      privateKey: privateKeyFromProtobuf(options.privateKey),
      addresses: { listen: [options.listen].flat().map(toMultiaddr) },
      transports: [tcp({ dialOpts: DIAL_OPTIONS })],
      services: { listening },
      connectionEncrypters: [coalescingNoise],
      streamMuxers: [yamux({ streamOptions: { initialStreamWindowSize: STREAM_WINDOW_BYTES } })],
      connectionMonitor: { enabled: false },
      connectionManager: {
        inboundConnectionThreshold: INBOUND_CONNECTIONS,
        maxIncomingPendingConnections: INBOUND_CONNECTIONS,
      },
    })
    const network = new PeerNetwork(libp2p, options)
    await libp2p.handle(PROTOCOL, (stream, connection) => network.accept(connection, stream))
    await libp2p.handle(RELAY_PROTOCOL, (stream, connection) => network.relay.accept(stream, connection))
    // Any peer can open a connection, since a new member's key may be unknown. A link has its own deadline, so this
    // timer only closes the connections that never open a stream.
    libp2p.addEventListener('connection:open', ({ detail: connection }) => {
      const dropIfIdle = (): void => void (connection.streams.length === 0 && abortConnection(connection, 'no stream'))
      setTimeout(dropIfIdle, DIAL_TIMEOUT_MS).unref()
    })
    await libp2p.start()
    return network
  }

  /** Listens on one more IP address. */
  listenOn(address: Address): Promise<void> {
    return this.libp2p.services.listening.listenOn(multiaddr(toMultiaddr(address)))
  }

  listen(listener: NetworkListener): void {
    this.listener = listener
  }

  setMembers(members: Member[], lastId: MemberId): void {
    this.known = { members, lastId }
    for (const [id, link] of this.links) if (isRemoved(this.known, id)) link.close('it was removed')
    for (const { id } of members) if (id !== this.options.id && !this.dialling.has(id)) void this.keepDialling(id)
  }

  signMembershipProof(newcomer: Pick<Member, 'id' | 'key'>): string[] {
    const { cluster, privateKey } = this.options
    return signMembershipProof(cluster, privateKey, this.ownProof, newcomer)
  }

  isLinkedTo(id: MemberId): boolean {
    return this.links.has(id)
  }

  send(to: MemberId, messages: PeerMessage[]): void {
    this.links.get(to)?.send(messages)
  }

  async stop(): Promise<void> {
    this.stopped = true
    for (const link of this.allLinks) link.close('this node is stopping')
    await this.libp2p.stop()
  }

  private get ownProof(): string[] {
    return this.memberWith(this.options.id)?.introductions ?? []
  }

  private memberWith(id: MemberId): Member | undefined {
    return this.known.members.find((member) => member.id === id)
  }

  private async keepDialling(id: MemberId): Promise<void> {
    this.dialling.add(id)
    const probesRemoval = id > this.options.id
    let delay = 0
    let failing = false
    for (;;) {
      await sleep(probesRemoval ? REMOVAL_PROBE_MS : delay, undefined, { ref: false })
      const member = this.memberWith(id)
      if (!member || this.stopped) break
      if (probesRemoval && this.links.has(id)) continue
      try {
        await this.dial(member)
        delay = REDIAL_MS.first
        failing = false
      } catch (error) {
        const fields = { peer: member.name, reason: messageOf(error) }
        if (!failing && !this.stopped) this.options.logger.warn(fields, 'cannot reach a peer')
        failing = true
        delay = Math.min(Math.max(2 * delay, REDIAL_MS.first), REDIAL_MS.max)
      }
    }
    this.dialling.delete(id)
  }

  /** Connects to a member. The time limit, `signal`, begins after the name lookup, which alone may take longer. */
  private async connect(member: Member): Promise<{ connection: Connection; signal: AbortSignal }> {
    const address = this.options.addressOf(member)
    await resolveHost(address.host)
    if (this.stopped) throw new Error('this node is stopping')
    const signal = AbortSignal.timeout(DIAL_TIMEOUT_MS)
    const target = multiaddr(`${toMultiaddr(address)}/p2p/${member.key}`)
    return { connection: await this.libp2p.dial(target, { signal, force: true }), signal }
  }

  /**
   * Dials a member and sends the handshake. Resolves when an admitted link closes, and rejects if it is not admitted.
   */
  private async dial(member: Member): Promise<void> {
    const { id, cluster } = this.options
    const { connection, signal } = await this.connect(member)
    try {
      let admitted = false
      const stream = await connection.newStream(PROTOCOL, { signal })
      const { link, closed } = this.createLink(connection, stream, (frame) => {
        const { refusal, removed, report } = decodeHandshakeReply(frame)
        if (removed) this.listener?.removed()
        if (refusal !== undefined) throw new Error(refusal)
        admitted = true
        if (member.id > id) throw new Error('the inquiry is answered')
        return { id: member.id, report }
      })
      const report = this.listener?.reportFor(member.id)
      link.write(encodeHandshake({ cluster, id, introductions: this.ownProof, report }))
      const reason = await closed
      if (!admitted) throw new Error(reason)
    } finally {
      abortConnection(connection, 'the link is over')
    }
  }

  private accept(connection: Connection, stream: Stream): void {
    const { link } = this.createLink(connection, stream, (frame) => {
      const hello = decodeHello(frame)
      const reply = authorizePeer(this.options.cluster, this.known, connection.remotePeer.toString(), hello)
      const opens = reply.refusal === undefined && hello.id > this.options.id
      link.write(encodeHandshake(opens ? { report: this.listener?.reportFor(hello.id) } : reply))
      return opens ? hello : undefined
    })
  }

  /**
   * Wraps a stream in a `Link`. `onHandshake` is given the peer's first frame, and returns the member for which to open
   * the link, if any. `closed` resolves to the reason for which the link closed.
   */
  private createLink(
    connection: Connection,
    stream: Stream,
    onHandshake: (frame: string) => { id: MemberId; report?: LinkReport } | undefined,
  ): { link: Link; closed: Promise<string> } {
    let resolve: (reason: string) => void
    const closed = new Promise<string>((settle) => (resolve = settle))
    let id = 0
    const link = new Link(connection, stream, {
      handshakeReceived: (frame) => {
        const peer = onHandshake(frame)
        id = peer?.id ?? 0
        if (peer) this.onOpened(id, link, peer.report)
      },
      received: (messages) => this.listener?.received(id, messages),
      closed: (reason) => {
        this.allLinks.delete(link)
        resolve(reason)
        if (this.links.get(id) === link) this.onClosed(id, reason)
      },
    })
    this.allLinks.add(link)
    if (this.stopped) link.close('this node is stopping')
    return { link, closed }
  }

  private onOpened(id: MemberId, link: Link, report: LinkReport | undefined): void {
    if (isRemoved(this.known, id)) return link.close('it was removed')
    link.open()
    const member = this.memberWith(id)
    // The best-effort relay may soon dial this member, and should not have to wait for the first lookup of its name.
    if (member) prefetchHost(this.options.addressOf(member).host)
    const earlier = this.links.get(id)
    this.links.set(id, link)
    earlier?.close('the peer dialled again')
    this.options.logger.info({ peer: this.nameOf(id) }, 'peer connected')
    this.listener?.linkOpened(id, report)
  }

  private onClosed(id: MemberId, reason: string): void {
    this.links.delete(id)
    this.relay.drop(id)
    this.options.logger.info({ peer: this.nameOf(id), reason }, 'peer disconnected')
    this.listener?.linkClosed(id)
  }

  private nameOf(id: MemberId): string {
    return this.memberWith(id)?.name ?? `member ${id}`
  }
}
