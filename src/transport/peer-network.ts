import './polyfill.js'
import { isIP } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { yamux } from '@chainsafe/libp2p-yamux'
import { privateKeyFromProtobuf } from '@libp2p/crypto/keys'
import type { Connection, Libp2p, Stream } from '@libp2p/interface'
import { tcp } from '@libp2p/tcp'
import { multiaddr } from '@multiformats/multiaddr'
import { createLibp2p } from 'libp2p'
import { messageOf } from '../base/assert.js'
import type { Member, MemberId } from '../raft/types.js'
import type { Logger, Network, NetworkListener, PeerMessage } from '../replica/ports.js'
import { Link } from './link.js'
import { thriftyNoise } from './thrift.js'

const PROTOCOL = '/petrel/raft'
const DIAL_TIMEOUT_MS = 3000
const REDIAL_MS = { first: 25, longest: 200 }
const STREAM_WINDOW_BYTES = 4 * 1024 * 1024
/** libp2p's default admits five connections a second from a host, and a local cluster's peers share one. */
const INBOUND_CONNECTIONS = 256

interface Address {
  host: string
  port: number
}

export interface PeerNetworkOptions {
  id: MemberId
  cluster: string
  privateKey: Uint8Array
  listen: Address
  addressOf(member: Member): Address
  logger: Logger
}

function toMultiaddr({ host, port }: Address): string {
  return `/${{ 4: 'ip4', 6: 'ip6' }[isIP(host)] ?? 'dns'}/${host}/tcp/${port}`
}

/** Links to the other members over libp2p. Of each pair, the one with the lower id dials. */
export class PeerNetwork implements Network {
  private members: Member[] = []
  private listener: NetworkListener | undefined
  private readonly links = new Map<MemberId, Link>()
  private readonly allLinks = new Set<Link>()
  private readonly dialling = new Set<MemberId>()
  private stopped = false

  private constructor(
    private readonly libp2p: Libp2p,
    private readonly options: PeerNetworkOptions,
  ) {}

  static async start(options: PeerNetworkOptions): Promise<PeerNetwork> {
    const libp2p = await createLibp2p({
      start: false,
      privateKey: privateKeyFromProtobuf(options.privateKey),
      addresses: { listen: [toMultiaddr(options.listen)] },
      transports: [tcp()],
      connectionEncrypters: [thriftyNoise],
      streamMuxers: [yamux({ streamOptions: { initialStreamWindowSize: STREAM_WINDOW_BYTES } })],
      connectionMonitor: { enabled: false },
      connectionManager: {
        inboundConnectionThreshold: INBOUND_CONNECTIONS,
        maxIncomingPendingConnections: INBOUND_CONNECTIONS,
      },
      connectionGater: { denyInboundEncryptedConnection: (peer): boolean => !network.memberWith(peer.toString()) },
    })
    const network: PeerNetwork = new PeerNetwork(libp2p, options)
    await libp2p.handle(PROTOCOL, (stream, connection) => void network.adopt(connection, stream))
    await libp2p.start()
    return network
  }

  listen(listener: NetworkListener): void {
    this.listener = listener
  }

  setMembers(members: Member[]): void {
    this.members = members
    for (const [id, link] of this.links) if (!members.some((member) => member.id === id)) link.close('it was removed')
    for (const { id } of members) if (id > this.options.id && !this.dialling.has(id)) void this.keepDialling(id)
  }

  send(to: MemberId, messages: PeerMessage[]): void {
    this.links.get(to)?.send(messages)
  }

  async stop(): Promise<void> {
    this.stopped = true
    for (const link of this.allLinks) link.close('this node is stopping')
    await this.libp2p.stop()
  }

  private memberWith(key: string): Member | undefined {
    return this.members.find((member) => member.key === key)
  }

  private async keepDialling(id: MemberId): Promise<void> {
    this.dialling.add(id)
    let delay = REDIAL_MS.first
    let lastFailure = ''
    for (;;) {
      const member = this.members.find((candidate) => candidate.id === id)
      if (!member || this.stopped) break
      try {
        await this.dial(member)
        delay = REDIAL_MS.first
        lastFailure = ''
      } catch (error) {
        const reason = messageOf(error)
        if (!lastFailure && !this.stopped)
          this.options.logger.warn({ peer: member.name, reason }, 'cannot reach a peer')
        lastFailure = reason
        delay = Math.min(2 * delay, REDIAL_MS.longest)
      }
      await sleep(delay, undefined, { ref: false })
    }
    this.dialling.delete(id)
  }

  /** Resolves when a link that was greeted closes. */
  private async dial(member: Member): Promise<void> {
    const signal = AbortSignal.timeout(DIAL_TIMEOUT_MS)
    const address = multiaddr(`${toMultiaddr(this.options.addressOf(member))}/p2p/${member.key}`)
    const connection = await this.libp2p.dial(address, { signal, force: true })
    try {
      const { greeted, reason } = await this.adopt(connection, await connection.newStream(PROTOCOL, { signal }))
      if (!greeted) throw new Error(reason)
    } finally {
      connection.abort(new Error('the link is over'))
    }
  }

  /** Resolves when the link closes. */
  private adopt(connection: Connection, stream: Stream): Promise<{ greeted: boolean; reason: string }> {
    const { cluster, logger } = this.options
    const member = this.memberWith(connection.remotePeer.toString())
    if (!member || this.stopped) {
      connection.abort(new Error('not a member'))
      return Promise.resolve({ greeted: false, reason: 'it is not a member' })
    }
    const { id, name } = member
    return new Promise((resolve) => {
      let greeted = false
      const adopted = new Link(connection, stream, cluster, {
        greeted: (link) => {
          greeted = true
          const earlier = this.links.get(id)
          this.links.set(id, link)
          earlier?.close('the peer dialled again')
          logger.info({ peer: name }, 'peer connected')
          this.listener?.linkOpened(id)
        },
        received: (messages) => this.listener?.received(id, messages),
        closed: (link, reason) => {
          this.allLinks.delete(link)
          resolve({ greeted, reason })
          if (this.links.get(id) !== link) return
          this.links.delete(id)
          logger.info({ peer: name, reason }, 'peer disconnected')
          this.listener?.linkClosed(id)
        },
      })
      this.allLinks.add(adopted)
    })
  }
}
