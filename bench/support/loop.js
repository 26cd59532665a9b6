import { setTimeout as sleep } from 'node:timers/promises'
import { cpuSecondsOf, median, percentile } from './figures.js'

const RUN_UP_MS = 300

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
 * Returns a function that tells how fast a count has risen since now. Processor time is in microseconds for each unit
 * counted, and the nodes' time is the sum of all of them.
 */
export function startMeter(servers, countNow) {
  const read = () => [countNow(), performance.now() / 1000, servers.cpuSeconds(), cpuSecondsOf(process.pid)]
  const before = read()
  return () => {
    const [count, elapsed, nodes, client] = read().map((value, at) => value - before[at])
    const [nodesCpu, clientCpu] = [nodes, client].map((cpuSeconds) => (1e6 * cpuSeconds) / count)
    return { from: before[0], perSecond: count / elapsed, nodesCpu, clientCpu }
  }
}

export async function measureCount(servers, countNow, seconds, runUpMs = RUN_UP_MS) {
  await sleep(runUpMs)
  const readMeter = startMeter(servers, countNow)
  await sleep(1000 * seconds)
  return readMeter()
}

/** A step that returns false is not counted. */
export async function measureLoop(servers, steps, seconds, runUpMs) {
  const latencies = []
  const stop = keepBusy(steps, (counts, ms) => counts !== false && latencies.push(ms))
  const { from, ...figures } = await measureCount(servers, () => latencies.length, seconds, runUpMs)
  await stop()
  // The steps that were still running at the end are among the latencies, or a starved step would never show.
  const measured = latencies.slice(from)
  return { ...figures, medianMs: median(measured), p99Ms: percentile(measured, 99) }
}
