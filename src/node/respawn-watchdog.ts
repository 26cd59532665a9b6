import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { pause } from '../base/pause.js'
import { isRunning } from '../base/processes.js'
import type { Logger } from '../replica/interfaces.js'
import { readRunFile } from './run-files.js'

const MAIN = fileURLToPath(new URL('../cli/main.js', import.meta.url))
const POLL_INTERVAL_MS = 500
/** Longer than a watchdog takes to start and say so. */
const TRY_AGAIN_MS = 5000

/** Set for a node that was started under a watchdog. */
export const WATCHED = 'PETREL_WATCHED'

export function spawnPetrel(args: string[], options: SpawnOptions): ChildProcess {
  // A process that could not be started has no id, and is dealt with as one that has died.
  return spawn(process.execPath, [MAIN, ...args], options).on('error', () => undefined)
}

/**
 * Starts the watchdog again whenever it dies without taking its note away. `watched` is false for a node that a person
 * started, which leaves alone the note of a watchdog that it has never seen alive.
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
