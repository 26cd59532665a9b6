import { HeapReporter } from '../../src/replica/heap-reporter.js'
import type { SimCluster } from './cluster.js'
import type { SimNode } from './node.js'

/** Has every node report a heap each time it starts, as a real one does. Call it before any has started. */
export function reportHeaps(cluster: SimCluster, heapBytesOf: (node: SimNode) => number): void {
  cluster.on('started', (node) => void new HeapReporter(node.replica, node.run.process, heapBytesOf(node)))
}
