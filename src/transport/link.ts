import type { Connection, Stream } from '@libp2p/interface'
import { messageOf } from '../base/assert.js'
import type { PeerMessage } from '../replica/interfaces.js'
import { abortConnection } from './abort-connection.js'
import { decodeMessages, encodeMessages } from './encoding.js'
import { encodeFrame, FrameDecoder, MAX_PEER_FRAME_BYTES } from './framing.js'
import { batchWindowUpdates } from './libp2p-patches.js'

const KEEPALIVE_MS = 500
/**
 * A link is closed after this many keep-alive intervals without input. Counting intervals, and not elapsed time, keeps
 * a pause of this process from making its peers look dead.
 */
const MAX_SILENT_INTERVALS = 10
/**
 * Messages are dropped while this much is unsent, because libp2p would buffer without bound for a peer that has stopped
 * reading. Raft sends dropped messages again.
 */
const MAX_BUFFERED_BYTES = 8 * 1024 * 1024
/** The handshake frame has a small limit, because its sender has not been admitted yet. */
const MAX_HANDSHAKE_BYTES = 8 * 1024

/** The reason for closing a link begins with this text when a member has sent a frame that cannot be decoded. */
export const MALFORMED = 'the peer sent a malformed frame'

export interface LinkEvents {
  /** Handles the peer's first frame. The handler opens the link, throws, or waits for the peer to disconnect. */
  handshakeReceived(frame: string): void
  received(messages: PeerMessage[]): void
  closed(reason: string): void
}

function messagesIn(frame: string): PeerMessage[] {
  try {
    return decodeMessages(frame)
  } catch (cause) {
    throw new Error(`${MALFORMED}: ${messageOf(cause)}`, { cause })
  }
}

/** A two-way stream to one peer: a handshake, and then batches of messages. An empty batch is a keep-alive. */
export class Link {
  private state: 'greeting' | 'greeted' | 'open' | 'closed' = 'greeting'
  private silentIntervals = 0
  private readonly decoder = new FrameDecoder(MAX_HANDSHAKE_BYTES)
  private readonly keepAliveTimer = setInterval(() => this.keepAlive(), KEEPALIVE_MS)

  constructor(
    private readonly connection: Connection,
    private readonly stream: Stream,
    private readonly events: LinkEvents,
  ) {
    batchWindowUpdates(stream)
    stream.addEventListener('message', ({ data }) => this.onData(data.subarray()))
    stream.addEventListener('close', () => this.close('the stream closed'))
    stream.addEventListener('remoteCloseWrite', () => this.close('the peer closed the stream'))
  }

  open(): void {
    if (this.state === 'greeted') this.state = 'open'
    this.decoder.maxBytes = MAX_PEER_FRAME_BYTES
  }

  send(messages: PeerMessage[]): void {
    if (this.stream.writeBufferLength < MAX_BUFFERED_BYTES) this.write(encodeMessages(messages))
  }

  write(frame: string): void {
    try {
      this.stream.send(encodeFrame(frame))
    } catch (error) {
      this.close(messageOf(error))
    }
  }

  close(reason: string): void {
    if (this.state === 'closed') return
    this.state = 'closed'
    clearInterval(this.keepAliveTimer)
    abortConnection(this.connection, reason)
    // The event is deferred, because a send can close the link, and the replica must not be called during its own turn.
    queueMicrotask(() => this.events.closed(reason))
  }

  private onData(chunk: Uint8Array): void {
    try {
      for (const frame of this.decoder.push(chunk)) this.onFrame(frame)
    } catch (error) {
      this.close(messageOf(error))
    }
    if (this.state === 'open') this.silentIntervals = 0
  }

  private onFrame(frame: string): void {
    if (this.state === 'open') {
      const messages = messagesIn(frame)
      if (messages.length > 0) this.events.received(messages)
    } else if (this.state === 'greeting') {
      this.state = 'greeted'
      this.events.handshakeReceived(frame)
    } else throw new Error('the peer went on without being admitted')
  }

  private keepAlive(): void {
    if (++this.silentIntervals > MAX_SILENT_INTERVALS) this.close('the peer fell silent')
    else if (this.state === 'open') this.send([])
  }
}
