// Decides how large a node's JavaScript heap may grow. The cluster's memory budget follows from the smallest heap among
// the voters.
import { totalmem } from 'node:os'
import { getHeapStatistics } from 'node:v8'
import { MIB } from '../api/memory.js'

/** The part of its memory that a node needs outside its heap, for code, V8's young generation, LevelDB and sockets. */
const OUTSIDE_HEAP = { share: 0.25, minBytes: 256 * MIB }
const MIN_HEAP_BYTES = 96 * MIB
/** The log that a leader keeps for a slow follower may take this much of the heap. */
const RETAINED_LOG_SHARE = 1 / 16

const HEAP_FLAG = /--max[-_]old[-_]space[-_]size[= ]"?(\d+)/g

/**
 * Returns the heap limit that an operator has given. As in Node, the last flag counts, and the command line comes after
 * NODE_OPTIONS.
 */
export function explicitHeapBytes(nodeOptions = '', execArgv: string[] = []): number | undefined {
  const megabytes = Number([...[nodeOptions, ...execArgv].join(' ').matchAll(HEAP_FLAG)].at(-1)?.[1])
  return megabytes > 0 ? megabytes * MIB : undefined
}

export function heapBytesWithin(memoryBytes: number): number {
  const outside = Math.max(OUTSIDE_HEAP.minBytes, OUTSIDE_HEAP.share * memoryBytes)
  return MIB * Math.floor(Math.max(MIN_HEAP_BYTES, memoryBytes - outside) / MIB)
}

/**
 * Returns the memory limit of this process's control group. Without a limit, Node reports 0 or a figure above the
 * host's memory.
 */
function containerBytes(): number | undefined {
  const limit = process.constrainedMemory()
  return limit > 0 && limit < totalmem() ? limit : undefined
}

/** Returns the heap that this process can count on. V8's own default may be more than a small container or host has. */
export function heapLimitBytes(): number {
  const explicit = explicitHeapBytes(process.env.NODE_OPTIONS, process.execArgv)
  return explicit ?? Math.min(getHeapStatistics().heap_size_limit, heapBytesWithin(containerBytes() ?? totalmem()))
}

export const retainedLogBytesFor = (heapBytes: number, atMost: number): number =>
  Math.min(atMost, RETAINED_LOG_SHARE * heapBytes)

/**
 * Sets the heap limit of the nodes that this process will start, since the limit is fixed once a process has begun. The
 * nodes get the limit that this process was given, or else equal shares of its container.
 */
export function sizeHeapsOfNodes(nodeCount: number): void {
  const { NODE_OPTIONS = '' } = process.env
  const container = containerBytes()
  const bytes =
    explicitHeapBytes(NODE_OPTIONS, process.execArgv) ??
    (container && heapBytesWithin(container / Math.max(1, nodeCount)))
  if (bytes === undefined || bytes === explicitHeapBytes(NODE_OPTIONS)) return
  process.env.NODE_OPTIONS = `${NODE_OPTIONS} --max-old-space-size=${bytes / MIB}`.trim()
}
