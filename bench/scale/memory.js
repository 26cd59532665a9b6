import { MIB } from '#src/api/memory.js'
import { FILLERS } from '../../test/support/fillers.js'
import { fillEach, startSmallCluster } from '../../test/support/small-heap.js'
import { megabytesOf } from '../support/figures.js'

/** These are the kinds of record whose real size comes closest to the estimate. */
const WITH_SNAPSHOT = ['held locks', 'locks with long names', 'sessions', 'runs with large inputs', 'tokens']

/** Fills a cluster whose nodes have 256 MB of heap with every kind of record. It fails if a node dies. */
export async function memory() {
  const { NODE_OPTIONS = '' } = process.env
  const cluster = await startSmallCluster()
  const rows = []
  try {
    const kinds = Object.keys(FILLERS)
    for await (const { kind, refusal, usedBytes } of fillEach(cluster, kinds, WITH_SNAPSHOT))
      rows.push([`${kind}: the answer, and the MiB in use`, `${refusal.code}, ${(usedBytes / MIB).toFixed(1)}`])
    const peaks = [...cluster.children.values()].map((child) => megabytesOf(child.process.pid, 'VmHWM'))
    return [...rows, ['the most resident memory of a node, MB', Math.max(...peaks).toFixed(0)]]
  } finally {
    process.env.NODE_OPTIONS = NODE_OPTIONS
    await cluster.destroy()
  }
}
