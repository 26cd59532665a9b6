import { Session } from 'node:inspector'
import { getHeapStatistics } from 'node:v8'

/** The collection stops the node for a time that grows with what is live, and should not cost an election. */
const MAX_RECORDS = 10_000
/** About twice the heap of a node that has just started. */
const MIN_HEAP_BYTES = 64 * 1024 * 1024

/**
 * V8 sizes its heap for the last burst, and a quiet node allocates too little to make it think again. This asks for
 * the collection that also gives pages back, through a session within the process that opens no port.
 */
export function shrinkHeap(liveRecords: number): void {
  if (liveRecords > MAX_RECORDS || getHeapStatistics().total_physical_size < MIN_HEAP_BYTES) return
  const session = new Session()
  session.connect()
  // V8 is still using the session when it calls back.
  session.post('HeapProfiler.collectGarbage', () => setImmediate(() => session.disconnect()))
}
