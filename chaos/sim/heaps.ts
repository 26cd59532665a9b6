import { HeapReporter } from '../../src/service/heap-reporter.js'
import type { SimCluster } from './cluster.js'
import type { SimNode } from './node.js'

/**
 * Makes every node report its heap limit each time it starts, as a real node does. Call this before any node has
 * started.
 */
export function reportHeaps(cluster: SimCluster, heapBytesOf: (node: SimNode) => number): void {
  cluster.on('started', (node) => void new HeapReporter(node.replica, node.run.process, heapBytesOf(node)))
}
