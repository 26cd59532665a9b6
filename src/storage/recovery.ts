// Creates a member's storage, and checks and loads it at each start.
import { verifyChecksum } from '../base/checksum.js'
import { CorruptionError } from '../base/corruption.js'
import type { Entry } from '../raft/types.js'
import type { StateRecord, StoredState } from '../replica/interfaces.js'
import type { Database, StorageBackend } from './backend.js'
import { HeadCopy } from './head-copy.js'
import * as layout from './layout.js'
import type { Manifest, Head, Identity } from './layout.js'
import { Batch, LevelDisk, readState } from './level-disk.js'
import { Wal, WAL_BYTES, writesIn } from './wal.js'

const LOAD_BYTES = 256 * 1024
const BOOTSTRAP_ROWS = 8192

export type BootstrapState = Pick<StoredState, 'hardState' | 'base' | 'checkpoint' | 'records'>

export interface Recovered {
  identity: Identity
  stored: Omit<StoredState, 'records'>
  disk: LevelDisk
  /** The number of writes that the member has synced since it was created. */
  writes: number
}

/**
 * Writes a new member's first state into an empty database and empty files:
 * 1. The head copy and the WAL are created and synced.
 * 2. The state's records are written, in synced batches.
 * 3. One last batch stores the identity, the head and the manifest. Recovery refuses a database that lacks them, so a
 *    crash before this step never leaves a member with part of its state.
 */
export async function bootstrapStorage(
  backend: StorageBackend,
  member: Omit<Identity, 'format'>,
  { hardState, base, checkpoint, records }: BootstrapState,
  walBytes = WAL_BYTES,
): Promise<void> {
  const head: Head = { ...hardState, lastIndex: base.index, lastTerm: base.term, writes: 0 }
  const headCopy = await backend.openFile('witness')
  await HeadCopy.create(headCopy, head).finally(() => headCopy.close())
  const wal = await backend.openFile('journal')
  await Wal.create(wal, walBytes).finally(() => wal.close())
  const statePrefix = layout.statePrefixOf('first')
  for (let from = 0; from < records.length; from += BOOTSTRAP_ROWS) {
    const batch = new Batch(backend.db)
    for (const [key, value] of records.slice(from, from + BOOTSTRAP_ROWS)) batch.set(statePrefix + key, value)
    await batch.commit()
  }
  await new Batch(backend.db)
    .set(layout.IDENTITY_KEY, JSON.stringify({ format: layout.DISK_FORMAT_VERSION, ...member } satisfies Identity))
    .set(layout.HEAD_KEY, JSON.stringify(head))
    .set(layout.MANIFEST_KEY, JSON.stringify({ checkpoint, base, statePrefix } satisfies Manifest))
    .commit()
}

/**
 * Checks and loads all that a member has stored, however its last run ended:
 * 1. The WAL's records that the database lacks are moved into the database, in one synced batch.
 * 2. The log is read, and checked for gaps up to the head.
 * 3. The state's records are read, and passed to `load` in chunks.
 * 4. The head is checked against the head copy, to detect lost writes.
 * 5. The records of any state other than the live one are cleared.
 */
export async function recover(backend: StorageBackend, load: (records: StateRecord[]) => void): Promise<Recovered> {
  const { db } = backend
  const read = async <T>(key: string): Promise<T> => JSON.parse(verifyChecksum(key, await db.get(key))) as T
  const identity = await read<Identity>(layout.IDENTITY_KEY)
  if (identity.format !== layout.DISK_FORMAT_VERSION) {
    throw new Error(`it has format ${identity.format}, and this version reads format ${layout.DISK_FORMAT_VERSION}`)
  }
  const opened: { close(): Promise<void> }[] = []
  try {
    const walFile = await backend.openFile('journal')
    opened.push(walFile)
    const walContents = await walFile.read()
    const head = await replayWal(db, await read<Head>(layout.HEAD_KEY), walContents)
    const manifest = await read<Manifest>(layout.MANIFEST_KEY)
    const { base, checkpoint } = manifest
    const entries = await readEntries(db, manifest, head)
    const reader = readState(db, manifest)
    for (let records = await reader.next(LOAD_BYTES); records.length > 0;) {
      // LevelDB's thread reads the next chunk while this one is loaded.
      ;[records] = await Promise.all([reader.next(LOAD_BYTES), Promise.resolve(records).then(load)])
    }
    await reader.close()
    const headCopy = await HeadCopy.open(await backend.openFile('witness'), head)
    opened.push(headCopy)
    await clearAbandonedStates(db, manifest)
    const terms = [base.term, ...entries.map(({ term }) => term)]
    const stored = { hardState: { term: head.term, vote: head.vote }, base, entries, checkpoint }
    const wal = new Wal(walFile, walContents.length)
    const disk = new LevelDisk(backend, { headCopy, wal, head, manifest, terms })
    return { identity, stored, disk, writes: head.writes }
  } catch (error) {
    await Promise.allSettled(opened.map((file) => file.close()))
    throw error
  }
}

/**
 * Moves the WAL's records into the database, and returns the new head. The batch is synced, since otherwise:
 * 1. The last run was killed after it wrote a record and before it synced, so the record is only in the page cache.
 * 2. This run reads the record, and tells the leader that it has those entries.
 * 3. A power cut loses the entries, which the leader has counted towards a majority.
 */
async function replayWal(db: Database, before: Head, walContents: Buffer): Promise<Head> {
  const writes = writesIn(walContents, before.writes)
  if (writes.length === 0) return before
  const head = { ...before, writes: before.writes + writes.length }
  const batch = new Batch(db)
  for (const entry of writes.flat()) {
    batch.setEntry(entry, head.lastTerm)
    head.lastIndex = entry.index
    head.lastTerm = entry.term
  }
  await batch.set(layout.HEAD_KEY, JSON.stringify(head)).commit()
  return head
}

/** Reads the log, and throws unless it is an unbroken chain from the base to the head. */
async function readEntries(db: Database, { base }: Manifest, head: Head): Promise<Entry[]> {
  const entries: Entry[] = []
  let last: Pick<Entry, 'index' | 'term'> = base
  const iterator = db.iterator({ gte: layout.entryKey(base.index + 1), lt: layout.entryKey(head.lastIndex + 1) })
  for (const row of await iterator.all()) {
    const { entry, prevTerm } = layout.decodeEntry(verifyChecksum(...row))
    if (entry.index !== last.index + 1 || prevTerm !== last.term) break
    entries.push(entry)
    last = entry
  }
  if (last.index === head.lastIndex && last.term === head.lastTerm) return entries
  throw new CorruptionError(`the log breaks off after entry ${last.index} of ${head.lastIndex}`)
}

/**
 * Deletes every state but the live one. A crash can leave a half-received snapshot, or the state that a snapshot
 * replaced.
 */
async function clearAbandonedStates(db: Database, { statePrefix }: Manifest): Promise<void> {
  const all = layout.rangeOf(layout.STATES_PREFIX)
  const live = layout.rangeOf(statePrefix)
  await db.clear({ gte: all.gte, lt: live.gte })
  await db.clear({ gte: live.lt, lt: all.lt })
}
