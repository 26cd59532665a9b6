// Reads the kernel's scheduler statistics, to tell a process that is starved of processor time from one that hangs.
import { readdirSync, readFileSync } from 'node:fs'
import { statOf } from '../base/processes.js'

export interface ThreadSample {
  /** The state is R if the thread runs, waits for a processor or is throttled by a cgroup, and T if it is stopped. */
  state: string
  cpuMs: number
  /** The time spent waiting for a processor. The kernel adds each wait only when it ends. */
  waitMs: number
}

export interface ProcessSample {
  pid: number
  at: number
  /** The samples by thread id. The main thread has the id of the process. The map is empty without /proc. */
  threads: Map<number, ThreadSample>
}

/** How a process spent an interval, as shares from 0 to 1. For the rest of the interval it waited for a processor. */
export interface Usage {
  /** The share in which the main thread ran. */
  running: number
  /** The share in which the main thread did not run, although no thread was waiting for a processor. */
  blocked: number
  /** A signal or a debugger has stopped the process. */
  stopped: boolean
}

/** Returns undefined if the read fails: a thread may end at any moment, and a kernel may lack scheduler statistics. */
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

/**
 * Compares two samples. The longest wait of any thread counts as starvation, because the main thread may itself be
 * waiting for a thread that syncs or collects garbage.
 */
export function usageBetween(before: ProcessSample, after: ProcessSample): Usage {
  const elapsedMs = after.at - before.at
  let [runningMs, starvedMs] = [0, 0]
  for (const [thread, now] of after.threads) {
    const earlier = before.threads.get(thread)
    if (!earlier) continue
    const cpuMs = now.cpuMs - earlier.cpuMs
    if (thread === after.pid) runningMs = cpuMs
    // `waitMs` leaves out a wait that has not ended, and a badly starved thread is in just such a wait. So a thread
    // that was runnable in both samples counts as starved whenever it did not run.
    const stayedRunnable = earlier.state === 'R' && now.state === 'R'
    starvedMs = Math.max(starvedMs, stayedRunnable ? elapsedMs - cpuMs : now.waitMs - earlier.waitMs)
  }
  const running = Math.min(1, runningMs / elapsedMs)
  const stopped = after.threads.get(after.pid)?.state.toUpperCase() === 'T'
  return { running, blocked: Math.max(0, 1 - running - starvedMs / elapsedMs), stopped }
}
