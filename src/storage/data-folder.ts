import { existsSync } from 'node:fs'
import { mkdir, open, readFile, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { Level } from 'level'
import { messageOf } from '../base/assert.js'
import type { Entry } from '../raft/types.js'
import type { StoredState } from '../replica/ports.js'
import * as layout from './layout.js'
import type { Anchor, Head, Identity } from './layout.js'
import { Batch, LevelDisk, newStatePrefix, readState } from './level-disk.js'
import { DamageError, unseal } from './seal.js'
import { Witness } from './witness.js'

export interface DataFolder {
  identity: Identity
  /** The node's libp2p private key. It lives and dies with the data, so a wiped node cannot pass for its old self. */
  privateKey: Uint8Array
  stored: StoredState
  disk: LevelDisk
}

const pathsIn = (folder: string): { db: string; key: string; witness: string } => ({
  db: join(folder, 'db'),
  key: join(folder, 'key'),
  witness: join(folder, 'witness'),
})

/** Founds a member. A node never does this by itself: one that had lost its data would come back and vote again. */
export async function createDataFolder(
  folder: string,
  member: Omit<Identity, 'format'>,
  privateKey: Uint8Array,
  { hardState, base, checkpoint }: Pick<StoredState, 'hardState' | 'base' | 'checkpoint'>,
): Promise<void> {
  const paths = pathsIn(folder)
  const head: Head = { ...hardState, lastIndex: base.index, lastTerm: base.term, writes: 0 }
  await mkdir(folder, { recursive: true, mode: 0o700 })
  await writeFile(paths.key, privateKey, { mode: 0o600, flag: 'wx', flush: true })
  await Witness.create(paths.witness, head)
  const db = new Level(paths.db, { errorIfExists: true })
  await db.open()
  await new Batch(db)
    .set(layout.IDENTITY_KEY, JSON.stringify({ format: layout.DISK_FORMAT_VERSION, ...member } satisfies Identity))
    .set(layout.HEAD_KEY, JSON.stringify(head))
    .set(layout.ANCHOR_KEY, JSON.stringify({ checkpoint, base, statePrefix: newStatePrefix() } satisfies Anchor))
    .commit()
  await db.close()
  for (const path of [paths.db, folder, dirname(folder)]) await syncFolder(path)
}

export async function syncFolder(path: string): Promise<void> {
  const handle = await open(path)
  await handle.sync().finally(() => handle.close())
}

/** Locks the folder, checks all of it, and loads it. */
export async function openDataFolder(folder: string): Promise<DataFolder> {
  const paths = pathsIn(folder)
  if (!existsSync(paths.db)) throw new Error(`the data folder ${folder} holds no Petrel data`)
  const db = new Level(paths.db, { createIfMissing: false })
  try {
    await db.open()
    const read = async <T>(key: string): Promise<T> => JSON.parse(unseal(key, await db.get(key))) as T
    const identity = await read<Identity>(layout.IDENTITY_KEY)
    if (identity.format !== layout.DISK_FORMAT_VERSION) {
      throw new Error(`it has format ${identity.format}, and this version reads format ${layout.DISK_FORMAT_VERSION}`)
    }
    const head = await read<Head>(layout.HEAD_KEY)
    const anchor = await read<Anchor>(layout.ANCHOR_KEY)
    const { base, checkpoint } = anchor
    const entries = await readEntries(db, anchor, head)
    const reader = readState(db, anchor)
    const records = await reader.next(Infinity)
    await reader.close()
    const privateKey = await readFile(paths.key)
    const witness = await Witness.open(paths.witness, head)
    await clearAbandonedStates(db, anchor)
    const terms = [base.term, ...entries.map(({ term }) => term)]
    const stored = { hardState: { term: head.term, vote: head.vote }, base, entries, checkpoint, records }
    return { identity, privateKey, stored, disk: new LevelDisk(db, witness, head, anchor, terms) }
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

async function readEntries(db: Level, { base }: Anchor, head: Head): Promise<Entry[]> {
  const entries: Entry[] = []
  let last: Pick<Entry, 'index' | 'term'> = base
  const range = { gt: layout.entryKey(base.index), lte: layout.entryKey(head.lastIndex) }
  for await (const [key, sealed] of db.iterator(range)) {
    const { entry, prevTerm } = layout.decodeEntry(unseal(key, sealed))
    if (entry.index !== last.index + 1 || prevTerm !== last.term) break
    entries.push(entry)
    last = entry
  }
  if (last.index === head.lastIndex && last.term === head.lastTerm) return entries
  throw new DamageError(`the log breaks off after entry ${last.index} of ${head.lastIndex}`)
}

/** A crash can leave a half-received snapshot, or the state that one replaced. */
async function clearAbandonedStates(db: Level, { statePrefix }: Anchor): Promise<void> {
  const all = layout.rangeOf(layout.STATES_PREFIX)
  const live = layout.rangeOf(statePrefix)
  await db.clear({ gte: all.gte, lt: live.gte })
  await db.clear({ gte: live.lt, lt: all.lt })
}
