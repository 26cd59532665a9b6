// A watchdog restarts its node, and this file lets the node restart its watchdog in turn.
import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { pause } from '../base/pause.js'
import { isRunning } from '../base/processes.js'
import type { Logger } from '../replica/interfaces.js'
import { readRunFile } from './run-files.js'

const MAIN = fileURLToPath(new URL('../cli/main.js', import.meta.url))
const POLL_INTERVAL_MS = 500
/** The pause after starting a watchdog, which is longer than the watchdog takes to write its run file. */
const TRY_AGAIN_MS = 5000

/** The environment variable that is set for a node that was started under a watchdog. */
export const WATCHED = 'PETREL_WATCHED'

export function spawnPetrel(args: string[], options: SpawnOptions): ChildProcess {
  // The error is ignored, because a process that could not be started has no id, and callers treat it as dead.
  return spawn(process.execPath, [MAIN, ...args], options).on('error', () => undefined)
}

/**
 * Starts the watchdog again whenever it dies without removing its run file. `watched` is false for a node that a person
 * started. Such a node ignores the run file until it has seen that watchdog alive.
 */
export async function keepWatchdogAlive(
  folder: string,
  watched: boolean,
  logger: Pick<Logger, 'warn'>,
  stop: AbortSignal,
): Promise<void> {
  do {
    const runFile = readRunFile(folder, 'watchdog')
    if (isRunning(runFile)) watched = true
    else if (runFile?.revive && watched) {
      logger.warn({ watchdog: runFile.pid }, 'the watchdog has died, so starting another')
      spawnPetrel(['watchdog', ...runFile.revive, '--revived'], { stdio: ['ignore', 'inherit', 'inherit'] }).unref()
      await pause(TRY_AGAIN_MS, stop)
    }
  } while (await pause(POLL_INTERVAL_MS, stop))
}
