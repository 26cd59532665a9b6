import type { SimCluster } from '../cluster.js'
import type { SimNode } from '../node.js'
import { check } from '../violation.js'

/**
 * Checks linearizable reads by reading from nodes at the moments when the result is most likely to be stale. The
 * clients' own reads seldom reach a deposed leader in the short time before it learns of the new term.
 */
export function probeReads(cluster: SimCluster): void {
  const { prng, nodes } = cluster
  const probe = ({ name, run: { process, replica } }: SimNode): void => {
    process.input(0, () => {
      const { committed } = cluster
      replica.read((current) => {
        const { applied } = replica
        const figures = (): string =>
          `${name} answered a read at entry ${applied}, and was asked after entry ${committed}`
        // The violation is thrown from a separate event, because the node would survive an error thrown in this
        // callback.
        if (current && applied < committed) process.input(0, () => check(false, 'linearizable', figures))
      })
    })
  }
  cluster.on('elected', (node) => prng.chance(0.5) && probe(node))
  cluster.on('committed', ({ term }) => {
    for (const node of nodes) {
      if (!node.up) continue
      const { raft } = node.replica
      if (prng.chance(raft.term < term && raft.leader !== null ? 0.3 : 0.005)) probe(node)
    }
  })
}
