import { statSync } from 'node:fs'
import { join } from 'node:path'
import { CorruptionError } from '../base/corruption.js'
import { pause } from '../base/pause.js'
import type { SnapshotReader } from '../replica/interfaces.js'

const POLL_INTERVAL_MS = 500
const SCRUB = { everyMs: 3_600_000, stepBytes: 128 * 1024, stepMs: 20 }

/** Writes to a deleted file succeed, so without this a wiped node would go on vouching for them. Rejects at damage. */
export async function watchFiles(folder: string, stop: AbortSignal): Promise<void> {
  const names = ['key', 'witness', 'journal', 'db/LOCK']
  const inodeOf = (name: string): number | undefined => statSync(join(folder, name), { throwIfNoEntry: false })?.ino
  const inodes = names.map(inodeOf)
  while (await pause(POLL_INTERVAL_MS, stop)) {
    const gone = names.find((name, at) => inodeOf(name) !== inodes[at])
    if (gone) throw new CorruptionError(`the file ${gone} has been deleted or replaced`)
  }
}

/** Reads the stored state slowly, now and then, so that damage is found while the other members are still whole. */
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
