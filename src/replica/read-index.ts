import type { Clock } from '../base/clock.js'
import type { Raft } from '../raft/raft.js'
import type { ConfirmedRead } from '../raft/types.js'
import type { ReadScheduler } from './read-scheduler.js'

const RETRY_MS = 250
/** A read fails after this long, which is longer than any client waits. */
const GIVE_UP_MS = 15_000
/** One step of the read scheduler calls back `perStep` confirmed reads, and each of them counts as `work`. */
const CALLBACKS = { perStep: 256, work: 256 }

/**
 * Called with true once the machine has applied every write that was confirmed before the read began. Called with false
 * if that did not happen in time.
 */
export type ReadCallback = (current: boolean) => void

interface ReadBatch {
  callbacks: ReadCallback[]
  beganAt: number
  askedAt: number
  /** The read index that the leader has confirmed, or Infinity until it has. */
  index: number
}

/** Makes reads linearizable with ReadIndex (Ongaro's thesis, §6.4). The reads of one turn share a single request. */
export class ReadIndexQueue {
  private fresh: ReadCallback[] = []
  private readonly batches = new Map<string, ReadBatch>()
  private count = 0

  /** `incarnation` is part of each request's id, so that a reply from before a restart cannot confirm a new read. */
  constructor(
    private readonly raft: Raft,
    private readonly clock: Clock,
    private readonly incarnation: string,
    private readonly scheduler: ReadScheduler,
  ) {}

  add(callback: ReadCallback): void {
    this.fresh.push(callback)
  }

  /**
   * Requests a read index for the new reads, and repeats unanswered requests. A new read never joins an older batch,
   * which could make it stale:
   * 1. The leader fixes the batch's index, and its reply is delayed.
   * 2. A write commits at a higher index, and is confirmed to a client.
   * 3. That client's read joins the batch, and is served without the write.
   */
  requestIndexes(): void {
    const now = this.clock.now()
    if (this.fresh.length > 0) {
      const batch = { callbacks: this.fresh.splice(0), beganAt: now, askedAt: -Infinity, index: Infinity }
      this.batches.set(`${this.incarnation}.${++this.count}`, batch)
    }
    for (const [id, batch] of this.batches) {
      if (now - batch.beganAt > GIVE_UP_MS) this.finish(id, batch, false)
      else if (batch.index === Infinity && now - batch.askedAt >= RETRY_MS) {
        batch.askedAt = now
        this.raft.read(id)
      }
    }
  }

  onLeaderChange(): void {
    for (const batch of this.batches.values()) batch.askedAt = -Infinity
  }

  /** Records the confirmed indexes, and calls back every batch whose index has been applied. */
  serve(confirmed: ConfirmedRead[], applied: number): void {
    for (const { id, index } of confirmed) {
      const batch = this.batches.get(id)
      if (batch) batch.index = Math.min(batch.index, index)
    }
    for (const [id, batch] of this.batches) if (batch.index <= applied) this.finish(id, batch, true)
  }

  private finish(id: string, batch: ReadBatch, current: boolean): void {
    this.batches.delete(id)
    for (let at = 0; at < batch.callbacks.length; at += CALLBACKS.perStep) {
      const callbacks = batch.callbacks.slice(at, at + CALLBACKS.perStep)
      this.scheduler.add(this, () => {
        for (const callback of callbacks) this.scheduler.attempt(() => callback(current))
        return callbacks.length * CALLBACKS.work
      })
    }
  }
}
