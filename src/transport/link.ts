import type { Connection, Stream } from '@libp2p/interface'
import { messageOf } from '../base/assert.js'
import type { PeerMessage } from '../replica/ports.js'
import { decodeMessages, encodeMessages } from './encoding.js'
import { encodeFrame, FrameDecoder } from './framing.js'
import { creditInBulk } from './thrift.js'

const PEER_PROTOCOL_VERSION = 2
const PULSE_MS = 500
/** Counted in pulses rather than time, so that this process's own pause does not condemn its peers. */
const SILENT_PULSES_LIMIT = 10
/** libp2p would buffer without bound for a peer that has stopped reading. Raft repeats what is dropped. */
const MAX_BUFFERED_BYTES = 8 * 1024 * 1024

export interface LinkEvents {
  /** The peer has proved to be of this cluster. A dial that the peer's gate refuses also succeeds, so wait for this. */
  greeted(link: Link): void
  received(messages: PeerMessage[]): void
  closed(link: Link, reason: string): void
}

/** One stream to one peer, in both directions: a hello, then batches of messages. An empty batch shows life. */
export class Link {
  private state: 'greeting' | 'open' | 'closed' = 'greeting'
  private silentPulses = 0
  private readonly decoder = new FrameDecoder()
  private readonly pulse = setInterval(() => this.onPulse(), PULSE_MS)

  constructor(
    private readonly connection: Connection,
    private readonly stream: Stream,
    private readonly cluster: string,
    private readonly events: LinkEvents,
  ) {
    creditInBulk(stream)
    stream.addEventListener('message', ({ data }) => this.onData(data.subarray()))
    stream.addEventListener('close', () => this.close('the stream closed'))
    stream.addEventListener('remoteCloseWrite', () => this.close('the peer closed the stream'))
    this.write(JSON.stringify({ version: PEER_PROTOCOL_VERSION, cluster }))
  }

  send(messages: PeerMessage[]): void {
    if (this.stream.writeBufferLength < MAX_BUFFERED_BYTES) this.write(encodeMessages(messages))
  }

  close(reason: string): void {
    if (this.state === 'closed') return
    this.state = 'closed'
    clearInterval(this.pulse)
    this.connection.abort(new Error(reason))
    // Sending can close a link, and the replica must not hear of that in the middle of its turn.
    queueMicrotask(() => this.events.closed(this, reason))
  }

  private write(frame: string): void {
    try {
      this.stream.send(encodeFrame(frame))
    } catch (error) {
      this.close(messageOf(error))
    }
  }

  private onData(chunk: Uint8Array): void {
    this.silentPulses = 0
    try {
      for (const frame of this.decoder.push(chunk)) {
        if (this.state === 'greeting') this.onHello(JSON.parse(frame) as Record<string, unknown>)
        else if (this.state === 'open') this.onMessages(decodeMessages(frame))
      }
    } catch (error) {
      this.close(messageOf(error))
    }
  }

  private onMessages(messages: PeerMessage[]): void {
    if (messages.length > 0) this.events.received(messages)
  }

  private onHello({ version, cluster }: Record<string, unknown>): void {
    if (version !== PEER_PROTOCOL_VERSION) throw new Error(`the peer speaks version ${String(version)}`)
    if (cluster !== this.cluster) throw new Error('the peer belongs to another cluster')
    this.state = 'open'
    this.events.greeted(this)
  }

  private onPulse(): void {
    if (++this.silentPulses > SILENT_PULSES_LIMIT) this.close('the peer fell silent')
    else this.send([])
  }
}
