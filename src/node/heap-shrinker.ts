import { Session } from 'node:inspector'
import { getHeapStatistics } from 'node:v8'
import type { Cancel, Clock } from '../base/clock.js'

/** A node is quiet once an interval of this length has passed with at most `MAX_QUIET_OPERATIONS`. */
const INTERVAL_MS = 30_000
const MAX_QUIET_OPERATIONS = 600
/**
 * The heap is not shrunk with more live records than this. A full collection pauses the node for a time that grows with
 * the live data, and a long pause would cause an election.
 */
const MAX_RECORDS = 10_000
/** A heap below this size is left alone. The size is about twice the heap of a node that has just started. */
const MIN_HEAP_BYTES = 64 * 1024 * 1024

export interface HeapShrinkerHost {
  clock: Clock
  /** The number of operations that the node has applied so far, without renewals. */
  operations(): number
  liveRecords(): number
  shrink(): void
}

/**
 * Decides when a node returns its spare heap to the system: once after each burst of work, when the node has been quiet
 * for a whole interval. Shrinking also discards much of V8's optimized code, and the node runs at about half its speed
 * until that code has been compiled again. A short pause between two bursts must therefore not cause it.
 */
export class HeapShrinker {
  private operationsBefore = 0
  private hasSpareHeap = false
  private cancel: Cancel | undefined

  constructor(private readonly host: HeapShrinkerHost) {
    this.checkLater()
  }

  stop(): void {
    this.cancel?.()
  }

  private checkLater(): void {
    this.cancel = this.host.clock.after(INTERVAL_MS, () => {
      this.check()
      this.checkLater()
    })
  }

  private check(): void {
    const operations = this.host.operations()
    const wasBusy = operations - this.operationsBefore > MAX_QUIET_OPERATIONS
    this.operationsBefore = operations
    // Many records count like a burst, because the end of one lease can delete them all without any operation.
    if (wasBusy || this.host.liveRecords() > MAX_RECORDS) this.hasSpareHeap = true
    else if (this.hasSpareHeap) {
      this.hasSpareHeap = false
      this.host.shrink()
    }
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
