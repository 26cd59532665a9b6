import { randomUUID } from 'node:crypto'
import { existsSync } from 'node:fs'
import { mkdir, open, readFile, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { Level } from 'level'
import { messageOf } from '../base/assert.js'
import type { StateRecord } from '../replica/ports.js'
import type { Identity } from './layout.js'
import type { Database, Media } from './media.js'
import { openPlainFile } from './plain-file.js'
import { found, type Founding, recover, type Recovered } from './recovery.js'
import { DamageError } from './seal.js'

export interface DataFolder extends Recovered {
  /** The node's libp2p private key. It lives and dies with the data, so a wiped node cannot pass for its old self. */
  privateKey: Uint8Array
}

const pathsIn = (folder: string): { db: string; key: string } => ({
  db: join(folder, 'db'),
  key: join(folder, 'key'),
})

export function mediaIn(folder: string, db: Database, flags: 'w' | 'r+'): Media {
  return {
    db,
    openFile(name) {
      const path = join(folder, name)
      if (flags === 'r+' && !existsSync(path)) throw new DamageError(`the ${name} file is missing`)
      return openPlainFile(path, flags)
    },
    newName: () => randomUUID().slice(0, 13),
    pause: () => nextTurn(),
  }
}

/** Founds a member. A node never does this by itself: one that had lost its data would come back and vote again. */
export async function createDataFolder(
  folder: string,
  member: Omit<Identity, 'format'>,
  privateKey: Uint8Array,
  state: Founding,
): Promise<void> {
  const paths = pathsIn(folder)
  await mkdir(folder, { recursive: true, mode: 0o700 })
  await writeFile(paths.key, privateKey, { mode: 0o600, flag: 'wx', flush: true })
  const db = new Level(paths.db, { errorIfExists: true })
  await db.open()
  try {
    await found(mediaIn(folder, db, 'w'), member, state)
  } finally {
    await db.close()
  }
  for (const path of [paths.db, folder, dirname(folder)]) await syncFolder(path)
}

export async function syncFolder(path: string): Promise<void> {
  const handle = await open(path)
  await handle.sync().finally(() => handle.close())
}

/** Locks the folder, checks all of it, and loads it. */
export async function openDataFolder(
  folder: string,
  load: (records: StateRecord[]) => void = () => undefined,
): Promise<DataFolder> {
  const paths = pathsIn(folder)
  if (!existsSync(paths.db)) throw new Error(`the data folder ${folder} holds no Petrel data`)
  const db = new Level(paths.db, { createIfMissing: false })
  try {
    await db.open()
    const privateKey = await readFile(paths.key)
    return { ...(await recover(mediaIn(folder, db, 'r+'), load)), privateKey }
  } catch (error) {
    await db.close()
    throw new Error(`the data folder ${folder} ${describeFailure(error)}`, { cause: error })
  }
}

/** Throws if another process has the folder open. */
export async function checkNotInUse(folder: string): Promise<void> {
  const paths = pathsIn(folder)
  if (!existsSync(paths.db)) return
  const db = new Level(paths.db, { createIfMissing: false })
  try {
    await db.open()
    await db.close()
  } catch (error) {
    // Damage is for the node itself to report, and must not keep the others from starting.
    if (codeOf(error) === 'LEVEL_LOCKED') throw new Error(`the data folder ${folder} ${describeFailure(error)}`)
  }
}

function causeOf(error: unknown): unknown {
  return (error as Error).cause ?? error
}

function codeOf(error: unknown): unknown {
  return (causeOf(error) as { code?: unknown }).code
}

function describeFailure(error: unknown): string {
  if (codeOf(error) === 'LEVEL_LOCKED') return 'is in use by another process'
  const damaged = error instanceof DamageError || codeOf(error) === 'LEVEL_CORRUPTION'
  return `${damaged ? 'is damaged' : 'cannot be opened'}: ${messageOf(causeOf(error))}`
}
