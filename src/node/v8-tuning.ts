// Sets the V8 flags with which a node serves.
import { PerformanceObserver } from 'node:perf_hooks'
import { getHeapSpaceStatistics, getHeapStatistics, setFlagsFromString } from 'node:v8'

/**
 * How far the heap may grow past its live data before it is collected. V8 would allow four times the live data. A large
 * heap gets a smaller share, as near to `bytes` as the range allows.
 */
const GROWTH = { mostPercent: 30, leastPercent: 10, bytes: 128 * 1024 * 1024 }
/**
 * Each of the two semi-spaces of V8's young generation may double until it holds this much. In much smaller ones,
 * waiting requests outlive two collections and must then be collected with the whole heap. Later versions of Node would
 * let the generation take well over 100 MiB.
 */
const SEMI_SPACE_BYTES = 6 * 1024 * 1024
const GROWTH_CHECK_INTERVAL_MS = 1000

const SERVING_FLAGS = [
  // Few objects survive a turn, so waking the helper threads of the garbage collector takes longer than the copying
  // that they would share.
  '--no-parallel-scavenge',
  `--heap-growing-percent=${GROWTH.mostPercent}`,
  // Node 20 has only one optimizing compiler, which is slow, and by default waits until thousands of entries have been
  // applied. With less inlining it finishes sooner, and its code serves as fast.
  ...(process.versions.node.startsWith('20.')
    ? ['--interrupt-budget=10000', '--max-inlined-bytecode-size-cumulative=200']
    : []),
]

/**
 * Keeps V8's young generation at its initial size until `tuneForServing`. Call it before the node's modules and its state
 * are loaded, because loading them would grow the generation to its maximum.
 */
export function keepYoungGenerationSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1')
}

/**
 * Limits the garbage that a large heap may hold, from now on. Call it before the state is loaded, so that loading a
 * large state takes no more memory than serving it.
 */
export function limitGarbageInLargeHeap(): void {
  let wasLarge = false
  setInterval(() => {
    const percent = Math.ceil((100 * GROWTH.bytes) / getHeapStatistics().used_heap_size)
    const isLarge = percent < GROWTH.mostPercent
    const allowed = isLarge ? Math.max(GROWTH.leastPercent, percent) : GROWTH.mostPercent
    if (isLarge || wasLarge) setFlagsFromString(`--heap-growing-percent=${allowed}`)
    wasLarge = isLarge
  }, GROWTH_CHECK_INTERVAL_MS).unref()
}

/**
 * Applies the flags for serving. Call it after the state has been loaded, since V8's defaults suit the loading better.
 */
export function tuneForServing(): void {
  for (const flag of SERVING_FLAGS) setFlagsFromString(flag)
  limitYoungGeneration()
}

/**
 * V8 accepts a maximum for the young generation only on the command line, so its growth is switched on and off. Any
 * collection can double the size, so each collection is followed by a check.
 */
function limitYoungGeneration(): void {
  let mayGrow = false
  new PerformanceObserver(() => {
    const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space')
    // `space_size` does not give the capacity, because in Node 26 it counts only the pages that are in use.
    const isSmall = young !== undefined && young.space_used_size + young.space_available_size < SEMI_SPACE_BYTES
    if (isSmall !== mayGrow) setFlagsFromString(`--semi-space-growth-factor=${isSmall ? 2 : 1}`)
    mayGrow = isSmall
  }).observe({ type: 'gc' })
}
