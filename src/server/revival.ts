import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { pause } from '../base/pause.js'
import { isRunning } from '../base/processes.js'
import type { Logger } from '../replica/ports.js'
import { readNote } from './notes.js'

const MAIN = fileURLToPath(new URL('../cli/main.js', import.meta.url))
const LOOK_EVERY_MS = 500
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
    const note = readNote(folder, 'watchdog')
    if (isRunning(note)) watched = true
    else if (note?.revive && watched) {
      logger.warn({ watchdog: note.pid }, 'the watchdog has died, so starting another')
      spawnPetrel(['watchdog', ...note.revive, '--revived'], { stdio: ['ignore', 'inherit', 'inherit'] }).unref()
      await pause(TRY_AGAIN_MS, stop)
    }
  } while (await pause(LOOK_EVERY_MS, stop))
}
