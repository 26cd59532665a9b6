import type { Operation } from '../../api/commands.js'
import { LIMITS } from '../../api/limits.js'
import { SortedMap } from '../../base/sorted-map.js'
import type { Store, Table } from '../store.js'
import type { Counters } from './counters.js'

/**
 * The bounds on deferred operations, in characters of JSON. Once a lease has `ofOneLease` deferred, or the cluster has
 * `inAll`, further operations are dropped and their clients send them again. Each lease may always have `assured`, so
 * that heavy users cannot shut out a light one.
 */
const MAX_LENGTH = { ofOneLease: 1024 * 1024, inAll: 4 * 1024 * 1024, assured: 1024 }

export interface DeferredBatch {
  lease: number
  /** The sequence number of the first operation. */
  seq: number
  /** The operations as JSON text, which is cheap to store and to measure. */
  operations: string[]
  /** The total length of `operations`, in characters. */
  length: number
  /** The reading of the wall clock that came with the batch, with which the histories of runs are dated. */
  wall: number | null
  /** The batch's position in the rotation. The batch with the lowest number runs next. */
  turn: number
}

/**
 * Stores the operations that are in the log, but that their entry had no time to run. The leases that have such
 * operations take turns in the following entries, so a thousand expensive calls in one batch delay only their own
 * client.
 */
export class DeferredBatches {
  private readonly table: Table<DeferredBatch>
  private readonly byLease = new Map<number, DeferredBatch>()
  private readonly byTurn = new SortedMap<DeferredBatch>()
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

  /** Defers the operations of a batch that directly follow the last one that the lease has applied or deferred. */
  add(lease: { id: number; next: number }, sent: { seq: number; operations: Operation[]; wall?: number }): void {
    const batch = this.byLease.get(lease.id) ?? this.emptyBatch(lease.id, lease.next)
    const from = batch.seq + batch.operations.length - sent.seq
    if (from < 0) return
    this.remove(lease.id)
    for (const operation of sent.operations.slice(from, from + LIMITS.unansweredCommands - batch.operations.length)) {
      const text = JSON.stringify(operation)
      const isFull = batch.length >= MAX_LENGTH.ofOneLease || this.length + batch.length >= MAX_LENGTH.inAll
      if (isFull && batch.length + text.length > MAX_LENGTH.assured) break
      batch.operations.push(text)
      batch.length += text.length
    }
    batch.wall = sent.wall ?? batch.wall
    this.keep(batch)
  }

  /** Drops the operations below `next`, which have been applied, and moves the batch to the end of the rotation. */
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
