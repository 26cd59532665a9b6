import { spawnSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { getOrAdd } from './collections.js'

/** Identifies a process. Process ids are reused, so `stamp` also records when the process started. */
export interface ProcessRecord {
  pid: number
  stamp: string
}

export const HAS_PROC = existsSync('/proc/self/stat')

/** Sends a signal, and returns false if that is not permitted. A process that has already ended counts as signalled. */
export function signalProcess(pid: number, signal: NodeJS.Signals): boolean {
  try {
    return process.kill(pid, signal)
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH'
  }
}

/** Linux reports processor time in hundredths of a second, whatever the kernel's own tick rate is. */
const MS_PER_TICK = 10

interface Stat {
  state?: string
  parent: number
  session: number
  startTicks?: string
  cpuMs: number
}

/** Reads the /proc statistics of a process, or of one of its threads. Returns undefined if they cannot be read. */
export function statOf(pid: number, thread?: number): Stat | undefined {
  try {
    // `exec` reads this file for every process, and Node reads a file several times faster as UTF-8 than otherwise.
    const stat = readFileSync(`/proc/${pid}${thread === undefined ? '' : `/task/${thread}`}/stat`, 'utf8')
    // The command name may contain any character, so the fields are counted from the bracket that closes it.
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ')
    const cpuMs = (Number(fields[11]) + Number(fields[12])) * MS_PER_TICK
    return { state: fields[0], parent: Number(fields[1]), session: Number(fields[3]), startTicks: fields[19], cpuMs }
  } catch {
    return undefined
  }
}

let bootId: string | undefined

/** Returns a text that identifies when the process started, or undefined if the process has ended. */
function stampOf(pid: number): string | undefined {
  if (!HAS_PROC) return startTimeOf(pid)
  const stat = statOf(pid)
  bootId ??= readFileSync('/proc/sys/kernel/random/boot_id', 'latin1').trim()
  return stat && stat.state !== 'Z' ? `${bootId}/${stat.startTicks}` : undefined
}

export const recordOf = (pid: number): ProcessRecord => ({ pid, stamp: stampOf(pid) ?? 'ended' })

export function isRunning(record: ProcessRecord | undefined): boolean {
  return record !== undefined && record.pid > 0 && stampOf(record.pid) === record.stamp
}

const startTimes = new Map<number, string>()

/** Gets the start time on a system without /proc. `ps` is slow, so its answer is cached while the id is in use. */
function startTimeOf(pid: number): string | undefined {
  try {
    process.kill(pid, 0)
  } catch {
    startTimes.delete(pid)
    return undefined
  }
  const options = { encoding: 'latin1', env: { PATH: process.env.PATH, TZ: 'UTC' } } as const
  return getOrAdd(startTimes, pid, () => spawnSync('ps', ['-o', 'lstart=', '-p', `${pid}`], options).stdout.trim())
}
