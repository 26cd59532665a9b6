import type { Connection, Stream } from '@libp2p/interface'
import { Fifo } from '../base/fifo.js'
import type { MemberId } from '../raft/types.js'
import type { Relay } from '../replica/interfaces.js'
import { abortConnection } from './abort-connection.js'
import { encodeFrame, FrameDecoder } from './framing.js'

export const RELAY_PROTOCOL = '/petrel/relay'

/** Bounds one peer's queue, in messages and characters. The longest body fits. Past a bound, the oldest are dropped. */
const MAX_QUEUED = { count: 16_384, length: 32 * 1024 * 1024 }
/** A queue writes about this many characters in a turn. Encrypting more at once would delay Raft's messages. */
const LENGTH_PER_TURN = 64 * 1024
const MAX_FRAME_BYTES = 1024 * 1024
const REDIAL_MS = 250

export interface RelayHost {
  /** Returns the members to which Raft has a link. */
  peers(): Iterable<MemberId>
  /** Opens a separate connection, so that buffered best-effort messages never wait in front of Raft's. */
  connect(peer: MemberId): Promise<Connection>
  isMember(key: string): boolean
}

/** The best-effort messages that wait to be sent to one peer, and the connection that carries them. */
class PeerSendQueue {
  private readonly queue = new Fifo<string>(({ length }) => length)
  private connection: Connection | undefined
  private stream: Stream | undefined
  private scheduled = false
  private closed = false

  constructor(
    connecting: Promise<Connection>,
    private readonly onClosed: () => void,
  ) {
    this.open(connecting).catch(() => this.close())
  }

  push(text: string): void {
    if (this.closed) return
    this.queue.push(text)
    this.queue.trim(MAX_QUEUED.count, MAX_QUEUED.length)
    this.schedule()
  }

  close(): void {
    if (this.connection) abortConnection(this.connection, 'the relay is over')
    if (this.closed) return
    this.closed = true
    this.queue.takeAll()
    setTimeout(this.onClosed, REDIAL_MS).unref()
  }

  private async open(connecting: Promise<Connection>): Promise<void> {
    this.connection = await connecting
    if (this.closed) return this.close()
    this.stream = await this.connection.newStream(RELAY_PROTOCOL)
    this.stream.addEventListener('drain', () => this.schedule())
    this.stream.addEventListener('close', () => this.close())
    this.schedule()
  }

  private schedule(): void {
    if (this.scheduled || this.queue.size === 0) return
    this.scheduled = true
    setImmediate(() => {
      this.scheduled = false
      this.write()
    })
  }

  private write(): void {
    const { stream, queue } = this
    if (!stream || stream.writableNeedsDrain || queue.size === 0) return
    const frames: Buffer[] = []
    for (let length = 0, text; length < LENGTH_PER_TURN && (text = queue.shift()); length += text.length) {
      frames.push(encodeFrame(text))
    }
    try {
      stream.send(Buffer.concat(frames))
      this.schedule()
    } catch {
      this.close()
    }
  }
}

/** Carries best-effort messages between nodes. The connection to a peer is opened when its first message is sent. */
export class BestEffortRelay implements Relay {
  private readonly sendQueues = new Map<MemberId, PeerSendQueue>()
  private listener: ((text: string) => void) | undefined

  constructor(private readonly host: RelayHost) {}

  listen(listener: (text: string) => void): void {
    this.listener = listener
  }

  broadcast(text: string): void {
    for (const peer of this.host.peers()) {
      let sendQueue = this.sendQueues.get(peer)
      if (!sendQueue)
        this.sendQueues.set(
          peer,
          (sendQueue = new PeerSendQueue(this.host.connect(peer), () => this.sendQueues.delete(peer))),
        )
      sendQueue.push(text)
    }
  }

  /** Discards the queue of a peer that has disconnected, because its messages would be stale when the peer returns. */
  drop(peer: MemberId): void {
    this.sendQueues.get(peer)?.close()
  }

  accept(stream: Stream, connection: Connection): void {
    const key = connection.remotePeer.toString()
    const decoder = new FrameDecoder(MAX_FRAME_BYTES)
    const refuse = (): void => abortConnection(connection, 'the relay is refused')
    if (!this.host.isMember(key)) return refuse()
    stream.addEventListener('message', ({ data }) => {
      if (!this.host.isMember(key)) return refuse()
      try {
        for (const frame of decoder.push(data.subarray())) this.listener?.(frame)
      } catch {
        refuse()
      }
    })
  }
}
