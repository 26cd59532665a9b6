import { quote } from '../wire/errors.js'
import { withClient } from './cluster-access.js'
import type { ClientFlags } from './options.js'
import { counted, report } from './output.js'
import { WaitGraph } from './wait-graph.js'
import { describeWaits } from './wait-report.js'

export async function why(label: string | undefined, flags: ClientFlags): Promise<void> {
  const all = await withClient(flags, (client) => client.listWaits())
  const roots = label === undefined ? all : all.filter((wait) => wait.label === label)
  const graph = new WaitGraph(all)
  const { waits, cycles } = graph.trace(roots)
  const answer = {
    waiters: waits,
    cycles: cycles.map(({ steps, ...cycle }) => ({
      steps: steps.map(({ wait, blocker }) => ({ waiter: wait.id, blocker: blocker.id })),
      ...cycle,
    })),
  }
  report(answer, flags.json, () => {
    if (roots.length > 0) return describeWaits(graph, roots, cycles)
    if (label === undefined) return ['nobody is waiting']
    const rest =
      all.length > 0 ? `"petrel why" shows the cluster's ${counted(all.length, 'waiter')}` : 'nobody is waiting'
    return [`no waiter has the label ${quote(label)}; ${rest}`]
  })
}
