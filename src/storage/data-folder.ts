// Creates and opens a node's data folder, which holds:
//   db/        the LevelDB database (layout.ts)
//   journal    the write-ahead log (wal.ts)
//   witness    the copy of the head (head-copy.ts)
//   evidence   the evidence for rollback detection
//   key        the node's private key
// A file named `damaged` or `removed` marks a folder that must not be used again (folder-status.ts).
import { randomUUID } from 'node:crypto'
import { existsSync } from 'node:fs'
import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { crc32 } from 'node:zlib'
import { messageOf } from '../base/assert.js'
import { CorruptionError } from '../base/corruption.js'
import { flushDriveCache, PRIVATE_FILE, PRIVATE_FOLDER, syncFolder } from '../base/files.js'
import type { StateRecord } from '../replica/interfaces.js'
import type { Database, StorageBackend, PlainFile } from './backend.js'
import { folderStatusOf, isCorruption, isLocked, isUnreadable, RECOVERED_FROM, rootCauseOf } from './folder-status.js'
import type { Identity } from './layout.js'
import { LevelDatabase } from './level-database.js'
import { openPlainFile } from './plain-file.js'
import { bootstrapStorage, type BootstrapState, recover, type Recovered } from './recovery.js'
import { rewriteSplitKeys } from './split-keys.js'

export interface DataFolder extends Recovered {
  /**
   * The node's libp2p private key. The key is kept with the data, so that a wiped node cannot pose as its former self.
   */
  privateKey: Uint8Array
}

const pathsIn = (folder: string): { db: string; key: string } => ({
  db: join(folder, 'db'),
  key: join(folder, 'key'),
})

export function backendIn(folder: string, db: Database, flags: 'w' | 'r+'): StorageBackend {
  return {
    db,
    openFile(name) {
      const path = join(folder, name)
      if (flags === 'r+' && !existsSync(path)) throw new CorruptionError(`the ${name} file is missing`)
      return openPlainFile(path, flags)
    },
    flushDriveCache: () => flushDriveCache(pathsIn(folder).db),
    newName: () => randomUUID().slice(0, 13),
    pause: () => nextTurn(),
  }
}

/**
 * Creates the data folder of a new member. A node never does this by itself at a start, because a node that had lost
 * its data would then come back with no memory of its votes and entries.
 */
export async function createDataFolder(
  folder: string,
  member: Omit<Identity, 'format'>,
  privateKey: Uint8Array,
  state: BootstrapState,
): Promise<void> {
  const paths = pathsIn(folder)
  await mkdir(folder, { recursive: true, mode: PRIVATE_FOLDER })
  await writeFile(paths.key, privateKey, { mode: PRIVATE_FILE, flag: 'wx', flush: true })
  const db = new LevelDatabase(paths.db, { errorIfExists: true })
  await db.open()
  try {
    await bootstrapStorage(backendIn(folder, db, 'w'), { ...member, keyChecksum: crc32(privateKey) }, state)
  } finally {
    await db.close()
  }
  // The files are synced already. Syncing the folders makes the files' names durable too.
  for (const path of [paths.db, folder, dirname(folder)]) await syncFolder(path)
}

/**
 * Locks the folder, checks all its data, and loads it. With `toRecover`, a folder also opens if it is marked as removed
 * only because `petrel recover` has already read it.
 */
export async function openDataFolder(
  folder: string,
  load: (records: StateRecord[]) => void = () => undefined,
  { toRecover = false } = {},
): Promise<DataFolder> {
  const paths = pathsIn(folder)
  const { is, reason } = folderStatusOf(folder)
  if (is === 'removed' && !(toRecover && reason === RECOVERED_FROM))
    throw new Error(`the data folder ${folder} is of no use: ${reason}`)
  if (is === 'damaged' || is === 'missing') throw describeFailure(folder, new CorruptionError(reason))
  const db = new LevelDatabase(paths.db, { createIfMissing: false })
  try {
    await db.open()
    await rewriteSplitKeys(db)
    const privateKey = await readFile(paths.key)
    const recovered = await recover(backendIn(folder, db, 'r+'), load)
    if (recovered.identity.keyChecksum === crc32(privateKey)) return { ...recovered, privateKey }
    await recovered.disk.close()
    throw new CorruptionError('the key file fails its checksum')
  } catch (error) {
    await db.close()
    throw describeFailure(folder, error)
  }
}

/** Opens the file of evidence for rollback detection, and creates it at a node's first start. */
export async function openEvidenceFile(folder: string): Promise<PlainFile> {
  const path = join(folder, 'evidence')
  await writeFile(path, '', { flag: 'a' })
  await syncFolder(folder)
  return openPlainFile(path, 'r+')
}

/** Throws if another process has the folder open. */
export async function checkNotInUse(folder: string): Promise<void> {
  const paths = pathsIn(folder)
  if (!existsSync(paths.db)) return
  const db = new LevelDatabase(paths.db, { createIfMissing: false })
  try {
    await db.open()
    await db.close()
  } catch (error) {
    // Any other error is left for the node itself to report, so that one damaged node does not keep the others from
    // starting.
    if (isLocked(error)) throw describeFailure(folder, error)
  }
}

function describeFailure(folder: string, cause: unknown): Error {
  const subject = `the data folder ${folder}`
  if (isLocked(cause)) return new Error(`${subject} is in use by another process`)
  const reason = messageOf(rootCauseOf(cause))
  if (isCorruption(cause) || isUnreadable(cause))
    return new CorruptionError(`${subject} is damaged: ${reason}`, { cause })
  return new Error(`${subject} cannot be opened: ${reason}`, { cause })
}
