// What the chaos tool knows of its Python clients, whose program is in python/.
import { spawnSync } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { sharedClock } from '../history/events.js'

const inCheckout = (path: string): string => fileURLToPath(new URL(`../../../${path}`, import.meta.url))

export const PYTHON_MAIN = inCheckout('chaos/real/python/main.py')
export const PYTHON_LIBRARY = inCheckout('clients/python/src')
export const PYTHON_NEEDS = "python3 3.10 or later, whose monotonic clock is the same as Node's"

/** The workloads that python/workloads.py has. */
const WORKLOADS = ['locks', 'pool', 'counters', 'semaphore', 'pairs', 'rwLock', 'election', 'rate']

export const pythonWorkloadsAmong = (workloads: string[]): string[] =>
  workloads.filter((name) => WORKLOADS.includes(name))

/** Python clients use the blocking and the asyncio form in turn, and the history shows the form in their names. */
export const pythonClientNames = (count: number): string[] =>
  Array.from({ length: count }, (_, at) => `${at % 2 === 0 ? 'py' : 'aio'}${at + 1}`)

export type Language = 'JavaScript' | 'blocking Python' | 'asyncio Python'

/** Returns the language of a client or of one of its processes, given its name. */
export function languageOf(name: string): Language {
  if (name.startsWith('py')) return 'blocking Python'
  return name.startsWith('aio') ? 'asyncio Python' : 'JavaScript'
}

/** The clock is compared because a history is meaningless unless all its times come from one clock. */
export function canRunPython(): boolean {
  const probe = 'import sys, time; assert sys.version_info >= (3, 10); print(time.monotonic() * 1000)'
  const before = sharedClock()
  const { status, stdout } = spawnSync('python3', ['-c', probe], { encoding: 'utf8' })
  return status === 0 && before <= Number(stdout) && Number(stdout) <= sharedClock()
}
