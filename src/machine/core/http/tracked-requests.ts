import { MultiMap } from '../../../base/multi-map.js'
import { SortedMultiMap } from '../../../base/sorted-map.js'
import { TRACKED_REQUEST_SIZING } from '../../memory/lease-sizes.js'
import type { Store, Table } from '../../store.js'
import { Timers } from '../timers.js'

/**
 * What the machine remembers of an HTTP caller's request, from when it is made until its caller has finished with it.
 */
export interface TrackedRequest {
  lease: number
  seq: number
  /** The fence of the grant, or 0 while the request waits. */
  fence: number
  timeout: { ms: number; due: number } | null
}

const inOrder = (a: TrackedRequest, b: TrackedRequest): number => a.lease - b.lease || a.seq - b.seq

/** The open requests of HTTP callers, by number, by fence and by timeout. */
export class TrackedRequests {
  private readonly table: Table<TrackedRequest>
  private readonly byLease = new SortedMultiMap<number, TrackedRequest>()
  private readonly byFence = new MultiMap<number, TrackedRequest>()
  private readonly timeouts = new Timers<TrackedRequest>(inOrder)

  constructor(store: Store) {
    this.table = store.table<TrackedRequest>(
      'ticket',
      ({ lease, seq }) => `${lease}/${seq}`,
      (tracked) => this.track(tracked),
      TRACKED_REQUEST_SIZING,
    )
  }

  get nextDue(): number {
    return this.timeouts.nextDue
  }

  get(lease: number, seq: number): TrackedRequest | undefined {
    return this.byLease.get(lease)?.get(seq)
  }

  /** After an owner's grant has been taken over, several leases track the same fence, but no lease tracks it twice. */
  withFence(lease: number, fence: number): TrackedRequest | undefined {
    return [...this.byFence.get(fence)].find((tracked) => tracked.lease === lease)
  }

  add(tracked: TrackedRequest): void {
    this.track(tracked)
    this.table.save(tracked)
  }

  grant(tracked: TrackedRequest, fence: number): void {
    this.timeouts.delete(tracked)
    tracked.fence = fence
    tracked.timeout = null
    this.add(tracked)
  }

  takeTimedOut(now: number, maxCount: number): TrackedRequest[] {
    return this.timeouts.takeDue(now, maxCount)
  }

  remove(tracked: TrackedRequest): void {
    this.byLease.deleteFrom(tracked.lease, tracked.seq)
    this.byFence.delete(tracked.fence, tracked)
    this.timeouts.delete(tracked)
    this.table.delete(tracked)
  }

  *endLease(lease: number): Generator<undefined, undefined> {
    for (let tracked; (tracked = this.byLease.get(lease)?.first); yield) this.remove(tracked)
  }

  private track(tracked: TrackedRequest): void {
    if (!this.get(tracked.lease, tracked.seq)) this.byLease.addTo(tracked.lease, tracked.seq, tracked)
    if (tracked.fence > 0) this.byFence.add(tracked.fence, tracked)
    if (tracked.timeout) this.timeouts.set(tracked, tracked.timeout.due)
  }
}
