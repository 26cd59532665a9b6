import { spawnSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { getOrAdd } from './collections.js'

/** A process id can be reused, so a process is known by a stamp as well. */
export interface ProcessRecord {
  pid: number
  stamp: string
}

export const HAS_PROC = existsSync('/proc/self/stat')

/** False if the process is another user's. One that is already gone counts as signalled. */
export function signalProcess(pid: number, signal: NodeJS.Signals): boolean {
  try {
    return process.kill(pid, signal)
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH'
  }
}

/** Linux reports processor time in hundredths of a second, whatever its own tick. */
const MS_PER_TICK = 10

interface Stat {
  state?: string
  session: number
  startTicks?: string
  cpuMs: number
}

/** Of the whole process, or of one of its threads. */
export function statOf(pid: number, thread?: number): Stat | undefined {
  try {
    // The fields after the name, which may hold any character.
    const stat = readFileSync(`/proc/${pid}${thread === undefined ? '' : `/task/${thread}`}/stat`, 'latin1')
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ')
    const cpuMs = (Number(fields[11]) + Number(fields[12])) * MS_PER_TICK
    return { state: fields[0], session: Number(fields[3]), startTicks: fields[19], cpuMs }
  } catch {
    return undefined
  }
}

let bootId: string | undefined

/** Undefined if it has ended. */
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

/** Running `ps` is slow, so it is asked once for as long as some process has the id. */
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
