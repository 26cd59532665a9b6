// Preloaded into a node. It prints each gap between two turns of the event loop: when it began, its length, how much
// of it the thread ran for, and whether V8 collected its old generation in it.
import { openSync, readSync } from 'node:fs'
import { constants, PerformanceObserver } from 'node:perf_hooks'
import { isMainThread } from 'node:worker_threads'

const TICK_MS = 2
const LEAST_MS = 5
/** Collections are reported a turn or two late. */
const REPORT_AFTER_MS = 100

if (isMainThread) {
  const [schedstat, text] = [openSync('/proc/thread-self/schedstat'), Buffer.alloc(64)]
  const ranMs = () => parseInt(text.toString('latin1', 0, readSync(schedstat, text, 0, text.length, 0))) / 1e6
  const collections = []
  new PerformanceObserver((list) => {
    const major = list.getEntries().filter(({ detail }) => detail.kind !== constants.NODE_PERFORMANCE_GC_MINOR)
    collections.push(...major.map(({ startTime }) => startTime))
  }).observe({ entryTypes: ['gc'] })
  const report = (from, to) => {
    const collected = collections.some((at) => at >= from.wall && at <= to.wall)
    const began = performance.timeOrigin + from.wall
    console.log(`stall ${began} ${to.wall - from.wall} ${to.ran - from.ran} ${collected ? 'collecting' : 'working'}`)
  }
  let last
  setInterval(() => {
    const now = { wall: performance.now(), ran: ranMs() }
    if (last && now.wall - last.wall > LEAST_MS) setTimeout(report, REPORT_AFTER_MS, last, now).unref()
    last = now
  }, TICK_MS).unref()
}
