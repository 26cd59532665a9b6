import { Ranked } from '../base/ranked.js'
import type { Operation } from '../wire/commands.js'
import { LIMITS } from '../wire/limits.js'
import type { Counters } from './counters.js'
import type { Store, Table } from './store.js'

/**
 * In characters. Once a lease or the cluster has this much deferred, further batches are dropped and their clients send
 * them again. Each lease is always allowed a few operations, so that heavy users cannot shut out a light one.
 */
const MOST_LENGTH = { ofOneLease: 1024 * 1024, inAll: 4 * 1024 * 1024, assured: 1024 }

export interface DeferredBatch {
  lease: number
  /** The number of the first operation. */
  seq: number
  /** As JSON, which is cheap to store and to measure. */
  operations: string[]
  length: number
  /** The wall clock that came with the batch, for the histories of runs. */
  wall: number | null
  /** The lowest goes first. */
  turn: number
}

/**
 * Operations that are in the log, but that their entry had no time for. Clients with such operations take turns in the
 * following entries, so a thousand expensive calls in one batch delay their own client and nobody else.
 */
export class DeferredBatches {
  private readonly table: Table<DeferredBatch>
  private readonly byLease = new Map<number, DeferredBatch>()
  private readonly byTurn = new Ranked<DeferredBatch>()
  private length = 0

  constructor(
    store: Store,
    private readonly counters: Counters,
  ) {
    this.table = store.table<DeferredBatch>(
      'deferred',
      ({ lease }) => lease,
      (batch) => this.track(batch),
      {
        kind: 'leases',
        bytesOf: ({ operations, length }) => 300 + 40 * operations.length + 2 * length,
      },
    )
  }

  /** The batch whose turn it is. */
  get next(): DeferredBatch | undefined {
    return this.byTurn.first
  }

  has(lease: number): boolean {
    return this.byLease.has(lease)
  }

  /** Keeps those of a batch's operations that directly follow what the lease has applied or deferred. */
  add(lease: { id: number; next: number }, sent: { seq: number; operations: Operation[]; wall?: number }): void {
    const batch = this.byLease.get(lease.id) ?? this.emptyBatch(lease.id, lease.next)
    const from = batch.seq + batch.operations.length - sent.seq
    if (from < 0) return
    this.remove(lease.id)
    for (const operation of sent.operations.slice(from, from + LIMITS.unansweredCommands - batch.operations.length)) {
      const text = JSON.stringify(operation)
      const isFull = batch.length >= MOST_LENGTH.ofOneLease || this.length + batch.length >= MOST_LENGTH.inAll
      if (isFull && batch.length + text.length > MOST_LENGTH.assured) break
      batch.operations.push(text)
      batch.length += text.length
    }
    batch.wall = sent.wall ?? batch.wall
    this.keep(batch)
  }

  /** Drops the operations below `next`, which have been applied, and sends the rest to the back of the line. */
  advance(batch: DeferredBatch, next: number): void {
    this.remove(batch.lease)
    for (const text of batch.operations.splice(0, next - batch.seq)) batch.length -= text.length
    batch.seq = next
    batch.turn = this.counters.next('arrival')
    this.keep(batch)
  }

  remove(lease: number): void {
    const batch = this.byLease.get(lease)
    if (!batch) return
    this.byLease.delete(lease)
    this.byTurn.delete(batch.turn)
    this.length -= batch.length
    this.table.delete(batch)
  }

  private emptyBatch(lease: number, seq: number): DeferredBatch {
    return { lease, seq, operations: [], length: 0, wall: null, turn: this.counters.next('arrival') }
  }

  private keep(batch: DeferredBatch): void {
    if (batch.operations.length === 0) return
    this.track(batch)
    this.table.save(batch)
  }

  private track(batch: DeferredBatch): void {
    this.byLease.set(batch.lease, batch)
    this.byTurn.add(batch.turn, batch)
    this.length += batch.length
  }
}
