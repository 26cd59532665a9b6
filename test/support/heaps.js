import { eventually } from '#chaos/process/child.js'

/**
 * Waits until every running node of a new, unused cluster has put its heap limit in the state. Each does so within
 * about a second of the first election, so a test that expects an unchanged state must not take its first hash sooner.
 */
export function untilHeapsReported(cluster, running = cluster.nodes.length) {
  return eventually(async () => {
    const nodes = (await cluster.status()).nodes.filter(({ reachable }) => reachable)
    const isReported = ({ vitals, stateHash }) =>
      vitals.memory.reportedHeaps === running && stateHash === nodes[0].stateHash
    return nodes.length === running && nodes.every(isReported)
  })
}
