import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { constants } from 'node:os'

/** The exit status that a shell reports for a process ended by this signal. */
export function statusAfter(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal]
}

/** False if the process is another user's. One that is already gone counts as signalled. */
export function signalProcess(pid: number, signal: NodeJS.Signals): boolean {
  try {
    return process.kill(pid, signal)
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH'
  }
}

/**
 * Kills the process group that `leader` began, and on Linux the rest of its session: `timeout` and shells with job
 * control put their children in groups of their own. The caller may be a member, and then dies last. Returns false if
 * any process could not be killed.
 */
export function killSession(leader: number): boolean {
  // All are stopped first, so that none forks out of sight, or takes another's death for the end of its input.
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

function membersOf(session: number): number[] {
  if (!existsSync('/proc/self/stat')) return []
  const pids = readdirSync('/proc').filter((name) => /^\d+$/.test(name))
  return pids.map(Number).filter((pid) => sessionOf(pid) === session)
}

function sessionOf(pid: number): number | undefined {
  try {
    // After the name, which may hold any character, come the state, parent, group and session.
    const stat = readFileSync(`/proc/${pid}/stat`, 'latin1')
    return Number(stat.slice(stat.lastIndexOf(')') + 2).split(' ')[3])
  } catch {
    return undefined
  }
}
