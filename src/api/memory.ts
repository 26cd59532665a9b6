// The memory budget, as operators see it and as nodes report to it.

/** Every table of the replicated state counts under one of these. */
export const MEMORY_KINDS = [
  'sessions',
  'participants',
  'requests',
  'leases',
  'receipts',
  'messages',
  'groups',
  'instances',
  'workflows',
  'runs',
  'schedules',
  'workers',
  'settings',
] as const

export type MemoryKind = (typeof MEMORY_KINDS)[number]

/** A voter proposes this command when the state does not show its heap limit, or shows an older list of voters. */
export interface HeapReport {
  type: 'report-heap'
  member: number
  heapBytes: number
  /** The voters of the last membership that the sender knew to be committed, and the revision of that membership. */
  voters: number[]
  revision: number
}

export const MIB = 1024 * 1024

/** What a node needs whatever its state: its code, its queues of commands, and the log between two checkpoints. */
const BASE_HEAP_BYTES = 96 * MIB
/**
 * The budget's share of the rest of the heap. A node that installs a snapshot holds two states, each of which may have
 * reached the ceiling. The remainder is for client buffers, for log that is kept for a slow follower, and for encoding.
 */
const HEAP_SHARE = 0.3
const MIN_BUDGET_BYTES = 4 * MIB

export const budgetForHeap = (heapBytes: number): number =>
  Math.max(MIN_BUDGET_BYTES, Math.floor(HEAP_SHARE * (heapBytes - BASE_HEAP_BYTES)))

export function formatBytes(bytes: number): string {
  if (bytes < MIB) return `${Math.ceil(bytes / 1024)} KiB`
  return `${Number((bytes / MIB).toFixed(bytes < 100 * MIB ? 1 : 0))} MiB`
}
