// Measures the cost of one item of a fan-out, at two lengths of the list.
import { median, rounded, times } from '../support/figures.js'
import { withCluster } from './setup.js'
import { PROBE_FLAGS, watchStalls } from './stalls.js'

const CONCURRENCY = 512
const SMALL_RUNS = 3

/** The list is in the run's input, and each item's `priority` reads that input, so a cost that grows with it shows. */
const WORKFLOW = {
  workflow: 'bulk',
  tasks: { add: { forEach: 'input.digits', concurrency: CONCURRENCY, priority: { cel: 'input.priority' } } },
}

/** The small runs come before and after the large one, so that a change in the machine's speed affects both sizes. */
export function fanOut({ waiters: size }) {
  const scene = async ({ servers, clients: [admin, worker], term }) => {
    await admin.deployWorkflow(WORKFLOW)
    await worker.work({ add: ({ item, index, input }) => item + index + input.priority }, { concurrency: CONCURRENCY })
    async function measure(count) {
      const digits = times(count, (at) => at % 10)
      const [began, cpuSeconds] = [performance.now(), servers.cpuSeconds()]
      const run = await admin.startRun('bulk', { input: { digits, priority: 0 } })
      const { add } = (await run.result()).output
      const cost = {
        clock: (1000 * (performance.now() - began)) / count,
        cpu: (1e6 * (servers.cpuSeconds() - cpuSeconds)) / count,
      }
      if (digits.some((digit, at) => add[at] !== digit + at)) throw new Error('a result is missing or out of order')
      await run.remove()
      return cost
    }
    const small = []
    const measureSmall = async () => {
      for (let count = 0; count < SMALL_RUNS; count++) small.push(await measure(size / 10))
    }
    // The first run only warms the nodes up.
    await measure(size / 5)
    await measureSmall()
    const [firstTerm, stalls] = [await term(), watchStalls(servers.nodes)]
    const large = await measure(size)
    const harm = `${stalls()}; ${(await term()) - firstTerm} elections`
    await measureSmall()
    const compare = (key) => {
      const few = median(small.map((cost) => cost[key]))
      return `${rounded(few)} µs; ${rounded(large[key])} µs; ratio ${(large[key] / few).toFixed(2)}`
    }
    const sizes = `an item among ${rounded(size / 10)}; among ${rounded(size)}`
    return [
      [`the nodes' CPU for ${sizes}`, compare('cpu')],
      [`the time for ${sizes}`, compare('clock')],
      ['the longest stall in the large run', harm],
    ]
  }
  return withCluster(scene, { nodeFlags: PROBE_FLAGS })
}
