import { DamageError } from '../base/damage.js'
import type { Entry } from '../raft/types.js'
import type { StateRecord, StoredState } from '../replica/ports.js'
import * as layout from './layout.js'
import type { Anchor, Head, Identity } from './layout.js'
import { Journal, JOURNAL_BYTES, writesIn } from './journal.js'
import { Batch, LevelDisk, readState } from './level-disk.js'
import type { Database, Media } from './media.js'
import { unseal } from '../base/seal.js'
import { Witness } from './witness.js'

const LOAD_BYTES = 256 * 1024
const FOUNDING_ROWS = 8192

export type Founding = Pick<StoredState, 'hardState' | 'base' | 'checkpoint' | 'records'>

export interface Recovered {
  identity: Identity
  stored: Omit<StoredState, 'records'>
  disk: LevelDisk
  /** How many writes the member has synced since it was founded. */
  writes: number
}

/** Writes a new member's first state into an empty database and empty files. */
export async function found(
  media: Media,
  member: Omit<Identity, 'format'>,
  { hardState, base, checkpoint, records }: Founding,
  journalBytes = JOURNAL_BYTES,
): Promise<void> {
  const head: Head = { ...hardState, lastIndex: base.index, lastTerm: base.term, writes: 0 }
  const witness = await media.openFile('witness')
  await Witness.create(witness, head).finally(() => witness.close())
  const journal = await media.openFile('journal')
  await Journal.create(journal, journalBytes).finally(() => journal.close())
  const statePrefix = layout.statePrefixOf('first')
  for (let from = 0; from < records.length; from += FOUNDING_ROWS) {
    const batch = new Batch(media.db)
    for (const [key, value] of records.slice(from, from + FOUNDING_ROWS)) batch.set(statePrefix + key, value)
    await batch.commit()
  }
  await new Batch(media.db)
    .set(layout.IDENTITY_KEY, JSON.stringify({ format: layout.DISK_FORMAT_VERSION, ...member } satisfies Identity))
    .set(layout.HEAD_KEY, JSON.stringify(head))
    .set(layout.ANCHOR_KEY, JSON.stringify({ checkpoint, base, statePrefix } satisfies Anchor))
    .commit()
}

/** Checks and loads all that a member has stored, however its last run ended. The records go to `load` as they are read. */
export async function recover(media: Media, load: (records: StateRecord[]) => void): Promise<Recovered> {
  const { db } = media
  const read = async <T>(key: string): Promise<T> => JSON.parse(unseal(key, await db.get(key))) as T
  const identity = await read<Identity>(layout.IDENTITY_KEY)
  if (identity.format !== layout.DISK_FORMAT_VERSION) {
    throw new Error(`it has format ${identity.format}, and this version reads format ${layout.DISK_FORMAT_VERSION}`)
  }
  const opened: { close(): Promise<void> }[] = []
  try {
    const journalFile = await media.openFile('journal')
    opened.push(journalFile)
    const journalled = await journalFile.read()
    const head = await takeOverJournal(db, await read<Head>(layout.HEAD_KEY), journalled)
    const anchor = await read<Anchor>(layout.ANCHOR_KEY)
    const { base, checkpoint } = anchor
    const entries = await readEntries(db, anchor, head)
    const reader = readState(db, anchor)
    for (let records = await reader.next(LOAD_BYTES); records.length > 0;) {
      // LevelDB's thread reads the next ones meanwhile.
      ;[records] = await Promise.all([reader.next(LOAD_BYTES), Promise.resolve(records).then(load)])
    }
    await reader.close()
    const witness = await Witness.open(await media.openFile('witness'), head)
    opened.push(witness)
    await clearAbandonedStates(db, anchor)
    const terms = [base.term, ...entries.map(({ term }) => term)]
    const stored = { hardState: { term: head.term, vote: head.vote }, base, entries, checkpoint }
    const journal = new Journal(journalFile, journalled.length)
    const disk = new LevelDisk(media, { witness, journal, head, anchor, terms })
    return { identity, stored, disk, writes: head.writes }
  } catch (error) {
    await Promise.allSettled(opened.map((file) => file.close()))
    throw error
  }
}

/** After a kill, the journal's last write may be in the page cache alone, and this run will vouch for it. */
async function takeOverJournal(db: Database, before: Head, journalled: Buffer): Promise<Head> {
  const writes = writesIn(journalled, before.writes)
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

async function readEntries(db: Database, { base }: Anchor, head: Head): Promise<Entry[]> {
  const entries: Entry[] = []
  let last: Pick<Entry, 'index' | 'term'> = base
  const iterator = db.iterator({ gte: layout.entryKey(base.index + 1), lt: layout.entryKey(head.lastIndex + 1) })
  for (const row of await iterator.all()) {
    const { entry, prevTerm } = layout.decodeEntry(unseal(...row))
    if (entry.index !== last.index + 1 || prevTerm !== last.term) break
    entries.push(entry)
    last = entry
  }
  if (last.index === head.lastIndex && last.term === head.lastTerm) return entries
  throw new DamageError(`the log breaks off after entry ${last.index} of ${head.lastIndex}`)
}

/** A crash can leave a half-received snapshot, or the state that one replaced. */
async function clearAbandonedStates(db: Database, { statePrefix }: Anchor): Promise<void> {
  const all = layout.rangeOf(layout.STATES_PREFIX)
  const live = layout.rangeOf(statePrefix)
  await db.clear({ gte: all.gte, lt: live.gte })
  await db.clear({ gte: live.lt, lt: all.lt })
}
