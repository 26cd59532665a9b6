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
 * control put their children in groups of their own. Returns false if any process could not be killed.
 */
export function killSession(leader: number): boolean {
  let all = signalProcess(-leader, 'SIGKILL')
  const signalled = new Set<number>()
  // A process may fork between being listed and being killed.
  for (let before = -1; signalled.size > before;) {
    before = signalled.size
    for (const pid of membersOf(leader)) {
      if (!signalled.has(pid)) all = signalProcess(pid, 'SIGKILL') && all
      signalled.add(pid)
    }
  }
  return all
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
