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

/**
 * Measures how fast a count rises. Processor time is in microseconds for each unit counted, and the nodes' time is the
 * sum of all three.
 */
export async function measureCount(servers, countNow, seconds) {
  const read = () => [countNow(), performance.now() / 1000, servers.cpuSeconds(), cpuSecondsOf(process.pid)]
  await sleep(RUN_UP_MS)
  const before = read()
  await sleep(1000 * seconds)
  const after = read()
  const [count, elapsed, nodes, client] = after.map((value, at) => value - before[at])
  const [nodesCpu, clientCpu] = [nodes, client].map((cpuSeconds) => (1e6 * cpuSeconds) / count)
  return { from: before[0], to: after[0], perSecond: count / elapsed, nodesCpu, clientCpu }
}

/** A step that returns false is not counted. */
export async function measureLoop(servers, steps, seconds) {
  const latencies = []
  const stop = keepBusy(steps, (counts, ms) => counts !== false && latencies.push(ms))
  const { from, to, ...figures } = await measureCount(servers, () => latencies.length, seconds)
  await stop()
  return { ...figures, medianMs: median(latencies.slice(from, to)) }
}
