// Reads the state of an old cluster, from a backup or a surviving node, and prepares it to start a new cluster.
import { readFile } from 'node:fs/promises'
import { messageOf } from '../base/assert.js'
import { describeReadError } from '../base/text-file.js'
import { Machine } from '../machine/machine.js'
import { applyEntry, verified } from '../replica/apply.js'
import type { StateRecord } from '../replica/interfaces.js'
import { type BackupHeader, decodeBackup } from '../storage/backup.js'
import { openDataFolder } from '../storage/data-folder.js'
import type { RestoreSource } from './bootstrap.js'

/** Reads a backup, and verifies its checksum, its state hash, and that this version can load it. */
export async function readBackup(file: string, shownAs = file): Promise<RestoreSource & { header: BackupHeader }> {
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
 * Replays a stopped node's log, up to but not including the entry `before`. The node cannot know which of its last
 * entries were acknowledged to clients, so all of them are kept.
 */
export async function readSurvivor(dataFolder: string, before = Infinity): Promise<RestoreSource & { index: number }> {
  const records: StateRecord[] = []
  const { stored, disk } = await openDataFolder(dataFolder, (some) => void records.push(...some), { toRecover: true })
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
 * Prepares the state for a new cluster, and returns the last fence that is skipped. The old cluster may have issued
 * more fences since the state was saved, so new fences start above the wall clock in microseconds. No old fence is that
 * high, unless the old cluster was itself restored with a clock that was ahead, or with `fenceAbove`.
 */
export function resetForNewCluster({ machine, stamp }: RestoreSource, fenceAbove = 0): number {
  machine.resetForNewCluster(stamp, Math.max(fenceAbove, 1000 * Date.now()))
  return machine.counts.lastFence
}
