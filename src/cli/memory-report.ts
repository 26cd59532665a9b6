// What the command line says about the memory budget.
import { budgetForHeap, formatBytes, MEMORY_KINDS, type MemoryView } from '../api/memory.js'
import type { ClusterStatus } from '../client/status.js'

/** Work is refused when it would exceed the budget, so a full cluster usually stays just below 100%. */
const FULL_SHARE = 0.98

/** As the node that has applied the most sees it. A node of the first release reports none. */
export function memoryOf(nodes: ClusterStatus['nodes']): MemoryView | undefined {
  const [latest] = nodes.toSorted((a, b) => (b.applied ?? -1) - (a.applied ?? -1))
  return latest?.vitals?.memory
}

export function describeMemory(memory: MemoryView | undefined): string[] {
  if (memory === undefined) return []
  const { usedBytes, budgetBytes, smallestHeapBytes, usedByKind } = memory
  if (budgetBytes === null) return []
  const source = budgetBytes < budgetForHeap(smallestHeapBytes ?? Infinity) ? ', set by the limit memoryBytes' : ''
  const heap = smallestHeapBytes === null ? '' : `; the smallest voter's heap is ${formatBytes(smallestHeapBytes)}`
  const largest = MEMORY_KINDS.reduce((most, kind) => (usedByKind[kind] > usedByKind[most] ? kind : most))
  const lines = [
    `memory: ${formatBytes(usedBytes)} of a budget of ${formatBytes(budgetBytes)}${source}${heap}`,
    `the kind of record that takes the most memory: ${largest}, with ${formatBytes(usedByKind[largest])}`,
  ]
  if (usedBytes >= FULL_SHARE * budgetBytes)
    lines.push('the memory budget is full: new work that does not fit is refused with LIMIT')
  return lines
}

/** A warning, if the heaps give a smaller budget than this value of the limit `memoryBytes`. */
export function describeIneffectiveLimit(memoryBytes: number, memory: MemoryView | undefined): string | undefined {
  const heapBudget = budgetForHeap(memory?.smallestHeapBytes ?? Infinity)
  if (memoryBytes <= heapBudget) return undefined
  return (
    `memoryBytes is set, but has no effect: the smallest voter's heap allows a budget of only ${formatBytes(heapBudget)}. ` +
    'To raise the budget, give every voter a larger heap'
  )
}
