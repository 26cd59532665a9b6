// What the kernel's scheduler has done with a process, which tells a starved process from a hung one.
import { readdirSync, readFileSync } from 'node:fs'
import { statOf } from '../base/processes.js'

export interface ThreadSample {
  /** R if it runs or waits for a processor, which includes being throttled by a cgroup. T if it is stopped. */
  state: string
  cpuMs: number
  /** The time spent waiting for a processor. The kernel adds each wait only when it ends. */
  waitMs: number
}

export interface ProcessSample {
  pid: number
  at: number
  /** By thread id. The main thread has the id of the process. Empty on a system without /proc. */
  threads: Map<number, ThreadSample>
}

/** The shares of an interval, from 0 to 1. In the rest of it the process was starved: it waited for a processor. */
export interface Usage {
  /** The main thread ran. */
  running: number
  /** The main thread did not run, though no thread was waiting for a processor. */
  blocked: number
  /** A signal or a debugger has stopped the process. */
  stopped: boolean
}

/** A thread may end at any moment, and a kernel may be built without scheduler statistics. */
function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read()
  } catch {
    return undefined
  }
}

export function sampleProcess(pid: number): ProcessSample {
  const threads = new Map<number, ThreadSample>()
  for (const thread of (unlessMissing(() => readdirSync(`/proc/${pid}/task`)) ?? []).map(Number)) {
    const stat = statOf(pid, thread)
    const waitNs = unlessMissing(() => readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'latin1').split(' ')[1])
    if (stat) threads.set(thread, { state: stat.state ?? '', cpuMs: stat.cpuMs, waitMs: Number(waitNs ?? 0) / 1e6 })
  }
  return { pid, at: performance.now(), threads }
}

/** Every thread's waiting counts, since the main thread may be waiting for one that syncs or collects garbage. */
export function usageBetween(before: ProcessSample, after: ProcessSample): Usage {
  const elapsedMs = after.at - before.at
  let [runningMs, starvedMs] = [0, 0]
  for (const [thread, now] of after.threads) {
    const earlier = before.threads.get(thread)
    if (!earlier) continue
    const cpuMs = now.cpuMs - earlier.cpuMs
    if (thread === after.pid) runningMs = cpuMs
    // A wait that has not ended is missing from `waitMs`, and that is the very wait of a badly starved thread.
    const stayedRunnable = earlier.state === 'R' && now.state === 'R'
    starvedMs = Math.max(starvedMs, stayedRunnable ? elapsedMs - cpuMs : now.waitMs - earlier.waitMs)
  }
  const running = Math.min(1, runningMs / elapsedMs)
  const stopped = after.threads.get(after.pid)?.state.toUpperCase() === 'T'
  return { running, blocked: Math.max(0, 1 - running - starvedMs / elapsedMs), stopped }
}
