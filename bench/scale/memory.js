import { MIB } from '#src/api/memory.js'
import { FILLERS } from '../../test/support/fillers.js'
import { fillEach, startSmallCluster } from '../../test/support/small-heap.js'
import { megabytesOf } from '../support/figures.js'

/** These are the kinds of record whose real size comes closest to the estimate. */
const WITH_SNAPSHOT = ['held locks', 'locks with long names', 'sessions', 'runs with large inputs', 'tokens']
const SAMPLE_INTERVAL_MS = 50

const largestNode = (cluster, field) =>
  Math.max(...[...cluster.children.values()].map((child) => megabytesOf(child.process.pid, field)))

/**
 * Tracks the nodes' peak of anonymous memory, which is the part that the kernel cannot evict under a memory limit.
 * Linux records no such peak, so it is sampled.
 */
function trackAnonymousMemory(cluster) {
  let most = 0
  const timer = setInterval(() => {
    try {
      most = Math.max(most, largestNode(cluster, 'RssAnon'))
    } catch {
      // A node that has died has no figure, and the scene itself reports its death.
    }
  }, SAMPLE_INTERVAL_MS)
  return { most: () => most, stop: () => clearInterval(timer) }
}

/** Fills a cluster whose nodes have 256 MB of heap with every kind of record. It fails if a node dies. */
export async function memory() {
  const { NODE_OPTIONS = '' } = process.env
  const cluster = await startSmallCluster()
  const rows = []
  const anonymous = trackAnonymousMemory(cluster)
  try {
    const kinds = Object.keys(FILLERS)
    for await (const { kind, refusal, usedBytes } of fillEach(cluster, kinds, WITH_SNAPSHOT))
      rows.push([`${kind}: the answer, and the MiB in use`, `${refusal.code}, ${(usedBytes / MIB).toFixed(1)}`])
    return [
      ...rows,
      ['the most resident memory of a node, MB', largestNode(cluster, 'VmHWM').toFixed(0)],
      ['the most without mapped files, MB', anonymous.most().toFixed(0)],
    ]
  } finally {
    anonymous.stop()
    process.env.NODE_OPTIONS = NODE_OPTIONS
    await cluster.destroy()
  }
}
