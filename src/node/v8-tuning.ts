// Sets the V8 flags with which a node serves.
import { setFlagsFromString } from 'node:v8'

const SERVING_FLAGS = [
  // Few objects survive a turn, so waking the helper threads of the garbage collector takes longer than the copying
  // that they would share.
  '--no-parallel-scavenge',
  // Without this flag, the heap may grow to four times the live data before it is collected.
  '--heap-growing-percent=30',
  // Node 20 has one optimizing compiler, which by default waits until thousands of entries have been applied. Later
  // versions of Node lack this flag.
  ...(process.versions.node.startsWith('20.') ? ['--interrupt-budget=10000'] : []),
]

/**
 * Keeps V8's young generation within the processor's cache. Call it before the node's modules are loaded, because
 * loading them would grow the generation.
 */
export function keepYoungGenerationSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1')
}

/**
 * Applies the flags for serving. Call it after the state has been loaded, since V8's defaults suit the loading better.
 */
export function tuneForServing(): void {
  for (const flag of SERVING_FLAGS) setFlagsFromString(flag)
}
