// Finds and kills the processes of a POSIX session, which has nothing to do with a Petrel session.
import { readdirSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { HAS_PROC, signalProcess, statOf } from '../../../base/processes.js'

const EXIT_TIMEOUT_MS = 10_000
const POLL_MS = 5

/**
 * Kills the process group that `leader` began, and on Linux the rest of its session: `timeout` and shells with job
 * control put their children in groups of their own. The caller may be a member, and then dies last. Returns false if
 * any process could not be killed.
 */
export function killSession(leader: number): boolean {
  // Every process is stopped before any is killed. A running process could fork a child that this loop misses, or could
  // mistake the death of the process that feeds its pipe for the end of its input.
  const stopped = new Set<number>()
  for (let before = -1; stopped.size > before;) {
    before = stopped.size
    for (const pid of membersOf(leader)) {
      if (pid === process.pid) continue
      signalProcess(pid, 'SIGSTOP')
      stopped.add(pid)
    }
  }
  return [...stopped, -leader].map((pid) => signalProcess(pid, 'SIGKILL')).every(Boolean)
}

/**
 * Waits until the session's processes are gone, since a killed process first completes its system call, which may be a
 * write. Returns false if that takes too long.
 */
export async function sessionEnds(leader: number): Promise<boolean> {
  const giveUpAt = performance.now() + EXIT_TIMEOUT_MS
  for (let left = membersOf(leader); (left = left.filter((pid) => isAliveIn(leader, pid))).length > 0;) {
    if (performance.now() > giveUpAt) return false
    await sleep(POLL_MS)
  }
  return true
}

function isAliveIn(session: number, pid: number): boolean {
  const stat = statOf(pid)
  return stat?.session === session && stat.state !== 'Z'
}

/** Returns the ids of all processes, or an empty list on a system without /proc. */
export function processIds(): number[] {
  const names = HAS_PROC ? readdirSync('/proc') : []
  return names.filter((name) => /^\d+$/.test(name)).map(Number)
}

function membersOf(session: number): number[] {
  return processIds().filter((pid) => statOf(pid)?.session === session)
}
