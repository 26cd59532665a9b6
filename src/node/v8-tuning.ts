import { setFlagsFromString } from 'node:v8'

const SERVING_FLAGS = [
  // Little survives a turn, so waking helper threads takes longer than the copying that they would share.
  '--no-parallel-scavenge',
  // Otherwise the heap may grow to four times what is live before it is collected.
  '--heap-growing-percent=30',
  // Node 20 has one optimizing compiler, which would wait for thousands of entries. Later ones lack the flag.
  ...(process.versions.node.startsWith('20.') ? ['--interrupt-budget=10000'] : []),
]

/** Keeps V8's young generation within the processor's cache. Loading the node's modules would grow it, so call this first. */
export function keepYoungGenerationSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1')
}

/** V8's defaults suit the loading of the state, so call this after it. */
export function tuneForServing(): void {
  for (const flag of SERVING_FLAGS) setFlagsFromString(flag)
}
