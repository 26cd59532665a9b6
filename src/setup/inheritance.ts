// The state of an old cluster, made fit to found a new one.
import { readFile } from 'node:fs/promises'
import { messageOf } from '../base/assert.js'
import { describeReadError } from '../base/text-file.js'
import { Machine } from '../machine/machine.js'
import type { StateRecord } from '../replica/ports.js'
import { applyEntry, verified } from '../replica/state.js'
import { type BackupHeader, decodeBackup } from '../storage/backup.js'
import { openDataFolder } from '../storage/data-folder.js'
import type { Inheritance } from './founding.js'

/** Checks all of it: the checksum, that this version can load it, and the state hash. */
export async function readBackup(file: string, shownAs = file): Promise<Inheritance & { header: BackupHeader }> {
  const bytes = await readFile(file).catch((error: unknown) => {
    throw describeReadError(shownAs, error)
  })
  let backup: ReturnType<typeof decodeBackup>
  try {
    backup = decodeBackup(bytes)
  } catch (cause) {
    throw new Error(`${shownAs} ${messageOf(cause)}`, { cause })
  }
  const { header, records } = backup
  try {
    return { header, records, machine: verified(new Machine(records), header), stamp: header.stamp }
  } catch (cause) {
    throw new Error(`${shownAs} cannot be restored: ${messageOf(cause)}`, { cause })
  }
}

/**
 * Replays a stopped node's log, up to the entry `before`. It cannot know which of its last entries were acknowledged,
 * so it keeps them all.
 */
export async function readSurvivor(dataFolder: string, before = Infinity): Promise<Inheritance & { index: number }> {
  const records: StateRecord[] = []
  const { stored, disk } = await openDataFolder(dataFolder, (some) => void records.push(...some))
  await disk.close()
  const machine = verified(new Machine(records), stored.checkpoint)
  let { index, stamp } = stored.checkpoint
  if (before <= index) throw new Error(`--before ${before} is too early: the log begins after entry ${index}`)
  for (const entry of stored.entries.filter((one) => one.index > stored.checkpoint.index && one.index < before)) {
    applyEntry(machine, entry)
    ;({ index, stamp } = entry)
  }
  return { records, machine, stamp, index }
}

/**
 * The old cluster may have issued fences since. None can be above the wall clock in microseconds, unless it was itself
 * restored by a clock that was ahead of this one, or above a given fence. Returns the last fence that is now skipped.
 */
export function disown({ machine, stamp }: Inheritance, fenceAbove = 0): number {
  machine.disown(stamp, Math.max(fenceAbove, 1000 * Date.now()))
  return machine.counts.lastFence
}
