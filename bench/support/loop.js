import { setTimeout as sleep } from 'node:timers/promises'
import { cpuSecondsOf, median } from './figures.js'

const RUN_UP_MS = 500

/** Repeats each step as soon as it has returned, until `stop`. Any error ends the benchmark. */
export function keepBusy(steps, onStep = () => undefined) {
  let running = true
  const ended = Promise.all(
    steps.map(async (step) => {
      while (running) {
        const began = performance.now()
        onStep(await step(), performance.now() - began)
      }
    }),
  )
  return () => {
    running = false
    return ended
  }
}

/** A step that returns false is not counted. CPU is in microseconds a step, and that of the nodes is of all three. */
export async function measureLoop(servers, steps, seconds) {
  let latencies = []
  const stop = keepBusy(steps, (counts, ms) => counts !== false && latencies.push(ms))
  const read = () => [performance.now() / 1000, servers.cpuSeconds(), cpuSecondsOf(process.pid)]
  await sleep(RUN_UP_MS)
  latencies = []
  const before = read()
  await sleep(1000 * seconds)
  const [elapsed, nodes, client] = read().map((value, at) => value - before[at])
  const count = latencies.length
  await stop()
  const [nodesCpu, clientCpu] = [nodes, client].map((cpuSeconds) => (1e6 * cpuSeconds) / count)
  return { perSecond: count / elapsed, medianMs: median(latencies), nodesCpu, clientCpu }
}
