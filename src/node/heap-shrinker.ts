import { Session } from 'node:inspector'
import { getHeapStatistics } from 'node:v8'
import type { Cancel, Clock } from '../base/clock.js'

/** How long a node must have been idle before its heap is shrunk. */
const IDLE_MS = 30_000
/**
 * The heap is not shrunk with more live records than this. A full collection pauses the node for a time that grows with
 * the live data, and a long pause would cause an election.
 */
const MAX_RECORDS = 10_000
/** A heap below this size is left alone. The size is about twice the heap of a node that has just started. */
const MIN_HEAP_BYTES = 64 * 1024 * 1024

/** What the shrinker reads of a replica. */
interface ObservedReplica {
  readonly idleForMs: number
  readonly machine: { store: { size: number } }
}

/**
 * Delays the return of a node's spare heap until the node has been idle for a while. Shrinking the heap also discards
 * much of V8's optimized code, and the node runs at about half its speed until that code has been compiled again. A
 * short pause between two bursts of work must therefore not cause it.
 */
export class HeapShrinker {
  private cancel: Cancel | undefined
  private stopped = false

  constructor(
    private readonly replica: ObservedReplica,
    private readonly clock: Clock,
    private readonly shrink: () => void,
  ) {}

  /** Shrinks the heap once, as soon as the replica has been idle for long enough. */
  request(): void {
    if (this.stopped) return
    this.cancel?.()
    const leftMs = IDLE_MS - this.replica.idleForMs
    if (leftMs > 0) this.cancel = this.clock.after(leftMs, () => this.request())
    else if (this.replica.machine.store.size <= MAX_RECORDS) this.shrink()
  }

  stop(): void {
    this.stopped = true
    this.cancel?.()
  }
}

/**
 * Returns unused heap to the system. V8 sizes its heap for the last burst of work, and an idle node allocates too
 * little to trigger a collection. The inspector can request a collection that also releases pages, and its session
 * stays within the process and opens no port.
 */
export function shrinkHeap(): void {
  if (getHeapStatistics().total_physical_size < MIN_HEAP_BYTES) return
  const session = new Session()
  session.connect()
  // The session is disconnected later, because V8 is still using it when it calls back.
  session.post('HeapProfiler.collectGarbage', () => setImmediate(() => session.disconnect()))
}
