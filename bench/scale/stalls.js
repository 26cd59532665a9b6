// Reads what the probe and V8 print in a node.
import { fileURLToPath } from 'node:url'
import { rounded } from '../support/figures.js'

const PROBE = fileURLToPath(new URL('probe.js', import.meta.url))
export const PROBE_FLAGS = ['--import', PROBE, '--trace-gc', '--trace-gc-ignore-scavenger']

const ORIGIN = /^origin (\S+)$/gm
const STALL = /^stall (\S+) (\S+) (\S+)$/gm
/**
 * Matches when a major collection ended, its last pause, and the time since V8 began to mark, which V8 does in slices
 * between other work.
 */
const MAJOR_COLLECTION = /(\d+) ms: Mark-Compact .*? MB,.*? ([\d.]+) \/ (?:.*walltime since start of marking (\d+))?/g

const numbersIn = (text, pattern) =>
  [...text.matchAll(pattern)].map(([, ...fields]) => fields.map((field = 0) => Number(field)))

function stallsOf({ child }, from) {
  // A node that restarts with the allocator's settings loads the probe again, and its times then have a new origin.
  const stdout = child.stdout.slice([...child.stdout.matchAll(ORIGIN)].at(-1).index)
  const [[origin]] = numbersIn(stdout, ORIGIN)
  const collections = numbersIn(stdout, MAJOR_COLLECTION)
  return numbersIn(stdout, STALL)
    .filter(([began]) => origin + began >= from)
    .map(([began, wall, ran]) => {
      const overlaps = ([ended, pause, marking]) => began <= ended && began + wall >= ended - Math.max(pause, marking)
      return { wall, ran, collecting: collections.some(overlaps) }
    })
}

/** Returns a function that reports the longest stalls which began between `from` and its call. */
export function watchStalls(nodes, from = Date.now()) {
  return () => {
    const stalls = nodes.flatMap((node) => stallsOf(node, from))
    const longest = (collecting) => {
      const some = stalls.filter((stall) => stall.collecting === collecting)
      const [wall, ran] = ['wall', 'ran'].map((key) => rounded(Math.max(0, ...some.map((stall) => stall[key]))))
      return `${ran} ms running, ${wall} ms by the clock`
    }
    return `${longest(false)}; during a major collection: ${longest(true)}`
  }
}
