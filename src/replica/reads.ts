import type { Clock } from '../base/clock.js'
import type { Raft } from '../raft/raft.js'
import type { ConfirmedRead } from '../raft/types.js'
import type { ReadScheduler } from './reading/scheduler.js'

const ASK_AGAIN_MS = 250
/** Longer than any client waits. */
const GIVE_UP_MS = 15_000
/** How many confirmed reads are called back in one step of the scheduler, and what each counts as there. */
const CALLBACKS = { perStep: 256, work: 256 }

/** Called with true once the machine holds every write confirmed before the read began, or with false if that never came. */
export type ReadCallback = (current: boolean) => void

interface ReadBatch {
  callbacks: ReadCallback[]
  beganAt: number
  askedAt: number
  index: number
}

/** Linearizable reads. All that arrive in one turn share a single ReadIndex request. */
export class Reads {
  private fresh: ReadCallback[] = []
  private readonly batches = new Map<string, ReadBatch>()
  private count = 0

  /** `incarnation` keeps an answer meant for this node's previous run from confirming a read of this one. */
  constructor(
    private readonly raft: Raft,
    private readonly clock: Clock,
    private readonly incarnation: string,
    private readonly scheduler: ReadScheduler,
  ) {}

  add(callback: ReadCallback): void {
    this.fresh.push(callback)
  }

  /** A batch never takes in later reads: its index may have been fixed before they began. */
  ask(): void {
    const now = this.clock.now()
    if (this.fresh.length > 0) {
      const batch = { callbacks: this.fresh.splice(0), beganAt: now, askedAt: -Infinity, index: Infinity }
      this.batches.set(`${this.incarnation}.${++this.count}`, batch)
    }
    for (const [id, batch] of this.batches) {
      if (now - batch.beganAt > GIVE_UP_MS) this.finish(id, batch, false)
      else if (batch.index === Infinity && now - batch.askedAt >= ASK_AGAIN_MS) {
        batch.askedAt = now
        this.raft.read(id)
      }
    }
  }

  onLeaderChange(): void {
    for (const batch of this.batches.values()) batch.askedAt = -Infinity
  }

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
