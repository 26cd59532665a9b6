// This module is preloaded into a node. It prints each gap between two turns of the event loop: when the gap began, its
// length, and for how much of it the thread ran. Its times count from the start of V8, as those of `--trace-gc` do.
import { openSync, readSync } from 'node:fs'
import { isMainThread } from 'node:worker_threads'

const TICK_MS = 2
const MIN_MS = 5

if (isMainThread) {
  const [schedstat, text] = [openSync('/proc/thread-self/schedstat'), Buffer.alloc(64)]
  const ranMs = () => parseInt(text.toString('latin1', 0, readSync(schedstat, text, 0, text.length, 0))) / 1e6
  const { v8Start } = performance.nodeTiming
  console.log(`origin ${performance.timeOrigin + v8Start}`)
  let last
  setInterval(() => {
    const now = { wall: performance.now() - v8Start, ran: ranMs() }
    if (last && now.wall - last.wall > MIN_MS)
      console.log(`stall ${last.wall} ${now.wall - last.wall} ${now.ran - last.ran}`)
    last = now
  }, TICK_MS).unref()
}
