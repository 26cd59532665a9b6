import { Session } from 'node:inspector'
import { getHeapStatistics } from 'node:v8'

/**
 * The heap is not shrunk with more live records than this. A full collection pauses the node for a time that grows with
 * the live data, and a long pause would cause an election.
 */
const MAX_RECORDS = 10_000
/** A heap below this size is left alone. The size is about twice the heap of a node that has just started. */
const MIN_HEAP_BYTES = 64 * 1024 * 1024

/**
 * Returns unused heap to the system. V8 sizes its heap for the last burst of work, and an idle node allocates too
 * little to trigger a collection. The inspector can request a collection that also releases pages, and its session
 * stays within the process and opens no port.
 */
export function shrinkHeap(liveRecords: number): void {
  if (liveRecords > MAX_RECORDS || getHeapStatistics().total_physical_size < MIN_HEAP_BYTES) return
  const session = new Session()
  session.connect()
  // The session is disconnected later, because V8 is still using it when it calls back.
  session.post('HeapProfiler.collectGarbage', () => setImmediate(() => session.disconnect()))
}
