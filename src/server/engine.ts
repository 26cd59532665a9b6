import { setFlagsFromString } from 'node:v8'

const FLAGS = [
  // Little survives a turn, so waking helper threads takes longer than the copying that they would share.
  '--no-parallel-scavenge',
  // The young generation stays at the few megabytes that it has now, and so within the processor's cache.
  '--semi-space-growth-factor=1',
  // Otherwise the heap may grow to four times what is live before it is collected.
  '--heap-growing-percent=30',
]

/** Node 20 has one optimizing compiler, and would run what happens once an entry unoptimized for thousands of entries. */
const NODE_20_FLAGS = ['--interrupt-budget=10000']

/** Call it before the node's modules load, since loading them grows the young generation. */
export function tuneEngine(): void {
  for (const flag of [...FLAGS, ...(process.versions.node.startsWith('20.') ? NODE_20_FLAGS : [])])
    setFlagsFromString(flag)
}
