// Starts, finds and stops the process of a node. A node's process outlives the process that started it.
import type { ChildProcess } from 'node:child_process'
import { closeSync, createReadStream, openSync, statSync } from 'node:fs'
import { dirname } from 'node:path'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { isRunning, type ProcessRecord, recordOf, signalProcess } from '../base/processes.js'
import { spawnPetrel, WATCHED } from '../node/respawn-watchdog.js'
import { readRunFile, writeRunFile } from '../node/run-files.js'

const STOP_GRACE_MS = 5000
const POLL_MS = 10
const LOG_TAIL_BYTES = 4096

export interface Launch {
  configFile: string
  /** Without a log file, the node writes to this process's standard output and error. */
  logFile?: string
  watched: boolean
  insecure?: boolean
}

export function launchNode({ configFile, logFile, watched, insecure }: Launch): ChildProcess {
  const log = logFile === undefined ? 'inherit' : openSync(logFile, 'a')
  const child = spawnPetrel(['serve', '--config', configFile, ...(insecure ? ['--insecure'] : [])], {
    stdio: ['ignore', log, log],
    env: { ...process.env, [WATCHED]: watched ? '1' : undefined },
  })
  if (log !== 'inherit') closeSync(log)
  // The node writes this file too, but only after it has loaded its data. Until then, a watchdog that found no file
  // would start a second process.
  if (child.pid !== undefined) writeRunFile(dirname(configFile), 'node', recordOf(child.pid))
  return child
}

export function runningNodeIn(folder: string): ProcessRecord | undefined {
  const runFile = readRunFile(folder, 'node')
  return isRunning(runFile) ? runFile : undefined
}

/** Returns the error with which a node has just exited, from the last line of its log. */
export async function lastErrorIn(logFile: string | undefined): Promise<string | undefined> {
  const size = logFile && statSync(logFile, { throwIfNoEntry: false })?.size
  if (!size) return undefined
  const end = await text(createReadStream(logFile, { start: Math.max(0, size - LOG_TAIL_BYTES) }))
  return /(?:^|\n)petrel: (.*)\n$/.exec(end)?.[1]
}

/**
 * Stops a process. SIGTERM comes first, so that a leader can transfer its leadership, and SIGKILL follows. The function
 * returns even if the process survives both, as it can when it is blocked on a dead disk.
 */
export async function stopProcess(record: ProcessRecord | undefined, graceMs = STOP_GRACE_MS): Promise<void> {
  for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
    if (!record || !isRunning(record)) return
    signalProcess(record.pid, signal)
    for (const end = performance.now() + graceMs; isRunning(record) && performance.now() < end;) await sleep(POLL_MS)
  }
}
