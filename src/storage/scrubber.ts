// Background checks that find damage to the data folder while the node runs.
import { statSync } from 'node:fs'
import { join } from 'node:path'
import { CorruptionError } from '../base/corruption.js'
import { pause } from '../base/pause.js'
import type { SnapshotReader } from '../replica/interfaces.js'

const POLL_INTERVAL_MS = 500
const SCRUB = { everyMs: 3_600_000, stepBytes: 128 * 1024, stepMs: 20 }

/**
 * Rejects when a file of the data folder is deleted or replaced. Writes to a deleted file still succeed, so without
 * this check a wiped node would go on acknowledging entries that it will not have after a restart.
 */
export async function watchFiles(folder: string, stop: AbortSignal): Promise<void> {
  const names = ['key', 'witness', 'journal', 'db/LOCK']
  const inodeOf = (name: string): number | undefined => statSync(join(folder, name), { throwIfNoEntry: false })?.ino
  const inodes = names.map(inodeOf)
  while (await pause(POLL_INTERVAL_MS, stop)) {
    const gone = names.find((name, at) => inodeOf(name) !== inodes[at])
    if (gone) throw new CorruptionError(`the file ${gone} has been deleted or replaced`)
  }
}

/**
 * Reads the whole stored state slowly at intervals, so that damage is found while the other members are still intact.
 */
export async function scrub(
  open: () => Promise<SnapshotReader>,
  stop: AbortSignal,
  everyMs = SCRUB.everyMs,
): Promise<void> {
  while (await pause(everyMs, stop)) {
    const reader = await open()
    while ((await reader.next(SCRUB.stepBytes)).length > 0 && (await pause(SCRUB.stepMs, stop)));
    await reader.close()
  }
}
