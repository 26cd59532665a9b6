import type { Clock } from '../base/clock.js'
import type { MemberId } from '../raft/types.js'
import type { PeerMessage, SnapshotAck, SnapshotChunk, SnapshotReader } from './interfaces.js'

const RESEND_AFTER_MS = 500
const SENDS_PER_CHUNK = 4

export interface SenderHost {
  clock: Clock
  /** Opens a reader of the last checkpoint, which verifies the state hash. */
  openCheckpoint(): Promise<SnapshotReader>
  chunkBytes: number
  send(to: MemberId, message: PeerMessage): void
  /** Calls `then` with the result of disk work. If the work fails, the node stops. */
  whenDone<T>(work: Promise<T>, then?: (result: T) => void): void
}

interface Transfer {
  id: number
  term: number
  reader?: SnapshotReader
  unacknowledged?: { chunk: SnapshotChunk; sends: number; sentAt: number }
}

/** Streams the last checkpoint to the followers that need entries which have been compacted (Raft paper §7). */
export class SnapshotSender {
  private readonly transfers = new Map<MemberId, Transfer>()
  private lastId = 0

  constructor(private readonly host: SenderHost) {}

  /**
   * The lowest index of any snapshot in transfer, or Infinity. If the log were compacted past it, the follower would
   * need another snapshot as soon as it had installed this one.
   */
  get oldestIndex(): number {
    return Math.min(...[...this.transfers.values()].map(({ reader }) => reader?.checkpoint.index ?? 0))
  }

  serve(followers: MemberId[], term: number): void {
    for (const [to, transfer] of this.transfers) {
      const { unacknowledged } = transfer
      if (transfer.term !== term || !followers.includes(to)) this.end(to)
      else if (!unacknowledged || this.host.clock.now() - unacknowledged.sentAt < RESEND_AFTER_MS) continue
      else if (unacknowledged.sends >= SENDS_PER_CHUNK) this.end(to)
      else this.send(to, transfer, unacknowledged.chunk, unacknowledged.sends)
    }
    for (const to of followers) if (!this.transfers.has(to)) this.begin(to, term)
  }

  onAck(from: MemberId, ack: SnapshotAck): void {
    const transfer = this.transfers.get(from)
    const chunk = transfer?.unacknowledged?.chunk
    if (!transfer || chunk?.term !== ack.term || chunk.transfer !== ack.transfer || chunk.number !== ack.number) return
    this.readChunk(from, transfer, chunk.number + 1)
  }

  private begin(to: MemberId, term: number): void {
    const transfer: Transfer = { id: ++this.lastId, term }
    this.transfers.set(to, transfer)
    this.host.whenDone(this.host.openCheckpoint(), (reader) => {
      if (this.transfers.get(to) !== transfer) return this.host.whenDone(reader.close())
      transfer.reader = reader
      this.readChunk(to, transfer, 0)
    })
  }

  private readChunk(to: MemberId, transfer: Transfer, number: number): void {
    const { reader, id, term } = transfer
    if (!reader) return
    transfer.unacknowledged = undefined
    this.host.whenDone(reader.next(this.host.chunkBytes), (records) => {
      if (this.transfers.get(to) !== transfer) return
      const { checkpoint } = reader
      this.send(to, transfer, { type: 'snapshot-chunk', term, transfer: id, number, checkpoint, records }, 0)
    })
  }

  private send(to: MemberId, transfer: Transfer, chunk: SnapshotChunk, earlierSends: number): void {
    transfer.unacknowledged = { chunk, sends: earlierSends + 1, sentAt: this.host.clock.now() }
    this.host.send(to, chunk)
  }

  private end(to: MemberId): void {
    const reader = this.transfers.get(to)?.reader
    this.transfers.delete(to)
    if (reader) this.host.whenDone(reader.close())
  }
}
