import { eventually } from '#chaos/process/child.js'
import { Machine } from '#src/machine/machine.js'

/** The state hash of a new cluster of `size` voters, once the first `running` of them have reported this heap limit. */
function hashAfterReports(size, running, heapBytes) {
  const voters = Array.from({ length: size }, (_, at) => at + 1)
  const reportOf = (member) => ({ type: 'report-heap', client: '', version: 2, member, heapBytes, voters, revision: 0 })
  const machine = Machine.forNewCluster()
  machine.apply(0, voters.slice(0, running).map(reportOf))
  return machine.store.hash()
}

/**
 * Waits until every running node of a new, unused cluster has put its heap limit in the state. Each does so within
 * about a second of the first election, so a test that expects an unchanged state must not take its first hash sooner.
 */
export function untilHeapsReported(cluster, running = cluster.nodes.length) {
  return eventually(async () => {
    const nodes = (await cluster.status()).nodes.filter(({ reachable }) => reachable)
    const heapBytes = nodes[0]?.vitals.memory.smallestHeapBytes
    if (nodes.length !== running || !heapBytes) return false
    const expected = hashAfterReports(cluster.nodes.length, running, heapBytes)
    return nodes.every(({ stateHash }) => stateHash === expected)
  })
}
